//! The fast way from files to a view of their routing.
//!
//! Where a while has gone by without a row, it gives one of NULLs, which the macros drop. That lets
//! DuckDB look for an interrupt.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::vec;

use super::Listed;
use crate::error::Result;
use crate::files::Files;
use crate::formats::recording;
use crate::formats::trace::{self, Needs, Scan};
use crate::functions::arguments;
use crate::functions::readers::read_routing::ReadRouting;
use crate::functions::readers::reading::Reader;
use crate::functions::readers::{ReadTensorTrace, Scanning};
use crate::host::{Call, Output, SqlType, TableFunction};
use crate::model::routing::{Run, Selection, of_files, of_ops};
use crate::model::views::{View, Viewing};
use crate::task::{SPELL, Task};

pub struct ScanView<V> {
    files: Files,
    paths: Vec<String>,
    /// `None` for recordings and arrays.
    traces: Option<Scanning<ReadTensorTrace>>,
    selection: Selection,
    threads: usize,
    view: PhantomData<fn() -> V>,
}

pub struct Execution {
    files: Files,
    traces: Option<Scan>,
    selection: Selection,
    projection: Vec<usize>,
    has_spare_threads: bool,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    /// A trace can be counted only once it is whole. So all threads gather its passes, and the last one
    /// to finish makes runs of them.
    gatherers: usize,
    passes: BTreeMap<String, Vec<of_ops::Pass>>,
    /// Each thread takes the next.
    runs: Vec<Task<Run>>,
}

pub struct Worker<V: View> {
    stage: Stage<V>,
    rows: vec::IntoIter<V::Row>,
}

enum Stage<V> {
    Starting,
    Gathering(Box<trace::Worker>),
    Choosing,
    Opening(Task<Run>),
    Viewing(Viewing<V>),
    Done,
}

impl<V: View> Default for Worker<V> {
    fn default() -> Self {
        Self { stage: Stage::Starting, rows: vec::IntoIter::default() }
    }
}

impl<V: Listed> TableFunction for ScanView<V> {
    const NAME: &'static str = V::NAMES[1];
    const POSITIONAL: &'static [SqlType] = &[SqlType::Any];
    const NAMED: &'static [(&'static str, SqlType)] = &[
        ("are_traces", SqlType::Boolean),
        ("passes", SqlType::Any),
        ("spread", SqlType::Any),
        ("threads", SqlType::BigInt),
    ];
    type Scan = Execution;
    type Worker = Worker<V>;

    fn columns() -> Vec<(&'static str, SqlType)> {
        V::FIELDS.columns.iter().map(|column| (column.name, column.sql_type)).collect()
    }

    fn bind(call: Call) -> Result<Self> {
        let selection = super::selection(call.named("passes"), call.named("spread"))?;
        let (files, paths) =
            (call.files.clone(), arguments::paths(Self::NAME, &call.positional[0])?);
        let threads = call.named("threads").as_u64().unwrap_or(1) as usize;
        let traces = match call.named("are_traces").as_bool() {
            Some(true) => Some(Scanning::bind(call)?),
            _ => files.expand(&recording::without_choice(&paths)).map(|_| None)?,
        };
        Ok(Self { files, paths, traces, selection, threads, view: PhantomData })
    }

    fn estimated_rows(&self) -> Option<u64> {
        const OPS_PER_LAYER: u64 = 35;
        let of_traces = self.traces.as_ref().and_then(Scanning::estimated_rows);
        Some(of_traces.map_or(ReadRouting::TYPICAL_ROWS, |ops| ops / OPS_PER_LAYER))
    }

    fn start(&self, projection: &[usize]) -> Result<Execution> {
        let wants = |name: &str| is_among::<V>(projection, name);
        let (only_counts, without_weights) =
            (V::needs_only_counts(&wants), !V::needs_weights(&wants));
        let (files, selection) = (
            self.files.clone(),
            Selection { only_counts, without_weights, ..self.selection.clone() },
        );
        let traces =
            self.traces.as_ref().map(|traces| traces.scan_for(Needs::Experts)).transpose()?;
        let sources =
            if traces.is_some() { Vec::new() } else { recording::sources(&files, &self.paths)? };
        let has_spare_threads = (1..self.threads).contains(&sources.len());
        let open = |source| {
            Task::new(of_files::run(source, of_files::Options::default(), selection.clone()))
        };
        let shared = Mutex::new(Shared {
            runs: sources.into_iter().rev().map(open).collect(),
            ..Shared::default()
        });
        Ok(Execution {
            files,
            traces,
            selection,
            projection: projection.to_vec(),
            has_spare_threads,
            shared,
        })
    }

    fn max_threads(execution: &Execution) -> usize {
        execution.traces.as_ref().map_or_else(|| execution.shared().runs.len(), Scan::tasks)
    }

    fn fill(execution: &Execution, worker: &mut Worker<V>, outputs: &mut [Output]) -> Result<()> {
        let (start, capacity, mut rows) = (Instant::now(), outputs[0].capacity(), Vec::new());
        loop {
            rows.extend(worker.rows.by_ref().take(capacity - rows.len()));
            if rows.len() == capacity || matches!(worker.stage, Stage::Done) {
                break;
            }
            if start.elapsed() > SPELL {
                outputs.iter_mut().for_each(Output::push_null);
                break;
            }
            execution.advance(worker).map_err(|error| match execution.traces {
                Some(_) => error,
                None => ReadRouting::WANTED.explain(&execution.files, error),
            })?;
        }
        for (column, output) in execution.projection.iter().zip(outputs) {
            (V::FIELDS.columns[*column].fill)(&rows, output);
        }
        Ok(())
    }
}

fn is_among<V: Listed>(projection: &[usize], name: &str) -> bool {
    projection.iter().any(|at| V::FIELDS.columns[*at].name == name)
}

impl Execution {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn advance<V: Listed>(&self, Worker { stage, rows }: &mut Worker<V>) -> Result<()> {
        let wants = |name: &str| is_among::<V>(&self.projection, name);
        match stage {
            Stage::Starting => {
                self.shared().gatherers += 1;
                *stage = Stage::Gathering(Box::default());
            }
            Stage::Gathering(worker) => {
                if !self.gather(worker)? {
                    self.end_gathering();
                    *stage = Stage::Choosing;
                }
            }
            Stage::Choosing => {
                *stage = self.shared().runs.pop().map_or(Stage::Done, Stage::Opening)
            }
            Stage::Opening(task) => {
                if let Some(run) = task.advance()? {
                    let viewing = Viewing::of(&run, &wants)?;
                    *stage = Stage::Viewing(if self.has_spare_threads {
                        viewing.reading_ahead()
                    } else {
                        viewing
                    });
                }
            }
            Stage::Viewing(viewing) => match viewing.next() {
                Some(ready) => *rows = ready?.into_iter(),
                None => *stage = Stage::Choosing,
            },
            Stage::Done => {}
        }
        Ok(())
    }

    /// One block, if any is left.
    fn gather(&self, worker: &mut trace::Worker) -> Result<bool> {
        let Some(scan) = &self.traces else { return Ok(false) };
        scan.next(worker, |run, ops| {
            let mut pieces = Vec::new();
            ops.iter().for_each(|op| of_ops::gather(&mut pieces, op));
            self.shared().passes.entry(run.to_owned()).or_default().append(&mut pieces);
        })
    }

    fn end_gathering(&self) {
        let mut shared = self.shared();
        shared.gatherers -= 1;
        while shared.gatherers == 0
            && let Some((name, pieces)) = shared.passes.pop_last()
        {
            let selection = self.selection.clone();
            shared.runs.push(Task::new(async move {
                Ok(Run::of(&name, of_ops::routing(&name, pieces)?, &selection))
            }));
        }
    }
}
