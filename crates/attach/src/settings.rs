//! What `tensor-trace` asks for, which comes in the environment so that child processes have it too.

use std::env;
use std::path::PathBuf;

pub struct Settings {
    /// A folder, and the start of the names of the files in it.
    pub output: PathBuf,
    pub keeps_text: bool,
    pub traces_ops: bool,
    notes: Option<PathBuf>,
}

impl Settings {
    pub fn of_process() -> Option<Self> {
        let is_on = |name| env::var_os(name).is_some_and(|value| value == "1");
        Some(Self {
            output: env::var_os("TENSOR_TRACE_OUTPUT")?.into(),
            keeps_text: is_on("TENSOR_TRACE_TEXT"),
            traces_ops: is_on("TENSOR_TRACE_OPS"),
            notes: env::var_os("TENSOR_TRACE_NOTES").map(PathBuf::from),
        })
    }

    /// Leaves an empty file, by which the command can tell at the end why nothing was recorded.
    pub fn note(&self, event: &str) {
        if let Some(folder) = &self.notes {
            let _ = std::fs::write(folder.join(event), "");
        }
    }
}
