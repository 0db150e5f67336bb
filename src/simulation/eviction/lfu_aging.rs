//! LFU whose counts halve at a fixed period, so that a key that was once hot can leave.

use super::lfu::Lfu;
use super::{Cache, Key};

pub struct LfuAging {
    lfu: Lfu,
    period: usize,
    accesses: usize,
    last_use: Vec<usize>,
    /// The keys held at the last halving, and those admitted since.
    candidates: Vec<Key>,
}

impl LfuAging {
    pub fn new(slots: usize, keys: usize, period_per_slot: f64) -> Self {
        let period = ((period_per_slot * slots as f64).round() as usize).max(1);
        Self {
            lfu: Lfu::new(slots, keys),
            period,
            accesses: 0,
            last_use: vec![0; keys],
            candidates: Vec::new(),
        }
    }
}

impl Cache for LfuAging {
    fn access(&mut self, key: Key) -> bool {
        let is_hit = self.lfu.access(key);
        self.accesses += 1;
        self.last_use[key as usize] = self.accesses;
        self.candidates.extend((!is_hit).then_some(key));
        if self.accesses.is_multiple_of(self.period) {
            self.candidates.retain(|key| self.lfu.holds(*key));
            self.candidates.sort_unstable_by_key(|key| self.last_use[*key as usize]);
            self.candidates.dedup();
            self.lfu.halve_counts(&self.candidates);
        }
        is_hit
    }
}
