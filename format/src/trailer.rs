//! What this project adds to a record, in bytes that the original layout leaves as padding.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Name;

/// Padding may hold anything, so a trailer counts only if it starts with these bytes.
const MAGIC: [u8; 4] = *b"\xF7TTR";
const VERSION: u8 = 1;
pub const OP_NAME_BYTES: usize = 32;

#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Trailer {
    magic: [u8; 4],
    version: u8,
    /// Set when the op code is [`crate::op::NAMED_IN_TRAILER`].
    pub op_name: Name<OP_NAME_BYTES>,
    spare: [u8; 130],
}

impl Default for Trailer {
    fn default() -> Self {
        Self { magic: MAGIC, version: VERSION, ..Self::new_zeroed() }
    }
}

impl Trailer {
    #[inline]
    pub(crate) fn is_present(&self) -> bool {
        self.magic == MAGIC && self.version >= VERSION
    }
}
