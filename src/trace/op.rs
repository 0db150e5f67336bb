//! A record in its context: one row of `read_tensor_trace`.

use tensor_trace_format::Record;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::PassKind;
use super::survey::Summary;
use crate::files::prefetch;

/// Its experts are right only in a scan of at least [`super::Depth::Record`], and its pass, layer and
/// duration in one of [`super::Depth::Passes`].
pub struct Op<'a> {
    pub record: &'a Record,
    pub entry_id: u64,
    pub pass: &'a Pass,
    pub layer: Option<i16>,
    num_experts: u8,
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
        Self {
            record,
            entry_id,
            pass,
            layer: summary.layer(),
            num_experts: summary.num_experts,
            next_timestamp: None,
        }
    }

    /// Fetches the chosen sources and the expert ids ahead of their use.
    #[inline]
    pub fn prefetch(&self, slots: [bool; 4], experts: bool) {
        if slots.contains(&true) {
            for (source, _) in self.record.sources().iter().zip(slots).filter(|(_, chosen)| *chosen)
            {
                prefetch(&source.name.0[0]);
                prefetch(&source.data.memory);
            }
        }
        if experts && self.num_experts > 0 {
            prefetch(&self.record.expert_ids.as_bytes()[0]);
            prefetch(&self.record.num_experts);
            prefetch(&self.record.sources[2].data.memory);
        }
    }

    /// `None` also where the clock goes back.
    #[inline]
    pub fn duration_ns(&self) -> Option<u64> {
        self.next_timestamp?.get().checked_sub(self.record.header.timestamp_ns.get())
    }

    #[inline]
    pub fn expert_ids(&self) -> Option<impl Iterator<Item = i32> + use<'a>> {
        (self.num_experts > 0).then(|| self.record.logged_experts().iter().map(|id| id.get()))
    }

    #[inline]
    pub fn num_experts(&self) -> i16 {
        self.num_experts.into()
    }

    #[inline]
    pub fn experts_complete(&self) -> Option<bool> {
        (self.num_experts > 0).then(|| self.record.routes_one_token())
    }
}
