//! The adaptive replacement cache of Megiddo and Modha. It splits its slots between keys used once
//! and keys used again, and moves the split when a key that it recently evicted comes back.

use super::queues::any;
use super::{Eviction, Key, Queues};

const RECENT: usize = 0;
const FREQUENT: usize = 1;
const RECENT_GHOSTS: usize = 2;
const FREQUENT_GHOSTS: usize = 3;

pub struct Arc {
    slots: usize,
    /// The size that the recent queue should have.
    target: f64,
    queues: Queues,
    /// The ghosts that the last request was found among, if any.
    returns_from: Option<usize>,
}

impl Arc {
    pub fn new(slots: usize, keys: usize) -> Self {
        Self { slots, target: 0.0, queues: Queues::new(keys), returns_from: None }
    }

    fn adapt_to(&mut self, ghosts: usize) {
        let [recent, frequent] =
            [RECENT_GHOSTS, FREQUENT_GHOSTS].map(|queue| self.queues.len(queue) as f64);
        let step = if ghosts == RECENT_GHOSTS {
            (frequent / recent).max(1.0)
        } else {
            -(recent / frequent).max(1.0)
        };
        self.target = (self.target + step).clamp(0.0, self.slots as f64);
    }
}

impl Eviction for Arc {
    fn request(&mut self, key: Key, is_hit: bool) {
        self.returns_from = self.queues.queue_of(key).filter(|_| !is_hit);
        if is_hit {
            self.queues.push(FREQUENT, key);
        } else if let Some(ghosts) = self.returns_from {
            self.adapt_to(ghosts);
        }
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        let [recent, _, recent_ghosts, frequent_ghosts] =
            std::array::from_fn(|queue| self.queues.len(queue));
        if self.returns_from.is_none() {
            if recent >= self.slots {
                return self
                    .queues
                    .pop(RECENT, &may_go)
                    .or_else(|| self.queues.pop(FREQUENT, &may_go));
            } else if recent + recent_ghosts >= self.slots {
                self.queues.pop(RECENT_GHOSTS, any);
            } else if recent_ghosts + frequent_ghosts >= self.slots {
                self.queues.pop(FREQUENT_GHOSTS, any);
            }
        }
        let ties_evict_recent = self.returns_from == Some(FREQUENT_GHOSTS);
        let is_over =
            recent as f64 > self.target || (ties_evict_recent && recent as f64 == self.target);
        let [first, second] = if is_over { [RECENT, FREQUENT] } else { [FREQUENT, RECENT] };
        let mut leave = |queue| self.queues.shift(queue, queue + RECENT_GHOSTS, &may_go);
        leave(first).or_else(|| leave(second))
    }

    fn admit(&mut self, key: Key) {
        self.queues.push(if self.returns_from.is_some() { FREQUENT } else { RECENT }, key);
    }
}
