//! `_tt_folded_ops(path)`: the ops that read weights, with those that read the same as one row.
//!
//! The C API can't push an aggregate into a scan, and handing DuckDB every op's names costs several
//! times what folding them does.

use std::sync::Arc;

use super::prefetch::Lines;
use super::{ReadTensorTrace, Scanning, TraceColumn, TraceTable};
use crate::error::Result;
use crate::formats::trace::{self, Fold, Folder, Needs, Scan};
use crate::functions::readers::reading::Columns;
use crate::host::{Call, List, Output, SqlType, TableFunction};

/// These bound a thread's memory, and how long a cancelled query goes on.
const MOST_BLOCKS: usize = 512;
const MOST_FOLDS: usize = 8192;

pub struct FoldedOps(Scanning<ReadTensorTrace>);

/// A fold has a row for all its ops, and one for each expert that they chose.
struct Row {
    run: Arc<str>,
    fold: Arc<Fold>,
    expert: Option<i32>,
}

const OWN: Columns<Row> = columns! { Row;
    /// As in `read_tensor_trace`.
    run: &str = |row| &*row.run,
    /// The one expert, or the first op's.
    expert_ids: List<[i32; 0]> = |row| List(match row.expert {
        Some(expert) => vec![expert],
        None => row.fold.first.op().expert_ids().into_iter().flatten().collect(),
    }),
    /// The pass of each op.
    pass_ids: List<[i32; 0]> = |row| List(match row.expert {
        Some(expert) => row.fold.passes_by_expert[&expert].1.iter().copied(),
        None => row.fold.passes.iter().copied(),
    }),
    /// Whether the row stands for one expert's slice, or for all else that the ops read.
    is_slice: bool = |row| row.expert.is_some(),
};

/// The first op's, which all of a fold share as far as they say what is read.
fn shared() -> impl Iterator<Item = &'static TraceColumn> {
    let is_shared = |name: &str| {
        name.starts_with("src")
            || [
                "pass_id",
                "pass_kind",
                "pass_tokens",
                "num_experts",
                "operation_type",
                "experts_complete",
            ]
            .contains(&name)
    };
    ReadTensorTrace::columns()
        .map(|(_, column)| column)
        .filter(move |column| is_shared(column.name))
}

#[derive(Default)]
pub struct Worker {
    reading: trace::Worker,
    ready: Vec<Row>,
}

impl TableFunction for FoldedOps {
    const NAME: &'static str = "_tt_folded_ops";
    const POSITIONAL: &'static [SqlType] = &[SqlType::Any];
    type Scan = (Scan, Vec<usize>);
    type Worker = Worker;

    fn columns() -> Vec<(&'static str, SqlType)> {
        let own = OWN.iter().map(|column| (column.name, column.sql_type));
        own.chain(shared().map(|column| (column.name, column.sql_type))).collect()
    }

    fn bind(call: Call) -> Result<Self> {
        Scanning::bind(call).map(Self)
    }

    fn estimated_rows(&self) -> Option<u64> {
        Some(self.0.estimated_rows.min(MOST_FOLDS as u64))
    }

    fn start(&self, projection: &[usize]) -> Result<Self::Scan> {
        Ok((self.0.scan_for(Needs::Weights)?, projection.to_vec()))
    }

    fn max_threads((scan, _): &Self::Scan) -> usize {
        scan.tasks()
    }

    fn fill(
        (scan, projection): &Self::Scan,
        worker: &mut Worker,
        outputs: &mut [Output],
    ) -> Result<()> {
        if worker.ready.is_empty() {
            worker.fold_blocks(scan)?;
        }
        let rows = worker.ready.split_off(worker.ready.len().saturating_sub(outputs[0].capacity()));
        let ops: Vec<_> = rows.iter().map(|row| row.fold.first.op()).collect();
        let shared: Vec<_> = shared().collect();
        for (column, output) in projection.iter().zip(outputs) {
            match OWN.get(*column) {
                Some(own) => (own.fill)(&rows, output),
                None => (shared[column - OWN.len()].fill)(&ops, output),
            }
        }
        Ok(())
    }
}

impl Worker {
    fn fold_blocks(&mut self, scan: &Scan) -> Result<()> {
        let Self { reading, ready } = self;
        let (mut folder, mut run) = (Folder::default(), Arc::<str>::default());
        let lines = Lines::of(&Vec::from_iter(shared()));
        for _ in 0..MOST_BLOCKS {
            let has_read = scan.next(reading, |name, ops| {
                if *run != *name {
                    unfold(&mut folder, &run, ready);
                    run = name.into();
                }
                lines.one_by_one(ops, |op| folder.add(op));
            })?;
            if !has_read || folder.fold_count() + ready.len() >= MOST_FOLDS {
                break;
            }
        }
        unfold(&mut folder, &run, ready);
        Ok(())
    }
}

fn unfold(folder: &mut Folder, run: &Arc<str>, rows: &mut Vec<Row>) {
    for fold in folder.take().into_iter().map(Arc::new) {
        let experts = fold.passes_by_expert.keys().copied().map(Some).chain([None]);
        rows.extend(experts.map(|expert| Row {
            run: Arc::clone(run),
            fold: Arc::clone(&fold),
            expert,
        }));
    }
}
