//! The 1024-byte record, and the 256-byte one that came before it.

use zerocopy::little_endian::{I32, U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{ExpertSet, Trailer};

pub const MAX_SOURCES: usize = 4;
pub const MAX_LOGGED_EXPERTS: usize = 16;
pub const NAME_BYTES: usize = 128;
pub const NO_LAYER: u16 = u16::MAX;
pub const NO_REGISTRY_INDEX: u32 = u32::MAX;
pub const PHASE_PROMPT: u8 = 0;
pub const PHASE_GENERATE: u8 = 1;
pub const MEMORY_DISK: u8 = 0;
pub const MEMORY_BUFFER: u8 = 1;

/// One op, logged as it starts.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Record {
    pub header: Header,
    pub dst_name: Name<NAME_BYTES>,
    pub sources: [Source<NAME_BYTES>; MAX_SOURCES],
    pub expert_ids: [I32; MAX_LOGGED_EXPERTS],
    pub num_experts: u8,
    /// Padding in other writers' traces, where it reads as empty.
    pub trailer: Trailer,
}

/// The older layout: short names and no expert ids.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct ShortRecord {
    pub header: Header,
    pub dst_name: Name<24>,
    pub sources: [Source<20>; MAX_SOURCES],
}

const _: () = assert!(size_of::<Record>() == 1024 && size_of::<ShortRecord>() == 256);

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Header {
    /// Zero marks an empty record.
    pub timestamp_ns: U64,
    /// A counter of generated tokens, not a vocabulary id.
    pub token_id: U32,
    pub layer_id: U16,
    pub thread_id: U16,
    pub op: u8,
    pub phase: u8,
    pub num_sources: u8,
    pub padding: [u8; 5],
}

#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Source<const N: usize> {
    pub name: Name<N>,
    pub data: SourceData,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct SourceData {
    pub ptr: U64,
    /// The whole tensor's size, wrapping at 4 GiB.
    pub size: U32,
    pub layer_id: U16,
    pub memory: u8,
    pub padding: u8,
    /// The offset in the model file for a source on disk, else a buffer id.
    pub offset: U64,
    pub registry_index: U32,
    pub end_padding: [u8; 4],
}

/// Text that ends at its first NUL, or with the field.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub struct Name<const N: usize>(pub [u8; N]);

impl<const N: usize> Name<N> {
    /// Cuts `text` if it is longer than the field.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        let mut field = [0; N];
        let len = text.len().min(N);
        field[..len].copy_from_slice(&text[..len]);
        Self(field)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0[..memchr::memchr(0, &self.0).unwrap_or(N)]
    }
}

impl Header {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.timestamp_ns.get() == 0
    }

    #[inline]
    pub fn layer(&self) -> Option<i16> {
        i16::try_from(self.layer_id.get()).ok()
    }
}

impl Record {
    #[inline]
    pub fn sources(&self) -> &[Source<NAME_BYTES>] {
        &self.sources[..usize::from(self.header.num_sources).min(MAX_SOURCES)]
    }

    #[inline]
    pub fn logged_experts(&self) -> &[I32] {
        &self.expert_ids[..usize::from(self.num_experts).min(MAX_LOGGED_EXPERTS)]
    }

    /// Whether the ids tensor, the third source, holds just the logged ids: those of one token.
    #[inline]
    pub fn routes_one_token(&self) -> bool {
        let logged_bytes = 4 * u32::from(self.num_experts);
        logged_bytes > 0 && self.sources().get(2).is_some_and(|ids| ids.data.size == logged_bytes)
    }

    /// The experts that only the trailer has, in ascending order.
    pub fn further_experts(&self) -> impl Iterator<Item = i32> {
        let all = self.trailer.experts().into_iter().flat_map(ExpertSet::ids);
        all.filter(|id| self.logged_experts().iter().all(|logged| logged != id))
    }
}

impl From<&ShortRecord> for Record {
    fn from(short: &ShortRecord) -> Self {
        let mut record = Self::new_zeroed();
        record.header = short.header;
        record.dst_name = Name::new(short.dst_name.0);
        for (source, short) in record.sources.iter_mut().zip(&short.sources) {
            *source = Source { name: Name::new(short.name.0), data: short.data };
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn fields_stand_where_the_tracer_writes_them() {
        assert_eq!(offset_of!(Record, dst_name), 24);
        assert_eq!(offset_of!(Record, sources), 152);
        assert_eq!(offset_of!(Record, expert_ids), 792);
        assert_eq!(offset_of!(Record, num_experts), 856);
        assert_eq!(offset_of!(ShortRecord, sources), 48);
        assert_eq!(offset_of!(SourceData, memory), 14);
        assert_eq!(offset_of!(SourceData, offset), 16);
    }
}
