//! The adaptive replacement cache of Megiddo and Modha. It splits its slots between keys used once
//! and keys used again, and moves the split when a key that it recently evicted comes back.

use super::queues::Queues;
use super::{Cache, Key};

const RECENT: usize = 0;
const FREQUENT: usize = 1;
const RECENT_GHOSTS: usize = 2;
const FREQUENT_GHOSTS: usize = 3;

pub struct Arc {
    slots: usize,
    /// The size that the recent queue should have.
    target: f64,
    queues: Queues,
}

impl Arc {
    pub fn new(slots: usize, keys: usize) -> Self {
        Self { slots, target: 0.0, queues: Queues::new(keys) }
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

    fn evict(&mut self, ties_evict_recent: bool) {
        let recent = self.queues.len(RECENT) as f64;
        let is_over = recent > self.target || (ties_evict_recent && recent == self.target);
        if (recent > 0.0 && is_over) || self.queues.len(FREQUENT) == 0 {
            self.queues.shift(RECENT, RECENT_GHOSTS);
        } else {
            self.queues.shift(FREQUENT, FREQUENT_GHOSTS);
        }
    }

    fn make_room_for_new_key(&mut self) {
        let [recent, frequent, recent_ghosts, frequent_ghosts] =
            std::array::from_fn(|queue| self.queues.len(queue));
        if recent == self.slots {
            self.queues.pop(RECENT);
        } else if recent + frequent == self.slots {
            if recent + recent_ghosts >= self.slots {
                self.queues.pop(RECENT_GHOSTS);
            } else if recent_ghosts + frequent_ghosts >= self.slots {
                self.queues.pop(FREQUENT_GHOSTS);
            }
            self.evict(false);
        }
    }
}

impl Cache for Arc {
    fn access(&mut self, key: Key) -> bool {
        let queue = self.queues.queue_of(key);
        match queue {
            Some(RECENT | FREQUENT) => {}
            Some(ghosts) => {
                self.adapt_to(ghosts);
                self.evict(ghosts == FREQUENT_GHOSTS);
            }
            None => self.make_room_for_new_key(),
        }
        self.queues.push(if queue.is_some() { FREQUENT } else { RECENT }, key);
        matches!(queue, Some(RECENT | FREQUENT))
    }
}
