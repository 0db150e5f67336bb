//! Evicts the key whose next use is furthest off. It needs the future, so it is an upper bound on
//! the others and not a policy that could be built. Like them, it admits every miss.

use std::collections::BinaryHeap;

use super::{Cache, Key, Log};

const NEVER: usize = usize::MAX;

pub struct Belady {
    free_slots: usize,
    now: usize,
    next_use: Vec<usize>,
    /// For each access to come, whether its key is being held for it.
    is_held: Vec<bool>,
    /// The next use of each held key. Uses that have passed stay in it, below all of those.
    held_until: BinaryHeap<usize>,
}

impl Belady {
    pub fn new(slots: usize, log: &Log) -> Self {
        let (mut upcoming, mut next_use) = (vec![NEVER; log.distinct], vec![NEVER; log.keys.len()]);
        for (now, key) in log.keys.iter().enumerate().rev() {
            next_use[now] = std::mem::replace(&mut upcoming[*key as usize], now);
        }
        let is_held = vec![false; next_use.len()];
        Self { free_slots: slots, now: 0, next_use, is_held, held_until: BinaryHeap::new() }
    }

    fn mark(&mut self, at: usize, is_held: bool) {
        if at != NEVER {
            self.is_held[at] = is_held;
        }
    }
}

impl Cache for Belady {
    fn access(&mut self, _: Key) -> bool {
        let (now, is_hit) = (self.now, self.is_held[self.now]);
        if is_hit {
            // Sheds the passed uses now and then, to keep the heap shallow.
            if self.held_until.len() == self.held_until.capacity() {
                self.held_until.retain(|at| *at > now);
                self.held_until.reserve(self.held_until.len());
            }
        } else if self.free_slots > 0 {
            self.free_slots -= 1;
        } else if let Some(furthest) = self.held_until.pop() {
            self.mark(furthest, false);
        }
        self.held_until.push(self.next_use[now]);
        self.mark(self.next_use[now], true);
        self.now += 1;
        is_hit
    }
}
