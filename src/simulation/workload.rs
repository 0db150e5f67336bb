//! The requests that one cache gets: numbered keys that have sizes, in steps.

use std::ops::Range;

use foldhash::HashMap;

use super::eviction::{Key, scrambled};
use super::history::{Slice, Turn};
use super::pinning::Span;

/// What a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Slice,
    Expert,
}

impl Unit {
    fn of(self, slice: Slice) -> Slice {
        if self == Self::Expert { Slice { stack: 0, ..slice } } else { slice }
    }
}

/// A slice, and where the map has it. Without a map, each takes one byte.
#[derive(Clone, Copy)]
pub struct Placed {
    pub slice: Slice,
    pub span: Span,
    pub is_pinned: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Item {
    /// Without what is pinned.
    pub bytes: u64,
    /// The shard and offset of its first slice.
    pub place: (i64, i64),
    /// How often the steps that aren't scored chose it.
    pub votes: u64,
}

/// A layer's requests in one pass.
#[derive(Default)]
pub struct Burst {
    pub is_scored: bool,
    pub requests: Range<usize>,
    pub guesses: Vec<Key>,
    /// The requests that pinned memory serves, which no cache sees.
    pub pinned: u64,
}

#[derive(Default)]
pub struct Workload {
    pub items: Vec<Item>,
    pub requests: Vec<Key>,
    pub bursts: Vec<Burst>,
    /// The most keys that one pass asks for.
    pub most_in_a_pass: usize,
}

/// One burst of keys of one size.
impl FromIterator<i64> for Workload {
    fn from_iter<I: IntoIterator<Item = i64>>(keys: I) -> Self {
        let mut numbers = HashMap::default();
        let number = |key| {
            let next = numbers.len() as Key;
            *numbers.entry(key).or_insert(next)
        };
        let requests: Vec<_> = keys.into_iter().map(number).collect();
        Self {
            items: vec![Item { bytes: 1, ..Item::default() }; numbers.len()],
            bursts: vec![Burst {
                is_scored: true,
                requests: 0..requests.len(),
                ..Burst::default()
            }],
            requests,
            most_in_a_pass: numbers.len(),
        }
    }
}

impl Workload {
    /// `slices` are sorted, and include those of the turns. A cache that `starts_warm` has been asked
    /// for every key once, in no order, as after running for long on something else.
    pub fn of(slices: &[Placed], turns: &[&Turn], unit: Unit, starts_warm: bool) -> Self {
        let (mut workload, mut names) = (Self::default(), Vec::new());
        for parts in slices.chunk_by(|a, b| unit.of(a.slice) == unit.of(b.slice)) {
            let free = parts.iter().filter(|part| !part.is_pinned);
            let bytes = free.fold(0, |bytes: u64, part| bytes.saturating_add(part.span.len()));
            if bytes > 0 {
                names.push(unit.of(parts[0].slice));
                workload.items.push(Item {
                    bytes,
                    place: (parts[0].span.shard, parts[0].span.offset_start),
                    votes: 0,
                });
            }
        }
        if starts_warm {
            workload.requests.extend(0..names.len() as Key);
            workload.requests.sort_by_key(|key| scrambled((*key).into()));
            workload.bursts.push(Burst { requests: 0..names.len(), ..Burst::default() });
        }
        workload.add(&names, turns, unit);
        workload
    }

    fn add(&mut self, names: &[Slice], turns: &[&Turn], unit: Unit) {
        let keys: HashMap<_, _> = names.iter().copied().zip(0..).collect();
        let (mut asked_in, mut pinned) = (vec![usize::MAX; names.len()], Vec::new());
        let mut pass = (None, 0);
        for (number, Turn { step, is_scored, guess }) in turns.iter().enumerate() {
            let first = self.requests.len();
            pinned.clear();
            for name in step.slices.iter().map(|slice| unit.of(*slice)) {
                let Some(&key): Option<&Key> = keys.get(&name) else {
                    pinned.push(name);
                    continue;
                };
                self.items[key as usize].votes += u64::from(!is_scored);
                // A batch reads an expert once.
                if std::mem::replace(&mut asked_in[key as usize], number) != number {
                    self.requests.push(key);
                }
            }
            pinned.sort_unstable();
            pinned.dedup();
            let keys_of = |&expert: &i32| {
                let wanted = Slice { layer: step.layer, is_extra: false, expert, stack: 0 };
                let end = |last: Slice| names.partition_point(|name| *name < last) as Key;
                end(wanted)..end(Slice { stack: i64::MAX, ..wanted })
            };
            let (requests, guesses) =
                (first..self.requests.len(), guess.iter().flat_map(keys_of).collect());
            self.bursts.push(Burst {
                is_scored: *is_scored,
                requests,
                guesses,
                pinned: pinned.len() as u64,
            });
            if pass.0 != Some(step.pass_id) {
                pass = (Some(step.pass_id), first);
            }
            self.most_in_a_pass =
                self.most_in_a_pass.max(if *is_scored { self.requests.len() - pass.1 } else { 0 });
        }
    }

    pub fn bytes(&self) -> f64 {
        self.items.iter().map(|item| item.bytes as f64).sum()
    }

    /// How many keys of the mean size fit.
    pub fn slots_in(&self, bytes: u64) -> u64 {
        if self.items.is_empty() {
            0
        } else {
            (bytes as f64 / (self.bytes() / self.items.len() as f64)) as u64
        }
    }
}
