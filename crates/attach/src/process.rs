//! What all of a process's contexts share, and the guard that keeps our faults from the program.

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};

use crate::context::Context;
use crate::settings::Settings;

static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    // This is our own copy of the standard library, so the program's panics are untouched.
    panic::set_hook(Box::new(|_| {}));
    Settings::of_process()
});
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
static CONTEXTS: Mutex<BTreeMap<usize, Arc<Mutex<Context>>>> = Mutex::new(BTreeMap::new());

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` while recording goes on. The first error or panic ends that, with one message.
pub fn guarded<T>(work: impl FnOnce(&'static Settings) -> Result<T>) -> Option<T> {
    let settings = SETTINGS.as_ref().filter(|_| !HAS_STOPPED.load(Ordering::Relaxed))?;
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| work(settings))).unwrap_or_else(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(anyhow!(
                "a fault in tensor-trace ({}); please report it",
                text.unwrap_or("no details")
            ))
        });
    if let Err(error) = &outcome
        && !HAS_STOPPED.swap(true, Ordering::Relaxed)
    {
        settings.note("stopped");
        let message =
            format!("tensor-trace: recording has stopped, and the program goes on: {error:#}\n");
        let _ = std::io::stderr().write_all(message.as_bytes());
    }
    outcome.ok()
}

/// `key` tells a context from the others that are alive.
pub fn with_context<T>(key: usize, work: impl FnOnce(&mut Context) -> T) -> T {
    let context = Arc::clone(locked(&CONTEXTS).entry(key).or_default());
    work(&mut locked(&context))
}

pub fn end_context(key: usize) {
    locked(&CONTEXTS).remove(&key);
}
