//! Simulations that are under way. DuckDB can't interrupt a call, so a macro carries one out in many.
//!
//! `_tt_ticket()` gives a number that lasts as long as the statement. The jobs that are begun under it go
//! when it does, even if they are left unfinished.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Row;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::host::{Call, Output, SqlType, TableFunction};
use crate::task::Task;

enum Job {
    Working(Task<Vec<Row>>),
    Done(Vec<Row>),
}

struct Registry {
    files: BTreeMap<i64, Files>,
    /// With each one's ticket.
    jobs: BTreeMap<i64, (i64, Job)>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { files: BTreeMap::new(), jobs: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn new_number() -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn unknown() -> Error {
    Error::new("this function is for the macros alone; call tt.cache_simulation")
}

/// Gives the job's number. `work` is told which files the statement may read.
pub fn begin(ticket: i64, work: impl FnOnce(Files) -> Result<Task<Vec<Row>>>) -> Result<i64> {
    let files = registry().files.get(&ticket).cloned().ok_or_else(unknown)?;
    let (task, number) = (work(files)?, new_number());
    registry().jobs.insert(number, (ticket, Job::Working(task)));
    Ok(number)
}

/// Works for a while, and tells whether it is done.
pub fn resume(number: i64) -> Result<bool> {
    let (ticket, mut job) = registry().jobs.remove(&number).ok_or_else(unknown)?;
    if let Job::Working(task) = &mut job
        && let Some(rows) = task.advance()?
    {
        job = Job::Done(rows);
    }
    let is_done = matches!(job, Job::Done(_));
    registry().jobs.insert(number, (ticket, job));
    Ok(is_done)
}

pub fn rows(number: i64) -> Result<Vec<Row>> {
    match registry().jobs.get(&number) {
        Some((_, Job::Done(rows))) => Ok(rows.clone()),
        _ => Err(unknown()),
    }
}

pub struct Ticket(i64);

impl TableFunction for Ticket {
    const NAME: &'static str = "_tt_ticket";
    const POSITIONAL: &'static [SqlType] = &[];
    /// Its number, and whether that has been given out.
    type Scan = (i64, AtomicBool);
    type Worker = ();

    fn columns() -> Vec<(&'static str, SqlType)> {
        vec![("ticket", SqlType::BigInt)]
    }

    fn bind(call: Call) -> Result<Self> {
        let number = new_number();
        registry().files.insert(number, call.files);
        Ok(Self(number))
    }

    fn estimated_rows(&self) -> Option<u64> {
        Some(1)
    }

    fn start(&self, _: &[usize]) -> Result<Self::Scan> {
        Ok((self.0, AtomicBool::new(false)))
    }

    fn fill((number, is_given): &Self::Scan, (): &mut (), outputs: &mut [Output]) -> Result<()> {
        outputs[0].extend((!is_given.swap(true, Ordering::Relaxed)).then_some(*number));
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut registry = registry();
        registry.files.remove(&self.0);
        registry.jobs.retain(|_, (ticket, _)| *ticket != self.0);
    }
}
