//! Tells from its first bytes what a file is, so that a wrong one gets a useful message.

use crate::disk::blktrace;
use crate::error::Error;
use crate::files::text;
use crate::trace::{self, Sniffed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Empty,
    Trace,
    EarlyTrace,
    TraceExport,
    Graph,
    Gguf,
    JsonMap,
    CsvMap,
    BufferEvents,
    BlockTrace,
    Parquet,
    Database,
    Archive,
    OtherJson,
    OtherText,
    OtherBinary,
}

impl Kind {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [] => Self::Empty,
            // A dump's title line may start with the same word.
            [b'G', b'G', b'U', b'F', ..0x09, ..] => Self::Gguf,
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            _ if blktrace::is_binary(head) => Self::BlockTrace,
            [_, _, _, _, _, _, _, _, b'D', b'U', b'C', b'K', ..] => Self::Database,
            [b'P', b'K', 3, 4, ..] | [0xFD, b'7', b'z', b'X', b'Z', ..] => Self::Archive,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Archive,
            _ if head.get(257..262) == Some(b"ustar") => Self::Archive,
            _ => match (text::preview(head), trace::sniff(head)) {
                (Some(text), _) => Self::of_text(&text),
                (None, Sniffed::Records(_)) => Self::Trace,
                (None, Sniffed::Early) => Self::EarlyTrace,
                (None, Sniffed::Blank | Sniffed::Unknown) => Self::OtherBinary,
            },
        }
    }

    fn of_text(text: &str) -> Self {
        const KEYS: [(&str, Kind); 7] = [
            ("\"entries\"", Kind::TraceExport),
            ("\"tensors\"", Kind::JsonMap),
            ("\"nodes\"", Kind::Graph),
            ("\"edges\"", Kind::Graph),
            ("\"timeline\"", Kind::BufferEvents),
            ("\"buffers\"", Kind::BufferEvents),
            ("\"event\"", Kind::BufferEvents),
        ];
        match text.trim_start().chars().next() {
            None => Self::Empty,
            Some('{' | '[') => {
                let found = KEYS.iter().filter_map(|(key, kind)| Some((text.find(key)?, *kind)));
                found.min_by_key(|(at, _)| *at).map_or(Self::OtherJson, |(_, kind)| kind)
            }
            _ if text.to_lowercase().replace([' ', '-'], "_").contains("tensor_name") => {
                Self::CsvMap
            }
            _ => Self::OtherText,
        }
    }

    /// The error for a file of this kind where `wanted` belongs.
    pub fn is_not(self, wanted: &str, path: &str) -> Error {
        const MAP: &str =
            "use read_memory_map, or pass it as a macro's map, which follows the trace";
        const TRACE: &str =
            "use read_tensor_trace, or pass it as a macro's trace, which comes before the map";
        let (looks_like, cure) = match self {
            Self::Empty => ("an empty file", "check that it was written"),
            Self::Trace => ("a tensor trace", TRACE),
            Self::TraceExport => ("a tensor trace's JSON export", TRACE),
            Self::EarlyTrace => (
                "an early trace of 64- or 128-byte records",
                "those log one tensor, not an op, so record the run again",
            ),
            Self::Graph => (
                "a graph of nodes and edges",
                "the trace is in the traces/ folder beside graphs/, for read_tensor_trace",
            ),
            Self::Gguf => ("a GGUF model", MAP),
            Self::JsonMap => ("a memory map in JSON", MAP),
            Self::CsvMap => ("a memory map in CSV", MAP),
            Self::BufferEvents => ("buffer events", "use read_buffer_events"),
            Self::BlockTrace => ("a block trace", "use read_blktrace"),
            Self::Parquet => ("a Parquet file", "use read_parquet; macros take it as *.parquet"),
            Self::Database => ("a DuckDB database", "ATTACH it and name one of its tables"),
            Self::Archive => ("an archive", "unpack it; only zstd and gzip are read directly"),
            Self::OtherJson => ("some other JSON", "check the path, or use read_json"),
            Self::OtherText => ("some other text", "check the path, or use read_csv or read_text"),
            Self::OtherBinary => ("some other binary data", "check the path"),
        };
        Error::in_file(path, format!("not {wanted}: it looks like {looks_like}; {cure}"))
    }
}
