//! Evicts the key that came in first. Hits change nothing.

use super::{Cache, Key};

pub struct Fifo {
    slots: usize,
    misses: usize,
    /// The number of misses at which each key leaves.
    leaves_at: Vec<usize>,
}

impl Fifo {
    pub fn new(slots: usize, keys: usize) -> Self {
        Self { slots, misses: 0, leaves_at: vec![0; keys] }
    }
}

impl Cache for Fifo {
    fn access(&mut self, key: Key) -> bool {
        let is_hit = self.misses < self.leaves_at[key as usize];
        if !is_hit {
            self.misses += 1;
            self.leaves_at[key as usize] = self.misses + self.slots;
        }
        is_hit
    }
}
