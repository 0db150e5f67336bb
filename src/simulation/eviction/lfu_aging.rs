//! LFU whose counts halve at a fixed period, so that a key that was once hot can leave.

use super::{Eviction, Key, Lfu};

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
            lfu: Lfu::new(keys),
            period,
            accesses: 0,
            last_use: vec![0; keys],
            candidates: Vec::new(),
        }
    }
}

impl Eviction for LfuAging {
    fn request(&mut self, key: Key, is_hit: bool) {
        if self.accesses.is_multiple_of(self.period) {
            self.candidates.retain(|key| self.lfu.holds(*key));
            self.candidates.sort_unstable_by_key(|key| self.last_use[*key as usize]);
            self.candidates.dedup();
            self.lfu.halve_counts(&self.candidates);
        }
        self.accesses += 1;
        self.last_use[key as usize] = self.accesses;
        self.lfu.request(key, is_hit);
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        self.lfu.evict(may_go)
    }

    fn admit(&mut self, key: Key) {
        self.candidates.push(key);
        self.lfu.admit(key);
    }
}
