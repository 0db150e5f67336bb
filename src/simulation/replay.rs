//! Plays a workload through one cache, and counts what happens.

use super::device::Device;
use super::eviction::{Arc, Belady, Eviction, Fifo, Key, Lfu, LfuAging, Lru, Random, WTinyLfu};
use super::policy::Policy;
use super::store::{Bounded, Capacity, Fixed, PageCache, Store};
use super::workload::Workload;

#[derive(Clone, Copy)]
pub struct Setup {
    pub policy: Policy,
    pub capacity: Capacity,
    /// Whether a miss spares the keys that its own layer asks for in the same pass.
    pub holds: bool,
    pub device: Device,
}

/// Of the scored requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub accesses: u64,
    pub hits: u64,
    /// Misses of keys that nothing had asked for before.
    pub first_uses: u64,
    /// What the misses read, prefetched or not, and the first uses' part of that.
    pub missed_bytes: f64,
    pub first_use_bytes: f64,
    /// Misses that a prefetch served, and prefetches that nothing used.
    pub prefetch_hits: u64,
    pub wasted: u64,
    pub wasted_bytes: f64,
    /// As the bytes that the disk would read in that time.
    pub wait_saved: f64,
}

impl Setup {
    /// Adds to `tally`, which may hold the counts of other layers' caches.
    pub fn replay(&self, workload: &Workload, tally: &mut Tally) {
        let (items, keys) = (&workload.items[..], workload.items.len());
        let (slots, bytes) = match self.capacity {
            Capacity::Slots(slots) => (slots, slots),
            Capacity::Bytes(bytes) => (workload.slots_in(bytes), bytes),
        };
        // Further slots would stay empty.
        let slots = (slots as usize).min(keys).max(1);
        match self.policy {
            Policy::Lru => self.evicting(Lru::new(keys), workload, tally),
            Policy::Fifo => self.evicting(Fifo::new(keys), workload, tally),
            Policy::Lfu => self.evicting(Lfu::new(keys), workload, tally),
            Policy::LfuAging { period } => {
                self.evicting(LfuAging::new(slots, keys, period), workload, tally)
            }
            Policy::Arc => self.evicting(Arc::new(slots, keys), workload, tally),
            Policy::WTinyLfu => self.evicting(WTinyLfu::new(slots, keys), workload, tally),
            Policy::Belady => self.evicting(Belady::new(&workload.requests, keys), workload, tally),
            Policy::Random => self.evicting(Random::default(), workload, tally),
            Policy::Static => self.through(Fixed::new(items, self.capacity), workload, tally),
            Policy::PageCache { read_ahead } => {
                self.through(PageCache::new(items, bytes, read_ahead), workload, tally)
            }
        }
    }

    fn evicting(&self, eviction: impl Eviction, workload: &Workload, tally: &mut Tally) {
        self.through(Bounded::new(&workload.items, self.capacity, eviction), workload, tally);
    }

    /// A prefetch waits beside the cache, and enters it only when it is asked for. So it changes the
    /// time, and never the hits.
    fn through(&self, mut store: impl Store, workload: &Workload, total: &mut Tally) {
        let bytes = |key: Key| workload.items[key as usize].bytes as f64;
        let mut tally = *total;
        // A static cache would miss a key just the same on any later use.
        let mut is_new = vec![self.policy != Policy::Static; workload.items.len()];
        let (mut held_in, mut fetched_for) = (vec![0; is_new.len()], vec![0; is_new.len()]);
        for (number, burst) in (1_u32..).zip(&workload.bursts) {
            let (requests, before) = (&workload.requests[burst.requests.clone()], tally);
            for key in requests.iter().filter(|_| self.holds) {
                held_in[*key as usize] = number;
            }
            let (mut fetched_bytes, mut useful_bytes) = (0.0, 0.0);
            for &key in burst.guesses.iter().filter(|key| !store.holds(**key)) {
                fetched_for[key as usize] = number;
                fetched_bytes += bytes(key);
                tally.wasted += 1;
            }
            for &key in requests {
                let read =
                    store.request(key, |other| !self.holds || held_in[other as usize] != number);
                let was_new = std::mem::take(&mut is_new[key as usize]);
                if read == 0 {
                    tally.hits += 1;
                    continue;
                }
                tally.missed_bytes += read as f64;
                if was_new {
                    tally.first_uses += 1;
                    tally.first_use_bytes += read as f64;
                }
                if fetched_bytes > 0.0 && fetched_for[key as usize] == number {
                    (tally.prefetch_hits, tally.wasted) =
                        (tally.prefetch_hits + 1, tally.wasted - 1);
                    useful_bytes += bytes(key);
                }
            }
            tally.accesses += requests.len() as u64 + burst.pinned;
            tally.hits += burst.pinned;
            tally.wasted_bytes += fetched_bytes - useful_bytes;
            tally.wait_saved += self.device.wait_saved(fetched_bytes, useful_bytes);
            if !burst.is_scored {
                tally = before;
            }
        }
        *total = tally;
    }
}

/// Of an empty cache of so many slots.
pub fn hits(workload: &Workload, policy: Policy, slots: u64) -> u64 {
    let mut tally = Tally::default();
    Setup { policy, capacity: Capacity::Slots(slots), holds: false, device: Device::default() }
        .replay(workload, &mut tally);
    tally.hits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simulation::workload::Burst;

    fn keys() -> impl Strategy<Value = Vec<i64>> {
        prop::collection::vec(prop_oneof![0..6i64, 0..40i64], 0..600)
    }

    fn hits(keys: &[i64], policy: Policy, slots: u64) -> u64 {
        super::hits(&Workload::from_iter(keys.iter().copied()), policy, slots)
    }

    fn policies() -> impl Iterator<Item = Policy> {
        Policy::usual_names().chain(["random", "page_cache:0"]).map(|name| name.parse().unwrap())
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_policy_beats_belady(keys in keys(), slots in 0..30u64) {
            for policy in policies() {
                prop_assert!(hits(&keys, policy, slots) <= hits(&keys, Policy::Belady, slots), "{:?}", policy);
            }
        }

        #[test]
        fn lru_never_loses_hits_with_more_slots(keys in keys(), slots in 0..30u64) {
            prop_assert!(hits(&keys, Policy::Lru, slots) <= hits(&keys, Policy::Lru, slots + 1));
        }

        #[test]
        fn a_cache_that_holds_everything_misses_only_first_uses(keys in keys(), spare in 0..3u64) {
            let distinct = std::collections::HashSet::<_>::from_iter(&keys).len() as u64;
            for policy in policies() {
                prop_assert_eq!(hits(&keys, policy, distinct + spare), keys.len() as u64 - distinct, "{:?}", policy);
            }
        }

        /// Each burst comes twice, so with room for any one of them the second must hit throughout.
        #[test]
        fn what_is_held_stays_whatever_the_sizes(bursts in prop::collection::vec(prop::collection::btree_set(0..20i64, 1..5), 1..40), spare in 0..12u64) {
            let twice = || bursts.iter().flat_map(|burst| [burst, burst]);
            let mut workload = Workload::from_iter(twice().flatten().copied());
            (0..).zip(&mut workload.items).for_each(|(key, item)| item.bytes = 1 + key % 3);
            let mut start = 0;
            workload.bursts = twice().enumerate().map(|(at, burst)| {
                start += burst.len();
                Burst { is_scored: at % 2 == 1, requests: start - burst.len()..start, ..Burst::default() }
            }).collect();
            for policy in policies().filter(|policy| !matches!(policy, Policy::PageCache { .. })) {
                let mut tally = Tally::default();
                Setup { policy, capacity: Capacity::Bytes(12 + spare), holds: true, device: Device::default() }.replay(&workload, &mut tally);
                prop_assert_eq!((tally.hits, tally.accesses), (start as u64 / 2, start as u64 / 2), "{:?}", policy);
            }
        }
    }
}
