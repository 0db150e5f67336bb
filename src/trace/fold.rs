//! Folds ops that read the same weights into one. Every pass repeats the same few hundred.

use foldhash::HashMap;
use tensor_trace_format::{MEMORY_DISK, op};
use zerocopy::IntoBytes;

use super::Op;
use super::op::OwnedOp;

#[derive(Default)]
pub struct Folder {
    folds: HashMap<Vec<u8>, Fold>,
    key: Vec<u8>,
}

/// Ops of one pass kind that differ in nothing that says what they read, but for which experts.
pub struct Fold {
    pub first: OwnedOp,
    /// The pass of each op.
    pub passes: Vec<i32>,
    /// For MUL_MAT_ID, the pass of each choice of each expert.
    pub passes_by_expert: HashMap<i32, Vec<i32>>,
}

impl Folder {
    pub fn len(&self) -> usize {
        self.folds.len()
    }

    pub fn add(&mut self, op: &Op) {
        write_key(op, &mut self.key);
        match self.folds.get_mut(&self.key) {
            Some(fold) => fold.add(op),
            None => {
                let first = OwnedOp::from(op);
                let fold = Fold { first, passes: Vec::new(), passes_by_expert: HashMap::default() };
                self.folds.entry(self.key.clone()).or_insert(fold).add(op);
            }
        }
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Fold> {
        self.folds.drain().map(|(_, fold)| fold)
    }
}

impl Fold {
    #[inline]
    fn add(&mut self, op: &Op) {
        self.passes.push(op.pass.id);
        if op.record.header.op == op::MUL_MAT_ID {
            for expert in op.expert_ids().into_iter().flatten() {
                self.passes_by_expert.entry(expert).or_default().push(op.pass.id);
            }
        }
    }
}

#[inline]
fn write_key(op: &Op, key: &mut Vec<u8>) {
    key.clear();
    let is_complete = op.experts_complete() == Some(true);
    key.extend_from_slice(&[op.record.header.op, op.pass.kind as u8, is_complete.into()]);
    key.extend_from_slice(op.num_experts().as_bytes());
    for source in (0..).map_while(|slot| op.source(slot)) {
        key.push(source.data.memory);
        key.extend_from_slice(source.data.size.as_bytes());
        if source.data.memory == MEMORY_DISK {
            key.extend_from_slice(source.data.offset.as_bytes());
            key.extend_from_slice(source.name.bytes());
            key.push(0);
        }
    }
}
