//! A record in its context: one row of `read_tensor_trace`.

use tensor_trace_format::{NAME_BYTES, Record, Source};

use zerocopy::little_endian::U64;

use super::PassKind;
use super::survey::Summary;

/// Its sources and experts are right only in a scan of at least [`super::Depth::Record`], and its pass, layer and
/// duration in one of [`super::Depth::Passes`].
pub struct Op<'a> {
    pub record: &'a Record,
    pub entry_id: u64,
    pub pass: &'a Pass,
    pub layer: Option<i16>,
    pub(super) summary: Summary,
    pub(super) next_timestamp: Option<&'a U64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pass {
    pub id: i32,
    pub kind: PassKind,
    pub tokens: Option<i32>,
    /// One past its last entry, and one past the last that names a layer.
    pub(super) end: u64,
    pub(super) layers_end: u64,
}

impl<'a> Op<'a> {
    #[inline]
    pub(super) fn unplaced(record: &'a Record, entry_id: u64, summary: Summary) -> Self {
        let pass = &Pass { id: 0, kind: PassKind::Decode, tokens: None, end: 0, layers_end: 0 };
        Self { record, entry_id, pass, layer: summary.layer(), summary, next_timestamp: None }
    }

    #[inline]
    pub fn source(&self, slot: usize) -> Option<&'a Source<NAME_BYTES>> {
        (slot < self.summary.num_sources()).then(|| &self.record.sources[slot])
    }

    /// `None` also where the clock goes back.
    #[inline]
    pub fn duration_ns(&self) -> Option<u64> {
        self.next_timestamp?.get().checked_sub(self.record.header.timestamp_ns.get())
    }

    #[inline]
    pub fn expert_ids(&self) -> Option<impl Iterator<Item = i32> + use<'a>> {
        (self.summary.num_experts > 0)
            .then(|| self.record.logged_experts().iter().map(|id| id.get()))
    }

    #[inline]
    pub fn num_experts(&self) -> i16 {
        self.summary.num_experts.into()
    }

    #[inline]
    pub fn experts_complete(&self) -> Option<bool> {
        (self.summary.num_experts > 0).then(|| self.record.routes_one_token())
    }
}
