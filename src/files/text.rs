//! Text as people save it: with a byte order mark, as UTF-16, with any line ending.

use std::io::{BufRead, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Stream;
use crate::error::{Error, InFile, Result};

const MAX_LINE_BYTES: usize = 1 << 20;

/// UTF-16 without a byte order mark shows in the zero halves of its ASCII characters.
fn encoding(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [1..=0x7F, 0, 1..=0x7F, 0, ..] => Some(UTF_16LE),
        [0, 1..=0x7F, 0, 1..=0x7F, ..] => Some(UTF_16BE),
        _ => Encoding::for_bom(head).map(|(marked, _)| marked),
    }
}

/// The start of a file as text, unless it is binary.
pub fn preview(head: &[u8]) -> Option<String> {
    let text = encoding(head).unwrap_or(UTF_8).decode(head).0;
    let is_binary = |c: char| c.is_ascii_control() && !matches!(c, '\t'..='\r' | '\x1a' | '\x1b');
    (!text.contains(is_binary)).then(|| text.into_owned())
}

pub fn as_utf8(stream: Stream) -> Stream {
    match encoding(stream.head()) {
        None => stream,
        found => {
            let mut decoder = DecodeReaderBytesBuilder::new();
            Stream::new(Box::new(decoder.encoding(found).strip_bom(true).build(stream)))
        }
    }
}

/// The whole text, with invalid UTF-8 replaced.
pub fn read_all(path: &str, stream: Stream, max_megabytes: u64) -> Result<String> {
    let max_bytes = max_megabytes * 1_000_000;
    let mut bytes = Vec::new();
    as_utf8(stream).take(max_bytes + 1).read_to_end(&mut bytes).in_file(path)?;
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
    after_carriage_return: bool,
}

impl Lines {
    pub fn new(path: &str, stream: Stream) -> Self {
        let (path, stream) = (path.to_owned(), as_utf8(stream));
        Self { path, stream, line: Vec::new(), number: 0, after_carriage_return: false }
    }

    /// The next line, without its LF, CRLF or CR.
    pub fn next_line(&mut self) -> Result<Option<String>> {
        self.line.clear();
        self.number += 1;
        loop {
            let bytes = self.stream.fill_buf().in_file(&self.path)?;
            if std::mem::take(&mut self.after_carriage_return) && bytes.first() == Some(&b'\n') {
                self.stream.consume(1);
                continue;
            }
            let (end, len) = (memchr::memchr2(b'\n', b'\r', bytes), bytes.len());
            self.after_carriage_return = end.is_some_and(|end| bytes[end] == b'\r');
            self.line.extend_from_slice(&bytes[..end.unwrap_or(len)]);
            self.stream.consume(end.map_or(len, |end| end + 1));
            if self.line.len() > MAX_LINE_BYTES {
                return Err(self.error("longer than the limit of 1 MiB"));
            }
            if end.is_some() || len == 0 {
                let is_line = end.is_some() || !self.line.is_empty();
                return Ok(is_line.then(|| String::from_utf8_lossy(&self.line).into_owned()));
            }
        }
    }

    /// An error at the line last read.
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, format!("line {}: {problem}", self.number))
    }
}
