//! The rows of `tt._routing`, from files and from tables.

mod of_arrays;
mod of_tables;
mod of_traces;

pub use self::of_arrays::ScanArrays;
pub use self::of_tables::ALL;
pub use self::of_traces::ScanRouting;
use crate::host::SqlType;

const PARAMETERS: &[(&str, SqlType)] = &[("passes", SqlType::Any)];
