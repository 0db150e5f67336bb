//! W-TinyLFU: new keys pass through a small LRU window, and enter the main cache only if they are
//! used more often than the key that they would push out. Counts are exact, not a sketch.

use super::queues::any;
use super::{Eviction, Key, Queues};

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
    age: usize,
    /// Each key's count, and the age that it is of. Counts halve with each age, when next read.
    counts: Vec<(u8, usize)>,
}

impl WTinyLfu {
    pub fn new(slots: usize, keys: usize) -> Self {
        let window_slots = (slots / 100).max(1);
        let (queues, counts) = (Queues::new(keys), vec![(0, 0); keys]);
        Self { window_slots, main_slots: slots - window_slots, queues, accesses: 0, age: 0, counts }
    }

    fn count(&self, key: Key) -> u8 {
        let (count, counted_in) = self.counts[key as usize];
        count >> (self.age - counted_in).min(7)
    }
}

impl Eviction for WTinyLfu {
    fn request(&mut self, key: Key, _: bool) {
        self.age =
            self.accesses / (ACCESSES_PER_SLOT_AND_AGE * (self.window_slots + self.main_slots));
        self.accesses += 1;
        self.counts[key as usize] = (MAX_COUNT.min(self.count(key) + 1), self.age);
        if let Some(queue) = self.queues.queue_of(key) {
            self.queues.push(if queue == WINDOW { WINDOW } else { PROTECTED }, key);
        }
        if self.queues.len(PROTECTED) > self.main_slots * 4 / 5 {
            self.queues.shift(PROTECTED, PROBATION, any);
        }
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        let [candidate, victim] =
            [WINDOW, PROBATION].map(|queue| self.queues.oldest(queue, &may_go));
        let leaving = match candidate.zip(victim) {
            Some((candidate, victim)) if self.count(candidate) > self.count(victim) => {
                self.queues.push(PROBATION, candidate);
                victim
            }
            _ => candidate.or(victim).or_else(|| self.queues.oldest(PROTECTED, &may_go))?,
        };
        self.queues.remove(leaving);
        Some(leaving)
    }

    fn admit(&mut self, key: Key) {
        self.queues.push(WINDOW, key);
        if self.queues.len(WINDOW) > self.window_slots {
            self.queues.shift(WINDOW, PROBATION, any);
        }
    }
}
