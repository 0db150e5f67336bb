//! Folds ops that read the same weights into one. Every pass repeats the same few hundred.

use std::hash::BuildHasher;

use foldhash::HashMap;
use tensor_trace_format::{MEMORY_DISK, NAME_BYTES, Source, op};

use crate::formats::trace::passes::{Op, OwnedOp};

#[derive(Default)]
pub struct Folder {
    folds: Vec<Fold>,
    /// A collision only makes a second fold of the same ops, which changes no total.
    by_hash: HashMap<u64, usize>,
    last: usize,
}

/// Ops of one pass kind that differ in nothing that says what they read, but for which experts.
pub struct Fold {
    pub first: OwnedOp,
    /// The pass of each op.
    pub passes: Vec<i32>,
    /// For MUL_MAT_ID, the last op that chose each expert, and the passes of all that did.
    pub passes_by_expert: HashMap<i32, (Option<u64>, Vec<i32>)>,
    key: Key,
    names: Vec<(usize, Box<[u8]>)>,
    /// The fold that followed this one last time, and nearly always does again.
    next: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    op: u8,
    pass_kind: u8,
    is_batch: bool,
    experts: (i16, Option<bool>),
    /// Each source's size and, on disk, its offset.
    sources: [Option<(u32, Option<u64>)>; 4],
}

impl Key {
    #[inline]
    fn of(op: &Op) -> Self {
        let source = |Source { data, .. }: &Source<NAME_BYTES>| {
            (data.size.get(), (data.memory == MEMORY_DISK).then(|| data.offset.get()))
        };
        Self {
            op: op.record.header.op,
            pass_kind: op.pass.kind as u8,
            is_batch: op.pass.tokens > Some(1),
            experts: (op.num_experts(), op.experts_complete()),
            sources: std::array::from_fn(|slot| op.source(slot).map(source)),
        }
    }
}

impl Folder {
    pub fn fold_count(&self) -> usize {
        self.folds.len()
    }

    #[inline]
    pub fn add(&mut self, op: &Op) {
        let key = Key::of(op);
        let expected = self.folds.get(self.last).map(|last| last.next);
        self.last = match expected.filter(|at| self.folds[*at].takes(&key, op)) {
            Some(at) => at,
            None => self.find(key, op),
        };
        self.folds[self.last].add(op);
    }

    fn find(&mut self, key: Key, op: &Op) -> usize {
        let hash = self.by_hash.hasher().hash_one((&key, weight_names(op)));
        let known = self.by_hash.get(&hash).copied().filter(|at| self.folds[*at].takes(&key, op));
        let at = known.unwrap_or_else(|| {
            self.by_hash.insert(hash, self.folds.len());
            self.folds.push(Fold::new(key, op));
            self.folds.len() - 1
        });
        self.folds[self.last].next = at;
        at
    }

    pub fn take(&mut self) -> Vec<Fold> {
        std::mem::take(self).folds
    }
}

impl Fold {
    fn new(key: Key, op: &Op) -> Self {
        let (passes, passes_by_expert) = Default::default();
        Self { first: op.into(), passes, passes_by_expert, key, names: weight_names(op), next: 0 }
    }

    #[inline]
    fn takes(&self, key: &Key, op: &Op) -> bool {
        let is_named =
            |(slot, name): &(usize, Box<[u8]>)| op.record.sources[*slot].name.0.starts_with(name);
        self.key == *key && self.names.iter().all(is_named)
    }

    #[inline]
    fn add(&mut self, op: &Op) {
        self.passes.push(op.pass.id);
        if op.record.header.op == op::MUL_MAT_ID {
            for expert in op.expert_ids().into_iter().flatten() {
                let (last_entry, passes) = self.passes_by_expert.entry(expert).or_default();
                // An id that an op repeats is read once.
                if last_entry.replace(op.entry_id) != Some(op.entry_id) {
                    passes.push(op.pass.id);
                }
            }
        }
    }
}

/// The slot and name of each source on disk. A name keeps its NUL, so that no longer one matches.
fn weight_names(op: &Op) -> Vec<(usize, Box<[u8]>)> {
    let sources = (0..).map_while(|slot| Some((slot, op.source(slot)?)));
    let weights = sources.filter(|(_, source)| source.data.memory == MEMORY_DISK);
    let ended = |Source { name, .. }: &Source<NAME_BYTES>| {
        name.0[..NAME_BYTES.min(name.bytes().len() + 1)].into()
    };
    weights.map(|(slot, source)| (slot, ended(source))).collect()
}
