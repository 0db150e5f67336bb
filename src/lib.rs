//! tensor_trace: SQL on how mixture-of-experts models use their weights, as a DuckDB extension.
//!
//! Bytes become typed rows in Rust, and rows become answers in the macros under `sql/`. Each of
//! these modules uses only those after it: `functions`, `host`, `render`, `simulation`, `model`,
//! `formats`, `files`.

mod ahead;
pub mod error;
pub mod files;
pub mod formats;
mod functions;
mod host;
pub mod model;
pub mod render;
pub mod simulation;
pub mod task;
#[cfg(test)]
mod testing;

/// Everything that `LOAD` adds to a database.
const EXTENSION: host::Extension =
    host::Extension { through_c_api: functions::register_raw, through_crate: functions::register };
