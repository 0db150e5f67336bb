//! Holds the keys that were hottest in training, and never any other.

use std::cmp::Reverse;

use super::{Capacity, Store};
use crate::simulation::eviction::Key;
use crate::simulation::workload::Item;

pub struct Fixed<'a> {
    items: &'a [Item],
    is_held: Vec<bool>,
}

impl<'a> Fixed<'a> {
    pub fn new(items: &'a [Item], capacity: Capacity) -> Self {
        let mut by_heat = Vec::from_iter(0..items.len());
        by_heat.sort_by_key(|key| Reverse(items[*key].votes));
        let (mut is_held, mut free) = (vec![false; items.len()], capacity.amount());
        for key in by_heat {
            if let Some(rest) = free.checked_sub(capacity.taken_by(&items[key])) {
                (is_held[key], free) = (true, rest);
            }
        }
        Self { items, is_held }
    }
}

impl Store for Fixed<'_> {
    fn holds(&self, key: Key) -> bool {
        self.is_held[key as usize]
    }

    fn request(&mut self, key: Key, _: impl Fn(Key) -> bool) -> u64 {
        if self.holds(key) { 0 } else { self.items[key as usize].bytes }
    }
}
