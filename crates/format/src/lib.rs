//! The layouts of the files that are both written and read here, each declared once.
//!
//! A trace is a sequence of fixed-size, little-endian records with no file header.

pub mod gguf;
pub mod op;
mod record;
pub mod recording;
mod trailer;

pub use record::*;
pub use trailer::*;
