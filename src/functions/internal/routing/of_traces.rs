//! `_tt_scan_routing(path, passes := NULL)`: the fast way from trace files to routing.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::formats::trace::{self, Needs, PassKind, Scan};
use crate::functions::arguments;
use crate::functions::readers::reading::{Rows, chained};
use crate::functions::readers::{ReadTensorTrace, Scanning};
use crate::functions::routing_rows::{FIELDS, Row};
use crate::host::{Call, Output, SqlType, TableFunction};
use crate::model::routing::Counted;
use crate::model::routing::of_ops::{self, Pass};

pub struct ScanRouting {
    traces: Scanning<ReadTensorTrace>,
    kinds: Option<Vec<PassKind>>,
}

/// A run can be counted only once it is whole. So all threads gather its passes, and the last one
/// to finish gives the rows.
pub struct Execution {
    scan: Scan,
    kinds: Option<Vec<PassKind>>,
    projection: Vec<usize>,
    gathered: Mutex<Gathered>,
}

#[derive(Default)]
struct Gathered {
    busy_threads: usize,
    runs: BTreeMap<String, Vec<Pass>>,
}

impl TableFunction for ScanRouting {
    const NAME: &'static str = "_tt_scan_routing";
    const POSITIONAL: &'static [SqlType] = &[SqlType::Any];
    const NAMED: &'static [(&'static str, SqlType)] = super::PARAMETERS;
    type Scan = Execution;
    type Worker = Option<Rows<Row>>;

    fn columns() -> Vec<(&'static str, SqlType)> {
        FIELDS.columns.iter().map(|column| (column.name, column.sql_type)).collect()
    }

    fn bind(call: Call) -> Result<Self> {
        Ok(Self {
            kinds: arguments::pass_kinds(call.named("passes"))?,
            traces: Scanning::bind(call)?,
        })
    }

    fn estimated_rows(&self) -> Option<u64> {
        const OPS_PER_LAYER: u64 = 35;
        self.traces.estimated_rows().map(|ops| ops / OPS_PER_LAYER)
    }

    fn start(&self, projection: &[usize]) -> Result<Execution> {
        let scan = self.traces.scan_for(Needs::Experts)?;
        Ok(Execution {
            scan,
            kinds: self.kinds.clone(),
            projection: projection.to_vec(),
            gathered: Mutex::default(),
        })
    }

    fn max_threads(execution: &Execution) -> usize {
        execution.scan.tasks()
    }

    fn fill(
        execution: &Execution,
        worker: &mut Self::Worker,
        outputs: &mut [Output],
    ) -> Result<()> {
        let rows = match worker {
            Some(rows) => rows,
            None => worker.insert(execution.gather()?),
        };
        let rows = rows.take(outputs[0].capacity()).collect::<Result<Vec<_>>>()?;
        for (column, output) in execution.projection.iter().zip(outputs) {
            (FIELDS.columns[*column].fill)(&rows, output);
        }
        Ok(())
    }
}

impl Execution {
    fn gathered(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn gather(&self) -> Result<Rows<Row>> {
        self.gathered().busy_threads += 1;
        let (mut worker, mut pieces, mut name) =
            (trace::Worker::default(), Vec::new(), String::new());
        while self.scan.next(&mut worker, |run, ops| {
            run.clone_into(&mut name);
            ops.iter().for_each(|op| of_ops::gather(&mut pieces, op));
        })? {
            self.gathered().runs.entry(name.clone()).or_default().append(&mut pieces);
        }
        let mut gathered = self.gathered();
        gathered.busy_threads -= 1;
        let runs = if gathered.busy_threads == 0 {
            std::mem::take(&mut gathered.runs)
        } else {
            BTreeMap::new()
        };
        let kinds = self.kinds.clone();
        Ok(chained(runs.into_iter().map(move |(run, pieces)| {
            Ok(Row::all_of(Counted::of(of_ops::routing(&run, pieces)?, kinds.as_deref())).map(Ok))
        })))
    }
}
