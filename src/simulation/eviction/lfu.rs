//! Evicts the key with the fewest uses since it came in, and of those the least recently used.

use super::{Eviction, Key, Queues};

/// The level that holds no keys, and closes the ring of the others.
const RING: usize = 0;

pub struct Lfu {
    /// A queue for each level.
    queues: Queues,
    /// One for each count that some key has, linked in order.
    levels: Vec<Level>,
    spare_levels: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Level {
    count: u64,
    lower: usize,
    higher: usize,
}

impl Lfu {
    pub fn new(keys: usize) -> Self {
        Self {
            queues: Queues::new(keys),
            levels: vec![Level { count: u64::MAX, ..Level::default() }],
            spare_levels: Vec::new(),
        }
    }

    pub fn holds(&self, key: Key) -> bool {
        self.queues.queue_of(key).is_some()
    }

    /// `held` must be all the keys in the cache, the least recently used first.
    pub fn halve_counts(&mut self, held: &[Key]) {
        let mut merged_into = vec![RING; self.levels.len()];
        let mut level = self.levels[RING].higher;
        while level != RING {
            self.levels[level].count /= 2;
            let Level { count, lower, higher } = self.levels[level];
            merged_into[level] = if self.levels[lower].count == count { lower } else { level };
            if merged_into[level] != level {
                self.unlink(level);
            }
            level = higher;
        }
        for key in held {
            self.queues.push(merged_into[self.queues.queue_of(*key).unwrap_or(RING)], *key);
        }
    }

    /// The level of `count`, which is the next above `lower` or comes before that.
    #[inline]
    fn level_above(&mut self, lower: usize, count: u64) -> usize {
        let higher = self.levels[lower].higher;
        if self.levels[higher].count == count {
            return higher;
        }
        let level = self.spare_levels.pop().unwrap_or_else(|| {
            self.levels.push(Level::default());
            self.levels.len() - 1
        });
        self.levels[level] = Level { count, lower, higher };
        (self.levels[lower].higher, self.levels[higher].lower) = (level, level);
        level
    }

    #[inline]
    fn drop_if_empty(&mut self, level: usize) {
        if self.queues.len(level) == 0 {
            self.unlink(level);
        }
    }

    fn unlink(&mut self, level: usize) {
        let Level { lower, higher, .. } = self.levels[level];
        (self.levels[lower].higher, self.levels[higher].lower) = (higher, lower);
        self.spare_levels.push(level);
    }
}

impl Eviction for Lfu {
    #[inline]
    fn request(&mut self, key: Key, _: bool) {
        if let Some(level) = self.queues.queue_of(key) {
            let higher = self.level_above(level, self.levels[level].count + 1);
            self.queues.push(higher, key);
            self.drop_if_empty(level);
        }
    }

    #[inline]
    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        let mut level = self.levels[RING].higher;
        while level != RING {
            if let Some(leaving) = self.queues.pop(level, &may_go) {
                self.drop_if_empty(level);
                return Some(leaving);
            }
            level = self.levels[level].higher;
        }
        None
    }

    #[inline]
    fn admit(&mut self, key: Key) {
        let lowest = self.levels[RING].higher;
        let level = self.level_above(if self.levels[lowest].count == 0 { lowest } else { RING }, 1);
        self.queues.push(level, key);
    }
}
