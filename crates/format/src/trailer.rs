//! What this project adds to a record, in bytes that the original layout leaves as padding.

use zerocopy::little_endian::{F32, F64, U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Name;

/// Padding may hold anything, so a trailer counts only if it starts with these bytes.
const MAGIC: [u8; 4] = *b"\xF7TTR";
/// A later version may use what this one leaves zero, and must move nothing.
const VERSION: u8 = 1;
const DETAIL_BYTES: usize = 64;
pub const OP_NAME_BYTES: usize = DETAIL_BYTES;
pub const MAX_EXPERTS: usize = 8 * DETAIL_BYTES;
pub const TOKEN_TEXT_BYTES: usize = 31;

const HAS_PASS: u8 = 1 << 0;
const HAS_DURATION: u8 = 1 << 1;
const HAS_OP_NAME: u8 = 1 << 2;
const HAS_EXPERTS: u8 = 1 << 3;
const HAS_TOKEN_TEXT: u8 = 1 << 4;
const HAS_STATS: u8 = 1 << 5;
const HIDES_RANKS: u8 = 1 << 6;

#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Trailer {
    magic: [u8; 4],
    version: u8,
    flags: u8,
    pass: Pass,
    duration_ns: U64,
    /// The op's name, or a bit for each expert. Ops with experts are all in the table of names.
    detail: Name<DETAIL_BYTES>,
    token_text: Name<TOKEN_TEXT_BYTES>,
    stats: Stats,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Pass {
    pub id: U32,
    pub tokens: U16,
}

/// Of an op's result. The norm, mean and extremes leave out values that aren't finite, and a
/// figure that doesn't exist is NaN.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Stats {
    pub values: U64,
    pub nans: U32,
    pub infinities: U32,
    pub l2_norm: F64,
    pub mean: F32,
    pub min: F32,
    pub max: F32,
    pub mean_row_max: F32,
    pub threshold: F32,
    pub share_above: F32,
    /// For a GLU, the share of its gate's inputs that are positive.
    pub gate_share: F32,
}

impl Default for Trailer {
    fn default() -> Self {
        Self { magic: MAGIC, version: VERSION, ..Self::new_zeroed() }
    }
}

impl Trailer {
    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.magic == MAGIC && self.version >= VERSION && self.flags & flag != 0
    }

    #[inline]
    pub fn pass(&self) -> Option<Pass> {
        self.has(HAS_PASS).then_some(self.pass)
    }

    pub fn set_pass(&mut self, id: u32, tokens: u16) {
        self.pass = Pass { id: id.into(), tokens: tokens.into() };
        self.flags |= HAS_PASS;
    }

    #[inline]
    pub fn duration_ns(&self) -> Option<u64> {
        self.has(HAS_DURATION).then(|| self.duration_ns.get())
    }

    pub fn set_duration_ns(&mut self, duration_ns: u64) {
        self.duration_ns = duration_ns.into();
        self.flags |= HAS_DURATION;
    }

    /// For the code [`crate::op::NAMED_IN_TRAILER`].
    pub fn op_name(&self) -> Option<&[u8]> {
        self.has(HAS_OP_NAME).then(|| self.detail.bytes())
    }

    pub fn set_op_name(&mut self, name: Name<OP_NAME_BYTES>) {
        self.detail = name;
        self.flags = self.flags & !HAS_EXPERTS | HAS_OP_NAME;
    }

    /// Every expert that the op used, where the record's own ids aren't all of them.
    #[inline]
    pub fn experts(&self) -> Option<ExpertSet> {
        self.has(HAS_EXPERTS).then_some(ExpertSet(self.detail.0))
    }

    pub fn set_experts(&mut self, experts: ExpertSet) {
        self.detail = Name(experts.0);
        self.flags = self.flags & !HAS_OP_NAME | HAS_EXPERTS;
    }

    /// Whether the record's ids are just the lowest that its op used.
    #[inline]
    pub fn hides_ranks(&self) -> bool {
        self.has(HIDES_RANKS)
    }

    pub fn hide_ranks(&mut self) {
        self.flags |= HIDES_RANKS;
    }

    #[inline]
    pub fn token_text(&self) -> Option<&[u8]> {
        self.has(HAS_TOKEN_TEXT).then(|| self.token_text.bytes())
    }

    /// Cuts a long text between two characters.
    pub fn set_token_text(&mut self, text: &str) {
        let fits = (0..=TOKEN_TEXT_BYTES.min(text.len())).rfind(|end| text.is_char_boundary(*end));
        self.token_text = Name::new(&text[..fits.unwrap_or(0)]);
        self.flags |= HAS_TOKEN_TEXT;
    }

    #[inline]
    pub fn stats(&self) -> Option<&Stats> {
        self.has(HAS_STATS).then_some(&self.stats)
    }

    pub fn set_stats(&mut self, stats: Stats) {
        self.stats = stats;
        self.flags |= HAS_STATS;
    }
}

/// Expert ids below [`MAX_EXPERTS`].
#[derive(Clone, Copy, Debug)]
pub struct ExpertSet([u8; DETAIL_BYTES]);

impl ExpertSet {
    /// `None` if an id has no place in a set.
    pub fn of(ids: impl IntoIterator<Item = i32>) -> Option<Self> {
        let mut bits = [0; DETAIL_BYTES];
        for id in ids {
            let id = usize::try_from(id).ok()?;
            *bits.get_mut(id / 8)? |= 1 << (id % 8);
        }
        Some(Self(bits))
    }

    /// In ascending order.
    pub fn ids(self) -> impl Iterator<Item = i32> {
        (0..MAX_EXPERTS).filter(move |id| self.0[id / 8] >> (id % 8) & 1 != 0).map(|id| id as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_ids_from_0_to_511() {
        let set = ExpertSet::of([511, 8, 0, 8]).unwrap();
        assert_eq!(set.ids().collect::<Vec<_>>(), [0, 8, 511]);
        assert!(ExpertSet::of([3, 512]).is_none());
        assert!(ExpertSet::of([-1]).is_none());
    }

    #[test]
    fn a_long_token_is_cut_between_characters() {
        let mut trailer = Trailer::default();
        trailer.set_token_text(&"é".repeat(20));
        assert_eq!(trailer.token_text(), Some("é".repeat(15).as_bytes()));
    }

    #[test]
    fn padding_without_the_magic_is_no_trailer() {
        let padding = Trailer::read_from_bytes(&[0xFF; size_of::<Trailer>()]).unwrap();
        assert!(padding.pass().is_none() && padding.stats().is_none());
    }
}
