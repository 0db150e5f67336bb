//! Evicts the key whose next use is furthest off. It needs the future, so it is an upper bound on
//! the others and not a policy that could be built. Like them, it admits every miss.

use std::collections::BinaryHeap;

use super::{Eviction, Key};

pub struct Belady<'a> {
    requests: &'a [Key],
    /// How many requests have come.
    now: usize,
    /// For each request, when its key comes next. Past the last, each key has a time of its own.
    next_use: Vec<usize>,
    /// The next use of each cached key. Uses that have passed stay in it, below all of those.
    due: BinaryHeap<usize>,
}

impl<'a> Belady<'a> {
    pub fn new(requests: &'a [Key], keys: usize) -> Self {
        let mut upcoming = Vec::from_iter(requests.len()..requests.len() + keys);
        let mut next_use = vec![0; requests.len()];
        for (now, key) in requests.iter().enumerate().rev() {
            next_use[now] = std::mem::replace(&mut upcoming[*key as usize], now);
        }
        Self { requests, now: 0, next_use, due: BinaryHeap::new() }
    }

    fn key_at(&self, time: usize) -> Key {
        self.requests.get(time).copied().unwrap_or_else(|| (time - self.requests.len()) as Key)
    }
}

impl Eviction for Belady<'_> {
    fn request(&mut self, key: Key, is_hit: bool) {
        self.now += 1;
        if is_hit {
            // Sheds the passed uses now and then, to keep the heap shallow.
            if self.due.len() == self.due.capacity() {
                self.due.retain(|time| *time >= self.now);
                self.due.reserve(self.due.len());
            }
            self.admit(key);
        }
    }

    fn evict(&mut self, may_go: impl Fn(Key) -> bool) -> Option<Key> {
        let (mut spared, mut leaving) = (Vec::new(), None);
        while leaving.is_none()
            && let Some(time) = self.due.pop().filter(|time| *time >= self.now)
        {
            leaving = Some(self.key_at(time)).filter(|key| may_go(*key));
            spared.extend(leaving.is_none().then_some(time));
        }
        self.due.extend(spared);
        leaving
    }

    fn admit(&mut self, _: Key) {
        self.due.push(self.next_use[self.now - 1]);
    }
}
