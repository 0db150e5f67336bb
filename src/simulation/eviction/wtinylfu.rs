//! W-TinyLFU: new keys pass through a small LRU window, and enter the main cache only if they are
//! used more often than the key that they would push out. Counts are exact, not a sketch.

use super::queues::Queues;
use super::{Cache, Key};

const WINDOW: usize = 0;
const PROBATION: usize = 1;
const PROTECTED: usize = 2;
const MAX_COUNT: u8 = 15;
const ACCESSES_PER_SLOT_AND_AGE: usize = 10;

pub struct WTinyLfu {
    window_slots: usize,
    main_slots: usize,
    queues: Queues,
    accesses: usize,
    /// Each key's count, and the age that it is of. Counts halve with each age, when next read.
    counts: Vec<(u8, usize)>,
}

impl WTinyLfu {
    pub fn new(slots: usize, keys: usize) -> Self {
        let window_slots = (slots / 100).max(1);
        let (queues, counts) = (Queues::new(keys), vec![(0, 0); keys]);
        Self { window_slots, main_slots: slots - window_slots, queues, accesses: 0, counts }
    }

    fn count(&self, key: Key, age: usize) -> u8 {
        let (count, counted_in) = self.counts[key as usize];
        count >> (age - counted_in).min(7)
    }

    fn leave_window(&mut self, age: usize) {
        let Some(candidate) = self.queues.pop(WINDOW) else { return };
        if self.queues.len(PROBATION) + self.queues.len(PROTECTED) == self.main_slots {
            match self.queues.oldest(PROBATION) {
                Some(victim) if self.count(candidate, age) > self.count(victim, age) => {
                    self.queues.remove(victim)
                }
                _ => return,
            }
        }
        self.queues.push(PROBATION, candidate);
    }
}

impl Cache for WTinyLfu {
    fn access(&mut self, key: Key) -> bool {
        let age =
            self.accesses / (ACCESSES_PER_SLOT_AND_AGE * (self.window_slots + self.main_slots));
        self.accesses += 1;
        self.counts[key as usize] = (MAX_COUNT.min(self.count(key, age) + 1), age);
        let queue = self.queues.queue_of(key);
        self.queues
            .push(if matches!(queue, None | Some(WINDOW)) { WINDOW } else { PROTECTED }, key);
        if self.queues.len(WINDOW) > self.window_slots {
            self.leave_window(age);
        } else if self.queues.len(PROTECTED) > self.main_slots * 4 / 5 {
            self.queues.shift(PROTECTED, PROBATION);
        }
        queue.is_some()
    }
}
