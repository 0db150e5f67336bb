//! Evicts the key that was used longest ago.

use super::queues::Queues;
use super::{Cache, Key};

pub struct Lru {
    slots: usize,
    by_last_use: Queues,
}

impl Lru {
    pub fn new(slots: usize, keys: usize) -> Self {
        Self { slots, by_last_use: Queues::new(keys) }
    }
}

impl Cache for Lru {
    fn access(&mut self, key: Key) -> bool {
        let is_hit = self.by_last_use.queue_of(key).is_some();
        self.by_last_use.push(0, key);
        if self.by_last_use.len(0) > self.slots {
            self.by_last_use.pop(0);
        }
        is_hit
    }
}
