//! The unit of work: neighbouring records of one file.

use tensor_trace_format::{Record, ShortRecord};
use zerocopy::FromBytes;

use crate::error::Error;

/// A block fills at most one of DuckDB's vectors.
pub const BLOCK_RECORDS: usize = 2048;

/// The size of a binary trace's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Full,
    Short,
}

impl Layout {
    pub const fn record_bytes(self) -> usize {
        match self {
            Self::Full => size_of::<Record>(),
            Self::Short => size_of::<ShortRecord>(),
        }
    }

    /// The whole records in `bytes`. Short ones are widened into `scratch`.
    pub fn records<'a>(self, bytes: &'a [u8], scratch: &'a mut Vec<Record>) -> &'a [Record] {
        match self {
            Self::Full => <[Record]>::ref_from_prefix(bytes).map_or(&[], |(records, _)| records),
            Self::Short => {
                let short = <[ShortRecord]>::ref_from_prefix(bytes).map_or(&[][..], |cast| cast.0);
                scratch.clear();
                scratch.extend(short.iter().map(Record::from));
                scratch
            }
        }
    }

    pub fn damaged(self, path: &str, entry: u64, problem: impl std::fmt::Display) -> Error {
        let offset = entry * self.record_bytes() as u64;
        let cure = "read it with ignore_errors := true to skip what is damaged";
        Error::in_file(path, format!("record {entry} at byte offset {offset} {problem}; {cure}"))
    }

    pub fn cut_off(self, path: &str, entry: u64, bytes: usize) -> Error {
        self.damaged(
            path,
            entry,
            format!("is cut off after {bytes} of {} bytes", self.record_bytes()),
        )
    }
}

pub struct Block<'a> {
    pub path: &'a str,
    pub layout: Layout,
    /// The position of the first record in its run.
    pub first_entry: u64,
    /// Empty and damaged ones included.
    pub records: &'a [Record],
}
