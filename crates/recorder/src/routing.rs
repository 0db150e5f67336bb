//! The recording that `--routing` asks for. It is one file, and keeps the text.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tensor_trace_capture::cost::now_us;
use tensor_trace_capture::log::Log;
use tensor_trace_capture::machine::Room;
use tensor_trace_capture::model::Model;
use tensor_trace_capture::recording::Recording;
use tensor_trace_capture::setup;
use tensor_trace_format::recording::{Pass, Setup};

use crate::llama::Settings;
use crate::output::create_log;

pub struct RoutingFile {
    recording: Recording,
    log: Log,
}

impl RoutingFile {
    pub fn create(
        path: &Path,
        overwrite: bool,
        model: &Arc<Model>,
        settings: &Settings,
        room: Option<Room>,
    ) -> Result<Self> {
        // Its context is only as long as its one text, which is nothing to base advice on.
        let setup = Setup { threads: Some(settings.threads.into()), ..setup::of(model, &[], room) };
        let recording = Recording::new(Arc::clone(model), setup, true);
        let opening = recording.opening(Some([now_us(), i64::MAX]));
        let mut file = Self { recording, log: create_log(path, overwrite)? };
        file.append(&opening).map(|()| file)
    }

    pub fn add(&mut self, pass: Pass) -> Result<()> {
        let bytes = self.recording.pass(pass)?;
        self.append(&bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.log.append(bytes).with_context(|| format!("can't write {}", self.log.path().display()))
    }
}
