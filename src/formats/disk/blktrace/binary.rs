//! `struct blk_io_trace` of `linux/blktrace_api.h`, in the byte order of the machine that wrote it.

use std::io::{self, Read};

use zerocopy::byteorder::{BE, ByteOrder, LE, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, KnownLayout, Unaligned};

use super::{ACTIONS, Event, Letters, SECTOR_BYTES};
use crate::error::{Error, Result};
use crate::files::Stream;

const MAGIC: u32 = 0x6561_7400;
const VERSION: u32 = 7;
const RECORD_BYTES: usize = size_of::<Record<LE>>();
const MINOR_BITS: u32 = 20;

/// The upper half of `action`.
mod category {
    pub const WRITE: u32 = 1 << 17;
    pub const FLUSH: u32 = 1 << 18;
    pub const SYNC: u32 = 1 << 19;
    pub const PASSTHROUGH: u32 = 1 << 25;
    pub const NOTIFY: u32 = 1 << 26;
    pub const AHEAD: u32 = 1 << 27;
    pub const META: u32 = 1 << 28;
    pub const DISCARD: u32 = 1 << 29;
    pub const FUA: u32 = 1 << 31;
}

#[derive(FromBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Record<O: ByteOrder> {
    magic: U32<O>,
    sequence: U32<O>,
    time: U64<O>,
    sector: U64<O>,
    bytes: U32<O>,
    action: U32<O>,
    pid: U32<O>,
    device: U32<O>,
    cpu: U32<O>,
    error: U16<O>,
    payload_bytes: U16<O>,
}

/// `None` unless the bytes start with the magic number.
pub fn is_big_endian(head: &[u8]) -> Option<bool> {
    let word = *head.first_chunk()?;
    let is_magic = |word: u32| word & !0x0F == MAGIC;
    [u32::from_le_bytes(word), u32::from_be_bytes(word)]
        .into_iter()
        .position(is_magic)
        .map(|at| at == 1)
}

pub struct Reader {
    path: String,
    stream: Stream,
    offset: u64,
}

impl Reader {
    pub fn new(path: &str, stream: Stream) -> Self {
        Self { path: path.to_owned(), stream, offset: 0 }
    }

    fn next_event(&mut self) -> Result<Option<Event>, String> {
        const CUT_OFF: &str = "is cut off; shorten the file to that offset, with truncate -s";
        loop {
            let mut bytes = [0; RECORD_BYTES];
            match self.stream.fill(&mut bytes) {
                (_, Err(error)) => return Err(format!("can't be read: {error}")),
                (0, _) => return Ok(None),
                (RECORD_BYTES, _) => {}
                _ => return Err(CUT_OFF.to_owned()),
            }
            let (event, payload_bytes) = match is_big_endian(&bytes) {
                Some(false) => decode::<LE>(&bytes)?,
                Some(true) => decode::<BE>(&bytes)?,
                None => {
                    return Err(
                        "lacks blktrace's magic number; the file is damaged from there".to_owned()
                    );
                }
            };
            if payload_bytes > 0
                && io::copy(&mut self.stream.by_ref().take(payload_bytes), &mut io::sink()).ok()
                    != Some(payload_bytes)
            {
                return Err(CUT_OFF.to_owned());
            }
            self.offset += RECORD_BYTES as u64 + payload_bytes;
            if event.is_some() {
                return Ok(event);
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        let event = self.next_event().transpose()?;
        Some(event.map_err(|problem| {
            Error::in_file(
                &self.path,
                format!("the event at byte offset {} {problem}", self.offset),
            )
        }))
    }
}

/// The event, unless it is a message or driver data, and the length of the payload after it.
fn decode<O: ByteOrder>(bytes: &[u8]) -> Result<(Option<Event>, u64), String> {
    let record = Record::<O>::ref_from_bytes(bytes).map_err(|error| error.to_string())?;
    if record.magic != MAGIC | VERSION {
        return Err(format!(
            "has format version {}; turn the capture into text with blkparse",
            record.magic.get() & 0xFF
        ));
    }
    let (flags, payload_bytes) = (record.action.get(), record.payload_bytes.get().into());
    let action = ACTIONS
        .get((flags as usize & 0xFF).wrapping_sub(1))
        .filter(|_| flags & category::NOTIFY == 0);
    let Some(&action) = action else { return Ok((None, payload_bytes)) };
    let (Ok(timestamp_ns), sector) =
        (i64::try_from(record.time.get()), i64::try_from(record.sector.get()).ok())
    else {
        return Err("has an impossible time".to_owned());
    };
    let size_bytes = i64::from(record.bytes.get()) / SECTOR_BYTES * SECTOR_BYTES;
    let has_range = size_bytes > 0
        && flags & category::PASSTHROUGH == 0
        && !matches!(action, "P" | "U" | "UT" | "X");
    let event = Event {
        timestamp_ns,
        device: (record.device.get() >> MINOR_BITS, record.device.get() & ((1 << MINOR_BITS) - 1)),
        cpu: record.cpu.get(),
        sequence: record.sequence.get(),
        pid: record.pid.get(),
        action,
        rwbs: rwbs(flags, record.bytes.get()),
        sector: sector.filter(|_| has_range),
        size_bytes: has_range.then_some(size_bytes),
        error: matches!(action, "C" | "R").then(|| record.error.get().into()),
    };
    Ok((Some(event), payload_bytes))
}

fn rwbs(flags: u32, bytes: u32) -> Letters {
    let letter = |flag: u32, letter: u8| (flags & flag != 0).then_some(letter);
    let direction = letter(category::DISCARD, b'D').or(letter(category::WRITE, b'W'));
    let letters = [
        letter(category::FLUSH, b'F'),
        direction.or(Some(if bytes > 0 { b'R' } else { b'N' })),
        letter(category::FUA, b'F'),
        letter(category::AHEAD, b'A'),
        letter(category::SYNC, b'S'),
        letter(category::META, b'M'),
    ];
    let mut rwbs = Letters::default();
    letters.into_iter().flatten().try_for_each(|letter| rwbs.push(letter));
    rwbs
}
