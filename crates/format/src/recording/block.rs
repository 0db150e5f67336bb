//! The frame around each item, by which a reader sees damage and finds the next item after it.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Item;

pub const MARKER: [u8; 4] = *b"\xF7TT2";
pub const FRAME_BYTES: usize = size_of::<Frame>();

/// It has a checksum of its own, so that a damaged length doesn't pass for an item still being written.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Frame {
    marker: [u8; 4],
    run: U64,
    item_bytes: U32,
    item_checksum: U32,
    checksum: U32,
}

impl Frame {
    /// `None` unless the bytes start with a sound frame.
    pub fn at_start_of(bytes: &[u8]) -> Option<Self> {
        let (frame, _) = Self::read_from_prefix(bytes).ok()?;
        (frame.marker == MARKER && frame.checksum == frame.own_checksum()).then_some(frame)
    }

    /// Where the first sound frame starts.
    pub fn first_in(bytes: &[u8]) -> Option<usize> {
        memchr::memmem::find_iter(bytes, &MARKER)
            .find(|at| Self::at_start_of(&bytes[*at..]).is_some())
    }

    /// Drawn by chance for each run, and the same in all its files.
    pub fn run(&self) -> u64 {
        self.run.get()
    }

    pub fn item_bytes(&self) -> usize {
        self.item_bytes.get() as usize
    }

    pub fn vouches_for(&self, item: &[u8]) -> bool {
        self.item_checksum == crc32fast::hash(item)
    }

    fn own_checksum(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..FRAME_BYTES - size_of::<U32>()])
    }
}

pub fn append(bytes: &mut Vec<u8>, run: u64, item: &Item) {
    let start = bytes.len();
    bytes.resize(start + FRAME_BYTES, 0);
    minicbor::encode(item, &mut *bytes).expect("writing to memory can't fail");
    let (place, item) = bytes[start..].split_at_mut(FRAME_BYTES);
    let mut frame = Frame {
        marker: MARKER,
        run: run.into(),
        item_bytes: (item.len() as u32).into(),
        item_checksum: crc32fast::hash(item).into(),
        checksum: U32::ZERO,
    };
    frame.checksum = frame.own_checksum().into();
    place.copy_from_slice(frame.as_bytes());
}
