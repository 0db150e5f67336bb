//! The binary layout of a tensor trace, declared once for every reader and writer.
//!
//! A trace is a sequence of fixed-size, little-endian records with no file header.

pub mod op;
mod record;
mod trailer;

pub use record::*;
pub use trailer::*;
