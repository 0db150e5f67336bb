//! tensor_trace: SQL on llama.cpp's tensor traces, as a DuckDB extension.
//!
//! Bytes become typed rows in Rust, and rows become answers in the macros under `sql/`.

pub mod buffers;
pub mod cache;
pub mod disk;
pub mod error;
pub mod files;
mod functions;
mod help;
mod host;
pub mod kind;
pub mod layout;
mod macros;
pub mod names;
pub mod profile;
pub mod render;
#[cfg(test)]
mod testing;
pub mod trace;

/// Everything that `LOAD` adds to a database.
fn register(connection: &host::Connection) -> error::Result<()> {
    functions::register(connection)?;
    macros::register(connection)
}
