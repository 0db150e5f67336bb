//! Evicts the key that was used longest ago, or the one that came in first.

use super::{Eviction, Key, Queues};

pub type Lru = Oldest<true>;
pub type Fifo = Oldest<false>;

pub struct Oldest<const HITS_RENEW: bool>(Queues);

impl<const HITS_RENEW: bool> Oldest<HITS_RENEW> {
    pub fn new(keys: usize) -> Self {
        Self(Queues::new(keys))
    }
}

impl<const HITS_RENEW: bool> Eviction for Oldest<HITS_RENEW> {
    fn request(&mut self, key: Key, is_hit: bool) {
        if HITS_RENEW && is_hit {
            self.0.push(0, key);
        }
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        self.0.pop(0, may_go)
    }

    fn admit(&mut self, key: Key) {
        self.0.push(0, key);
    }
}
