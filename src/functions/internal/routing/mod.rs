//! The rows of `tt._routing`, from files and from tables.

mod of_arrays;
mod of_tables;
mod of_traces;

pub use self::of_arrays::ScanArrays;
pub use self::of_tables::ALL;
pub use self::of_traces::ScanRouting;
use crate::host::SqlType;

/// Those of `tt._routing`. From files names cost little, so they are always read.
const PARAMETERS: &[(&str, SqlType)] =
    &[("passes", SqlType::Any), ("with_names", SqlType::Boolean)];
