//! What a run asked for, a layer at a time.

/// An expert's part of one weight. Slices sort by layer, and then by expert.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slice {
    pub layer: Option<i16>,
    /// Whether it is of a second set of experts, which GroveMoE picks by other ids.
    pub is_extra: bool,
    pub expert: i32,
    pub stack: i64,
}

/// One layer of one pass.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub pass_id: i32,
    pub token_id: Option<i32>,
    pub layer: Option<i16>,
    pub is_prompt: bool,
    pub is_batch: bool,
    /// In the order of reading, and once for each token of a batch that chose it.
    pub slices: Vec<Slice>,
}

impl Step {
    /// Each once, in ascending order.
    pub fn experts(&self) -> Vec<i32> {
        let mut experts: Vec<_> =
            self.slices.iter().filter(|slice| !slice.is_extra).map(|slice| slice.expert).collect();
        experts.sort_unstable();
        experts.dedup();
        experts
    }
}

/// A step in a simulation.
pub struct Turn<'a> {
    pub step: &'a Step,
    /// The others only warm the cache, or are learnt from.
    pub is_scored: bool,
    /// The experts that are prefetched for it.
    pub guess: Vec<i32>,
}
