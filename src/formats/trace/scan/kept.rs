//! Keeps runs open between queries: setting up a mapping's page tables costs more than scanning it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::run::Run;
use crate::error::Result;
use crate::files::{Files, Stamp};
use crate::formats::trace::records::RunFiles;

const MAX_RUNS: usize = 64;
/// Surveys and indexes. The page tables of the mappings take up to half as much again.
const MAX_BYTES: u64 = 96 << 20;
const MAX_IDLE: Duration = Duration::from_secs(600);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

struct Kept {
    /// The least recently used comes first.
    runs: Vec<(Arc<Run>, Instant)>,
    is_swept: bool,
}

static KEPT: Mutex<Kept> = Mutex::new(Kept { runs: Vec::new(), is_swept: false });

fn lock() -> MutexGuard<'static, Kept> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The run from an earlier query if nothing about it has changed, else a newly opened one.
pub fn open(files: &Files, found: RunFiles, ignore_errors: bool) -> Result<Arc<Run>> {
    let earlier =
        release(|run, _| run.found.name == found.name && run.ignore_errors == ignore_errors);
    let run = match earlier.into_iter().find(|run| run.found == found && run.is_current()) {
        Some(run) => run,
        None => Arc::new(Run::open(files, found, ignore_errors)?),
    };
    // Nothing tells whether a URL has changed. On Windows, a mapping would keep its file from being replaced.
    if run
        .found
        .files
        .iter()
        .all(|file| file.stamp.is_some() && (cfg!(unix) || !file.is_mappable()))
    {
        keep(&run);
    }
    Ok(run)
}

/// A run that failed a query may hold that error, which the next query must not inherit.
pub fn forget(failed: &Arc<Run>) {
    release(|run, _| Arc::ptr_eq(run, failed));
}

fn keep(run: &Arc<Run>) {
    let mut kept = lock();
    if !kept.is_swept {
        // Without the thread, a deleted trace's disk space would stay in use.
        let sweeper = std::thread::Builder::new().name("tensor_trace".to_owned());
        kept.is_swept = sweeper.spawn(sweep_until_empty).is_ok();
    }
    if kept.is_swept {
        kept.runs.push((Arc::clone(run), Instant::now()));
    }
    drop(kept);
    trim();
}

fn trim() {
    let (mut runs, mut bytes) = (0, 0);
    release(|run, _| {
        (runs, bytes) = (runs + 1, bytes + run.kept_bytes());
        runs > MAX_RUNS || bytes > MAX_BYTES
    });
}

/// Takes out the runs that match, asking from the most recently used back. The caller drops them,
/// so that no unmapping happens under the lock.
fn release(mut matches: impl FnMut(&Arc<Run>, Instant) -> bool) -> Vec<Arc<Run>> {
    let runs = &mut lock().runs;
    let mut released = Vec::new();
    for at in (0..runs.len()).rev() {
        if matches(&runs[at].0, runs[at].1) {
            released.push(runs.remove(at).0);
        }
    }
    released
}

fn sweep_until_empty() {
    loop {
        std::thread::sleep(SWEEP_PERIOD);
        release(|_, used| used.elapsed() > MAX_IDLE);
        trim();
        let runs: Vec<_> = lock().runs.iter().map(|(run, _)| Arc::clone(run)).collect();
        let is_gone = |run: &&Arc<Run>| {
            let file = &run.found.files[0];
            Stamp::of(&file.path).map(|now| now.identity) != file.stamp.map(|then| then.identity)
        };
        runs.iter().filter(is_gone).for_each(forget);
        let mut kept = lock();
        if kept.runs.is_empty() {
            kept.is_swept = false;
            return;
        }
    }
}
