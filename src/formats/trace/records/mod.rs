//! The trace formats: finding a run's files, and reading them as blocks of records.

mod block;
mod damage;
mod export;
mod find;
mod snapshot;
mod sniff;
mod streamed;

pub use self::block::{Block, Layout};
pub use self::damage::{check_header, check_record};
pub use self::export::is_export;
pub use self::find::{Format, RunFiles, find_runs};
pub use self::snapshot::Snapshot;
pub use self::sniff::{is_binary, is_early};
pub use self::streamed::Streamed;
