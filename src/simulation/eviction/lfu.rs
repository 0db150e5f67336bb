//! Evicts the key with the fewest uses since it came in, and of those the least recently used.

use super::{Eviction, Key, Queues};

pub struct Lfu {
    /// A queue for each count.
    by_count: Queues,
    /// No key has a lower count.
    lowest_count: usize,
}

impl Lfu {
    pub fn new(keys: usize) -> Self {
        Self { by_count: Queues::new(keys), lowest_count: 1 }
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

impl Eviction for Lfu {
    fn request(&mut self, key: Key, _: bool) {
        if let Some(count) = self.by_count.queue_of(key) {
            self.by_count.push(count + 1, key);
        }
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        let end = self.by_count.count();
        self.lowest_count = (self.lowest_count..end).find(|count| self.by_count.len(*count) > 0)?;
        (self.lowest_count..end).find_map(|count| self.by_count.pop(count, &may_go))
    }

    fn admit(&mut self, key: Key) {
        self.lowest_count = self.lowest_count.min(1);
        self.by_count.push(1, key);
    }
}
