//! Linux's page cache under a mapped file, as an LRU whose misses also read their neighbours.

use super::Store;
use crate::simulation::eviction::{Key, Queues};
use crate::simulation::workload::Item;

/// A fault reads half a window on each side of itself. Going on through the slice sets off further
/// windows ahead of the reader, and this many are in flight when it stops. That number is fitted.
const WINDOWS_BEHIND: f64 = 0.5;
const WINDOWS_AHEAD: f64 = 3.0;

const HEAD: usize = 0;
const TAIL: usize = 1;

pub struct PageCache<'a> {
    items: &'a [Item],
    /// The keys in the order of the file, and each key's place in that.
    in_file: Vec<Key>,
    places: Vec<usize>,
    /// How much is cached at each end of a slice.
    ends: Vec<[u64; 2]>,
    by_age: Queues,
    used: u64,
    capacity: u64,
    read_ahead: f64,
}

impl<'a> PageCache<'a> {
    pub fn new(items: &'a [Item], capacity: u64, read_ahead: u64) -> Self {
        let mut in_file = Vec::from_iter(0..items.len() as Key);
        in_file.sort_by_key(|key| items[*key as usize].place);
        let mut places = vec![0; items.len()];
        in_file.iter().enumerate().for_each(|(place, key)| places[*key as usize] = place);
        let (ends, by_age) = (vec![[0; 2]; items.len()], Queues::new(items.len()));
        Self {
            items,
            in_file,
            places,
            ends,
            by_age,
            used: 0,
            capacity,
            read_ahead: read_ahead as f64,
        }
    }

    fn cached(&self, key: Key) -> u64 {
        let [head, tail] = self.ends[key as usize];
        head.saturating_add(tail).min(self.items[key as usize].bytes)
    }

    /// Caches at least `bytes` at one end of a slice, and gives what had to be read for that.
    fn read(&mut self, key: Key, end: usize, bytes: u64) -> u64 {
        let before = self.cached(key);
        self.ends[key as usize][end] = self.ends[key as usize][end].max(bytes);
        let read = self.cached(key) - before;
        if before == 0 && read > 0 {
            self.by_age.push(0, key);
        }
        self.used = self.used.saturating_add(read);
        read
    }

    /// Reads into the slices after this one, or before it. Whatever lies between slices is resident.
    fn read_around(&mut self, key: Key, end: usize, windows: f64) -> u64 {
        let (own, reach) = (self.items[key as usize], (windows * self.read_ahead) as u64);
        let (mut place, mut read) = (self.places[key as usize], 0);
        loop {
            place = if end == HEAD { place + 1 } else { place.wrapping_sub(1) };
            let Some(&next) = self.in_file.get(place) else { return read };
            let other = self.items[next as usize];
            let between = other.place.1.abs_diff(own.place.1).saturating_sub(if end == HEAD {
                own.bytes
            } else {
                other.bytes
            });
            if other.place.0 != own.place.0 || between >= reach {
                return read;
            }
            read += self.read(next, end, reach - between);
        }
    }
}

impl Store for PageCache<'_> {
    fn holds(&self, key: Key) -> bool {
        self.cached(key) == self.items[key as usize].bytes
    }

    /// The kernel knows nothing of which experts a layer is using.
    fn request(&mut self, key: Key, _: impl Fn(Key) -> bool) -> u64 {
        let mut read = self.read(key, HEAD, u64::MAX);
        if read > 0 {
            read += self.read_around(key, TAIL, WINDOWS_BEHIND)
                + self.read_around(key, HEAD, WINDOWS_AHEAD);
        }
        self.by_age.push(0, key);
        while self.used > self.capacity
            && let Some(oldest) = self.by_age.pop(0, |_| true)
        {
            self.used = self.used.saturating_sub(self.cached(oldest));
            self.ends[oldest as usize] = [0; 2];
        }
        read
    }
}
