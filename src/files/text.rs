//! Text as people save it: with a byte order mark, as UTF-16, with any line ending.

use std::io::{BufRead, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use eolify::{IoExt, LF};

use super::Stream;
use crate::error::{Error, InFile, Result};

const MAX_LINE_BYTES: usize = 1 << 20;

/// As UTF-8, with LF for every line ending.
fn decoded(stream: Stream) -> Stream {
    // Windows tools write UTF-16 without a byte order mark too, which the decoder must be told.
    let unmarked = match stream.first_bytes() {
        [1..=0x7F, 0, 1..=0x7F, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7F, 0, 1..=0x7F, ..] => Some(UTF_16BE),
        _ => None,
    };
    let text = DecodeReaderBytesBuilder::new().encoding(unmarked).strip_bom(true).build(stream);
    Stream::new(Box::new(LF::wrap_reader(text)))
}

/// The start of a file as text, unless it is binary.
pub(super) fn preview(head: &[u8]) -> Option<String> {
    let start = decoded(Stream::new(Box::new(Cursor::new(head.to_vec()))));
    let text = String::from_utf8_lossy(start.first_bytes());
    let is_binary = |c: char| c.is_ascii_control() && !matches!(c, '\t'..='\r' | '\x1a' | '\x1b');
    (!text.contains(is_binary)).then(|| text.into_owned())
}

/// The whole text, with invalid UTF-8 replaced.
pub fn read_all(path: &str, stream: Stream, max_megabytes: u64) -> Result<String> {
    let max_bytes = max_megabytes * 1_000_000;
    let mut bytes = Vec::new();
    decoded(stream).take(max_bytes + 1).read_to_end(&mut bytes).in_file(path)?;
    let too_long = || Error::in_file(path, format!("over the limit of {max_megabytes} MB of text"));
    let replacements = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
    if (bytes.len() + 2 * replacements) as u64 > max_bytes {
        return Err(too_long());
    }
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned()))
}

/// Reads a text of any size, a line at a time.
pub struct Lines {
    path: String,
    stream: Stream,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    pub fn new(path: &str, stream: Stream) -> Self {
        Self { path: path.to_owned(), stream: decoded(stream), line: Vec::new(), number: 0 }
    }

    /// The next line, without its LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        self.line.clear();
        self.number += 1;
        let mut bounded = self.stream.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        let read = bounded.read_until(b'\n', &mut self.line).in_file(&self.path)?;
        let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        if line.len() > MAX_LINE_BYTES {
            return Err(self.error("longer than the limit of 1 MiB"));
        }
        Ok((read > 0).then(|| String::from_utf8_lossy(line).into_owned()))
    }

    /// An error at the line last read.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, format!("line {}: {problem}", self.number))
    }
}

/// A table's separator and headings, if this line has several and `required` is among them.
pub fn headings(line: &str, required: &str) -> Option<(u8, Vec<String>)> {
    [b',', b';', b'\t', b'|'].into_iter().find_map(|separator| {
        let cells = line.split(char::from(separator)).take(1000);
        let names: Vec<_> =
            cells.map(|cell| as_heading(cell.trim().trim_matches(['"', '\'']).trim())).collect();
        (names.len() > 1 && names.iter().any(|name| name == required)).then_some((separator, names))
    })
}

pub fn as_heading(text: &str) -> String {
    text.to_lowercase().replace([' ', '-'], "_")
}
