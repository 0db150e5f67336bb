//! The SQL functions: arguments in, columns out, and no knowledge of file formats.

#[macro_use]
mod column;

mod arguments;
mod help;
mod internal;
mod macros;
mod readers;
mod routing_rows;
mod scalars;

use self::help::Help;
use crate::error::Result;
use crate::host::RawConnection;

pub fn register_raw(connection: &RawConnection) -> Result<()> {
    readers::ALL.iter().try_for_each(|reader| (reader.register)(connection))?;
    internal::register(connection)
}

pub fn register(connection: &duckdb::Connection) -> Result<()> {
    scalars::ALL.iter().try_for_each(|scalar| (scalar.register)(connection))?;
    macros::register(connection)
}

fn all_help() -> impl Iterator<Item = Help> {
    let readers = readers::ALL.iter().map(|reader| (reader.help)());
    readers.chain(scalars::ALL.iter().map(|scalar| (scalar.help)())).chain(macros::help())
}
