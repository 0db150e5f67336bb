//! Evicts the key with the fewest uses since it came in, and of those the least recently used.

use super::queues::Queues;
use super::{Cache, Key};

pub struct Lfu {
    free_slots: usize,
    /// A queue for each count.
    by_count: Queues,
    lowest_count: usize,
}

impl Lfu {
    pub fn new(slots: usize, keys: usize) -> Self {
        Self { free_slots: slots, by_count: Queues::new(keys), lowest_count: 1 }
    }

    pub fn holds(&self, key: Key) -> bool {
        self.by_count.queue_of(key).is_some()
    }

    /// `held` must be all the keys in the cache, the least recently used first.
    pub fn halve_counts(&mut self, held: &[Key]) {
        for key in held {
            let count = self.by_count.queue_of(*key).unwrap_or(0);
            self.by_count.push(count / 2, *key);
        }
        self.lowest_count /= 2;
    }
}

impl Cache for Lfu {
    fn access(&mut self, key: Key) -> bool {
        let count = self.by_count.queue_of(key);
        if count.is_none() {
            match self.free_slots.checked_sub(1) {
                Some(rest) => self.free_slots = rest,
                None => drop(self.by_count.pop(self.lowest_count)),
            }
            self.lowest_count = self.lowest_count.min(1);
        }
        self.by_count.push(count.unwrap_or(0) + 1, key);
        if self.by_count.len(self.lowest_count) == 0 {
            self.lowest_count += 1;
        }
        count.is_some()
    }
}
