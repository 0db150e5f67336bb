//! Block layer events, from blktrace's binary files or blkparse's text.
//!
//! An event holds only what both forms have, so that they give the same rows.

mod binary;
mod text;

use crate::error::{Error, Result};
use crate::files::{self, Head, Stream};

/// blkparse's letters, by the kernel's action code from 1.
const ACTIONS: [&str; 15] =
    ["Q", "M", "F", "G", "S", "R", "D", "C", "P", "U", "UT", "I", "X", "B", "A"];
const SECTOR_BYTES: i64 = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub timestamp_ns: i64,
    pub device: (u32, u32),
    pub cpu: u32,
    pub sequence: u32,
    pub pid: u32,
    pub action: &'static str,
    pub rwbs: Letters,
    /// `None` for events that move no data.
    pub sector: Option<i64>,
    pub size_bytes: Option<i64>,
    /// For completions and requeues.
    pub error: Option<i32>,
}

/// A few capital letters, held without an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Letters([u8; 8], u8);

impl Letters {
    fn push(&mut self, letter: u8) -> Option<()> {
        *self.0.get_mut(usize::from(self.1)).filter(|_| letter.is_ascii_uppercase())? = letter;
        self.1 += 1;
        Some(())
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0[..usize::from(self.1)]).unwrap_or_default()
    }
}

pub type Events = Box<dyn Iterator<Item = Result<Event>> + Send>;

pub fn is_binary(head: &Head) -> bool {
    binary::is_big_endian(head.bytes).is_some()
}

pub fn parse(path: &str, stream: Stream) -> Result<Events> {
    match stream.head() {
        head if is_binary(&head) => Ok(Box::new(binary::Reader::new(path, stream))),
        Head { text: Some(_), .. } => {
            Ok(Box::new(text::Reader::new(files::text::Lines::new(path, stream))))
        }
        _ => Err(Error::foreign(path)),
    }
}
