//! Holds the keys that were hottest in training, and never any other.

use std::cmp::Reverse;

use super::{Capacity, Store};
use crate::simulation::eviction::Key;
use crate::simulation::workload::Cache;

pub struct Fixed<'a> {
    sizes: &'a [u64],
    is_held: Vec<bool>,
}

impl<'a> Fixed<'a> {
    pub fn new(Cache { sizes, votes, .. }: &'a Cache, capacity: Capacity) -> Self {
        let mut by_heat = Vec::from_iter(0..sizes.len());
        by_heat.sort_by_key(|key| Reverse(votes[*key]));
        let (mut is_held, mut free) = (vec![false; sizes.len()], capacity.amount());
        for key in by_heat {
            if let Some(rest) = free.checked_sub(capacity.taken_by(sizes[key])) {
                (is_held[key], free) = (true, rest);
            }
        }
        Self { sizes, is_held }
    }
}

impl Store for Fixed<'_> {
    fn holds(&self, key: Key) -> bool {
        self.is_held[key as usize]
    }

    fn request(&mut self, key: Key, _: impl Fn(Key) -> bool) -> u64 {
        if self.holds(key) { 0 } else { self.sizes[key as usize] }
    }
}
