//! Evicts any key, by a fixed sequence of draws.

use super::{Eviction, Key};

#[derive(Default)]
pub struct Random {
    keys: Vec<Key>,
    draws: u64,
}

/// SplitMix64's mix. A library's generator may change, and with it our results.
pub fn scrambled(number: u64) -> u64 {
    let mixed = number.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    mixed ^ mixed >> 31
}

impl Eviction for Random {
    fn request(&mut self, _: Key, _: bool) {}

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        self.draws += 1;
        let drawn = (scrambled(self.draws) as usize).checked_rem(self.keys.len())?;
        let at = (drawn..self.keys.len()).chain(0..drawn).find(|at| may_go(self.keys[*at]))?;
        Some(self.keys.swap_remove(at))
    }

    fn admit(&mut self, key: Key) {
        self.keys.push(key);
    }
}
