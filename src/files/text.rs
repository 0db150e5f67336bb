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

fn as_utf8(stream: Stream) -> Stream {
    match encoding(stream.head()) {
        None => stream,
        found => {
            let mut decoder = DecodeReaderBytesBuilder::new();
            Stream::new(Box::new(decoder.encoding(found).strip_bom(true).build(stream)))
        }
    }
}

/// The same, with LF for every CRLF and CR.
pub fn as_utf8_lines(stream: Stream) -> Stream {
    Stream::new(Box::new(LineFeeds { text: as_utf8(stream), after_return: false }))
}

struct LineFeeds {
    text: Stream,
    after_return: bool,
}

impl Read for LineFeeds {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.after_return && self.text.fill_buf()?.first() == Some(&b'\n') {
            self.text.consume(1);
        }
        let bytes = self.text.fill_buf()?;
        let bytes = &bytes[..bytes.len().min(buffer.len())];
        let first_return = memchr::memchr(b'\r', bytes);
        let len = first_return.map_or(bytes.len(), |at| at + 1);
        buffer[..len].copy_from_slice(&bytes[..len]);
        if let Some(at) = first_return {
            buffer[at] = b'\n';
        }
        self.after_return = first_return.is_some();
        self.text.consume(len);
        Ok(len)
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
}

impl Lines {
    pub fn new(path: &str, stream: Stream) -> Self {
        Self { path: path.to_owned(), stream: as_utf8_lines(stream), line: Vec::new(), number: 0 }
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
