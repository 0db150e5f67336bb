//! Replays keys through cache policies. Every cache starts empty and counts slots, not bytes.

mod arc;
mod belady;
mod fifo;
mod lfu;
mod lfu_aging;
mod lru;
mod queues;
mod wtinylfu;

use std::str::FromStr;

use foldhash::HashMap;

use crate::error::{Error, Result, excerpt};

/// Keys are numbered from 0 without gaps, so that policies can keep their state in arrays.
type Key = u32;

trait Cache {
    /// Whether it was a hit. It is called for each key of the log, in order.
    fn access(&mut self, key: Key) -> bool;
}

/// Accesses, in order.
pub struct Log {
    keys: Vec<Key>,
    distinct: usize,
}

impl FromIterator<i64> for Log {
    fn from_iter<I: IntoIterator<Item = i64>>(keys: I) -> Self {
        let mut numbers = HashMap::default();
        let number = |key| {
            let next = numbers.len() as Key;
            *numbers.entry(key).or_insert(next)
        };
        Self { keys: keys.into_iter().map(number).collect(), distinct: numbers.len() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    Lru,
    Fifo,
    Lfu,
    /// Counts halve every `period` × slots accesses.
    LfuAging {
        period: f64,
    },
    Arc,
    WTinyLfu,
    Belady,
}

const POLICIES: [(&str, Policy); 7] = [
    ("lru", Policy::Lru),
    ("fifo", Policy::Fifo),
    ("lfu", Policy::Lfu),
    ("lfu_aging", Policy::LfuAging { period: 10.0 }),
    ("arc", Policy::Arc),
    ("wtinylfu", Policy::WTinyLfu),
    ("belady", Policy::Belady),
];

impl Policy {
    pub fn names() -> impl Iterator<Item = &'static str> {
        POLICIES.iter().map(|(name, _)| *name)
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, parameter) =
            text.split_once(':').map_or((text, None), |(n, p)| (n, Some(p.trim().parse())));
        let known = POLICIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        match (known, parameter) {
            (Some((_, policy)), None) => Ok(*policy),
            (Some((_, Self::LfuAging { .. })), Some(Ok(period @ 0.01..=1e12))) => {
                Ok(Self::LfuAging { period })
            }
            _ => Err(Error::new(format!(
                "unknown cache policy {}; use one of {}, or lfu_aging:m with m of at least 0.01",
                excerpt(text),
                POLICIES.map(|(name, _)| name).join(", ")
            ))),
        }
    }
}

impl Log {
    /// Counts the hits, and tells `on_miss` the position of each miss.
    pub fn replay(&self, policy: Policy, slots: usize, on_miss: impl FnMut(usize)) -> u64 {
        let keys = self.distinct;
        if slots == 0 {
            (0..self.keys.len()).for_each(on_miss);
            return 0;
        }
        // Further slots would stay empty.
        let slots = slots.min(keys.max(1));
        match policy {
            Policy::Lru => self.through(lru::Lru::new(slots, keys), on_miss),
            Policy::Fifo => self.through(fifo::Fifo::new(slots, keys), on_miss),
            Policy::Lfu => self.through(lfu::Lfu::new(slots, keys), on_miss),
            Policy::LfuAging { period } => {
                self.through(lfu_aging::LfuAging::new(slots, keys, period), on_miss)
            }
            Policy::Arc => self.through(arc::Arc::new(slots, keys), on_miss),
            Policy::WTinyLfu => self.through(wtinylfu::WTinyLfu::new(slots, keys), on_miss),
            Policy::Belady => self.through(belady::Belady::new(slots, self), on_miss),
        }
    }

    fn through(&self, mut cache: impl Cache, mut on_miss: impl FnMut(usize)) -> u64 {
        let mut hits = 0;
        for (position, key) in self.keys.iter().enumerate() {
            if cache.access(*key) { hits += 1 } else { on_miss(position) }
        }
        hits
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn keys() -> impl Strategy<Value = Vec<i64>> {
        prop::collection::vec(prop_oneof![0..6i64, 0..40i64], 0..600)
    }

    fn hits(keys: &[i64], policy: Policy, slots: usize) -> u64 {
        Log::from_iter(keys.iter().copied()).replay(policy, slots, drop)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_policy_beats_belady(keys in keys(), slots in 0..30usize) {
            for (name, policy) in POLICIES {
                prop_assert!(hits(&keys, policy, slots) <= hits(&keys, Policy::Belady, slots), "{}", name);
            }
        }

        #[test]
        fn lru_never_loses_hits_with_more_slots(keys in keys(), slots in 0..30usize) {
            prop_assert!(hits(&keys, Policy::Lru, slots) <= hits(&keys, Policy::Lru, slots + 1));
        }

        #[test]
        fn a_cache_that_holds_everything_misses_only_first_uses(keys in keys(), spare in 0..3usize) {
            let distinct = std::collections::HashSet::<_>::from_iter(&keys).len();
            for (name, policy) in POLICIES {
                prop_assert_eq!(hits(&keys, policy, distinct + spare), (keys.len() - distinct) as u64, "{}", name);
            }
        }
    }
}
