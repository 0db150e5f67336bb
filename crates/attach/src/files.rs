//! A context's files. Their names are taken by creating them, so no two contexts or processes share one.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use tensor_trace_capture::log::Log;
use tensor_trace_capture::model::Model;
use tensor_trace_capture::recording::Recording;
use tensor_trace_format::Record;
use tensor_trace_format::recording::{ENDING, Pass};
use zerocopy::IntoBytes;

pub struct Files {
    /// A forked process inherits these files, and must start its own.
    process: u32,
    recording: Option<Recording>,
    trace: Option<Log>,
    pub passes: u32,
}

impl Files {
    pub fn create(
        output: &Path,
        traces_ops: bool,
        model: &Model,
        has_routing: bool,
    ) -> Result<Self> {
        let folder = output.parent().unwrap_or(Path::new("."));
        let prefix = output.file_name().unwrap_or_default().to_string_lossy();
        let name = model
            .shards()
            .first()
            .map_or("model", |shard| shard.file_name.trim_end_matches(".gguf"));
        let name: String = name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' })
            .take(80)
            .collect();
        let stems = (1..).map(|number| format!("{prefix}-{number}-{name}"));
        let recording =
            has_routing.then(|| first_free(folder, stems.clone(), ENDING)).transpose()?;
        // The trace is named after its recording.
        let own_stem =
            recording.as_ref().and_then(|log| Some(log.path().file_stem()?.to_str()?.to_owned()));
        let trace = || first_free(&folder.join("ops"), own_stem.into_iter().chain(stems), ".bin");
        Ok(Self {
            process: std::process::id(),
            recording: recording.map(|log| Recording::start(log, model)).transpose()?,
            trace: traces_ops.then(trace).transpose()?,
            passes: 0,
        })
    }

    pub fn are_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn add(&mut self, pass: Pass, ops: &[Record]) -> Result<()> {
        self.passes += 1;
        if let Some(recording) = &mut self.recording {
            recording.add(pass)?;
        }
        let Some(trace) = &mut self.trace else { return Ok(()) };
        trace
            .append(ops.as_bytes())
            .with_context(|| format!("can't write {}", trace.path().display()))
    }
}

fn first_free(folder: &Path, stems: impl Iterator<Item = String>, ending: &str) -> Result<Log> {
    let failed = || format!("can't create a file in {}", folder.display());
    DirBuilder::new().recursive(true).mode(0o700).create(folder).with_context(failed)?;
    let mut attempts = stems.map(|stem| Log::create_private(&folder.join(stem + ending)));
    let outcome = attempts.find(|outcome| {
        !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
    });
    outcome.with_context(failed)?.with_context(failed)
}
