//! What `tensor-trace` asks for, which comes in the environment so that child processes have it too.

use std::env;
use std::path::PathBuf;

pub struct Settings {
    /// A folder, and the start of the names of the files in it.
    pub output: Option<PathBuf>,
    pub keeps_text: bool,
    pub traces_ops: bool,
    pub prefetches: bool,
    /// A line for each range: its shard, its start, its end, and where that shard's last tensor ends.
    pub plan: Option<PathBuf>,
    notes: PathBuf,
}

impl Settings {
    pub fn of_process() -> Option<Self> {
        let is_on = |name| env::var_os(name).is_some_and(|value| value == "1");
        let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Some(Self {
            output: path("TENSOR_TRACE_OUTPUT"),
            prefetches: is_on("TENSOR_TRACE_PREFETCH"),
            plan: path("TENSOR_TRACE_PLAN"),
            keeps_text: is_on("TENSOR_TRACE_TEXT"),
            traces_ops: is_on("TENSOR_TRACE_OPS"),
            notes: path("TENSOR_TRACE_NOTES")?,
        })
    }

    pub fn speeds_up(&self) -> bool {
        self.prefetches || self.plan.is_some()
    }

    /// Leaves an empty file, by which the command can tell at the end why nothing was done.
    pub fn note(&self, event: &str) {
        let _ = std::fs::write(self.notes.join(event), "");
    }
}
