//! A value for each expert or layer. Their ids are nearly always small, and index an array.

use std::collections::BTreeMap;

const SMALL_IDS: usize = 1024;

#[derive(Clone, Default)]
pub struct ById<T> {
    small: Vec<T>,
    others: BTreeMap<i32, T>,
}

impl<T: Default> ById<T> {
    #[inline]
    pub fn entry(&mut self, id: i32) -> &mut T {
        match (id as usize) < self.small.len() {
            true => &mut self.small[id as usize],
            false => self.new_entry(id),
        }
    }

    #[cold]
    fn new_entry(&mut self, id: i32) -> &mut T {
        if id as usize >= SMALL_IDS {
            return self.others.entry(id).or_default();
        }
        self.small.resize_with(id as usize + 1, T::default);
        &mut self.small[id as usize]
    }

    #[inline]
    pub fn get(&self, id: i32) -> Option<&T> {
        self.small.get(id as usize).or_else(|| self.others.get(&id))
    }

    /// In order, but for negative ids. Some that were never asked for come with the default.
    pub fn iter(&self) -> impl Iterator<Item = (i32, &T)> {
        (0..).zip(&self.small).chain(self.others.iter().map(|(id, value)| (*id, value)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.small.iter_mut().chain(self.others.values_mut())
    }
}

/// The id of a layer, or of what lies outside them all.
pub fn layer_id(layer: Option<i16>) -> i32 {
    layer.map_or(i32::MAX, i32::from)
}
