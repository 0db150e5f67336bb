//! The SQL functions: arguments in, columns out, and no knowledge of file formats.

#[macro_use]
mod column;

mod arguments;
mod caches;
mod help;
mod macro_support;
mod pictures;
mod read_blktrace;
mod read_buffer_events;
mod read_file_extents;
mod read_gguf_metadata;
mod read_memory_map;
mod read_perf_stacks;
mod reader;
mod scalar;
mod tensor_names;
mod trace_tables;
mod weight_reads;

use self::reader::Reading;
use self::scalar::PublicScalar;
use self::trace_tables::{FoldedOps, ReadActivationStats, ReadTensorTrace, Scanning};
use crate::error::Result;
use crate::help::Help;
use crate::host::{Connection, ScalarFunction, SqlType, TableFunction};

/// A table function that users call.
trait Documented: TableFunction {
    fn help() -> Help;
}

struct PublicTable {
    name: &'static str,
    columns: fn() -> Vec<(&'static str, SqlType)>,
    register: fn(&Connection) -> Result<()>,
    help: fn() -> Help,
}

const fn table<T: Documented>() -> PublicTable {
    PublicTable {
        name: T::NAME,
        columns: T::columns,
        register: Connection::register_table::<T>,
        help: T::help,
    }
}

const TABLES: &[PublicTable] = &[
    table::<Scanning<ReadTensorTrace>>(),
    table::<Reading<read_memory_map::ReadMemoryMap>>(),
    table::<Reading<read_gguf_metadata::ReadGgufMetadata>>(),
    table::<Reading<read_buffer_events::ReadBufferEvents>>(),
    table::<Reading<read_blktrace::ReadBlktrace>>(),
    table::<Reading<read_file_extents::ReadFileExtents>>(),
    table::<Reading<read_perf_stacks::ReadPerfStacks>>(),
    table::<Scanning<ReadActivationStats>>(),
];
const SCALARS: &[&[PublicScalar]] = &[tensor_names::ALL, caches::PUBLIC];
/// What the macros are built on. Their names start with `_tt_`, and they may change.
const INTERNAL_SCALARS: &[&[ScalarFunction]] =
    &[macro_support::ALL, weight_reads::ALL, caches::INTERNAL, pictures::ALL];

pub fn register(connection: &Connection) -> Result<()> {
    TABLES.iter().try_for_each(|table| (table.register)(connection))?;
    connection.register_table::<Reading<help::ListHelp>>()?;
    connection.register_table::<FoldedOps>()?;
    connection.register_table_fallback(macro_support::reader_for_unknown_table);
    let public = SCALARS.iter().copied().flatten().map(|scalar| &scalar.function);
    let internal = INTERNAL_SCALARS.iter().copied().flatten();
    public.chain(internal).try_for_each(|function| connection.register_scalar(function))
}

fn all_help() -> impl Iterator<Item = Help> {
    let tables = TABLES.iter().map(|table| (table.help)());
    tables
        .chain(SCALARS.iter().copied().flatten().map(PublicScalar::help))
        .chain(crate::macros::help())
}
