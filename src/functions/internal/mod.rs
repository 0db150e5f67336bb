//! What the macros are built on. These names start with `_tt_`, and may change.

mod caches;
mod context_memory;
mod help;
mod pictures;
mod pins;
mod ranges;
mod routing;
mod sources;
mod values;
mod weight_reads;

use serde::de::DeserializeOwned;

pub use self::sources::input_cte;
use super::readers::FoldedOps;
use super::readers::reading::Reading;
use crate::error::{Error, Result};
use crate::host::{Cell, Input, Output, RawConnection, ScalarFunction, Value};

const SCALARS: &[&[ScalarFunction]] = &[
    values::ALL,
    sources::ALL,
    ranges::ALL,
    weight_reads::ALL,
    caches::ALL,
    pins::ALL,
    pictures::ALL,
];

pub fn register(connection: &RawConnection) -> Result<()> {
    connection.register_table::<Reading<help::ListHelp>>()?;
    connection.register_table::<Reading<context_memory::ContextMemory>>()?;
    connection.register_table::<FoldedOps>()?;
    connection.register_table::<caches::Ticket>()?;
    routing::register(connection)?;
    sources::ON_FILES
        .iter()
        .try_for_each(|function| connection.register_scalar_on_files(function))?;
    connection.register_table_fallback(sources::reader_for_unknown_table);
    SCALARS.iter().copied().flatten().try_for_each(|function| connection.register_scalar(function))
}

/// For functions that see few rows, where convenience beats speed.
fn each_row<const N: usize, T: Cell>(
    arguments: &[Input],
    output: &mut Output,
    compute: impl Fn(&[Value; N]) -> Result<T>,
) -> Result<()> {
    for row in arguments[0].rows() {
        let mut values = [const { Value::Null }; N];
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = argument.value(row)?;
        }
        output.push(compute(&values)?);
    }
    Ok(())
}

/// Reads what a macro has gathered in lists and structs.
fn from_sql<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value)
        .map_err(|error| Error::new(format!("unexpected value in a macro's input: {error}")))
}
