//! A context's files. It goes on in new ones each day, past a size, and once they are removed, moved or cut.

use std::fs::DirBuilder;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use tensor_trace_capture::log::Log;
use tensor_trace_capture::model::Model;
use tensor_trace_capture::recording::Recording;
use tensor_trace_format::Record;
use tensor_trace_format::recording::{ENDING, Pass};
use zerocopy::IntoBytes;

use crate::memory::megabytes;
use crate::settings::Settings;

/// Unless the user says, a twentieth of a disk is left free, or this if it is less.
const FREE_BYTES: u64 = 2_000_000_000;
const BYTES_BETWEEN_DISK_CHECKS: u64 = 1 << 20;

pub struct Files {
    /// A forked process inherits these files, and must start its own.
    process: u32,
    settings: &'static Settings,
    model_name: String,
    /// `None` for a model without experts.
    recording: Option<Recording>,
    log: Option<Log>,
    trace: Option<Log>,
    /// When their passes may begin.
    span: Range<Timestamp>,
    /// It doesn't count towards a file's size, or a small size would give each pass a file.
    opening_bytes: u64,
}

impl Files {
    pub fn new(recording: Option<Recording>, model: &Model, settings: &'static Settings) -> Self {
        let name = model.shards().first().map_or("model", |shard| &shard.file_name);
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
        Self {
            process: std::process::id(),
            settings,
            model_name: name.trim_end_matches(".gguf").chars().map(plain).take(80).collect(),
            recording,
            log: None,
            trace: None,
            span: Timestamp::MIN..Timestamp::MIN,
            opening_bytes: 0,
        }
    }

    pub fn are_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn tokens(&self) -> u64 {
        self.recording.as_ref().map_or(0, Recording::tokens)
    }

    pub fn add_pass(&mut self, pass: Pass, ops: &[Record]) -> Result<()> {
        let time = Timestamp::from_microsecond(pass.time_us.unwrap_or_default())?;
        let is_full =
            |log: &Log| log.bytes() >= self.settings.file_bytes.saturating_add(self.opening_bytes);
        if !self.span.contains(&time) || self.log.iter().chain(&self.trace).any(is_full) {
            self.add(Recording::closing)?;
            self.start_anew(time)?;
        } else if !self.log.iter().chain(&self.trace).all(Log::is_in_place) {
            self.start_anew(time)?;
        }
        if let Some((recording, log)) = self.recording.as_mut().zip(self.log.as_mut()) {
            append(log, &recording.pass(pass)?, self.settings)?;
        }
        self.trace.as_mut().map_or(Ok(()), |trace| append(trace, ops.as_bytes(), self.settings))
    }

    /// For what comes between two passes.
    pub fn add(&mut self, bytes: impl FnOnce(&mut Recording) -> Vec<u8>) -> Result<()> {
        let bytes = self.recording.as_mut().map(bytes).unwrap_or_default();
        if bytes.is_empty() || self.are_inherited() {
            return Ok(());
        }
        if self.log.as_ref().is_some_and(|log| !log.is_in_place()) {
            self.start_anew(Timestamp::now())?;
        }
        self.log.as_mut().map_or(Ok(()), |log| append(log, &bytes, self.settings))
    }

    fn start_anew(&mut self, time: Timestamp) -> Result<()> {
        let settings = self.settings;
        let (folder, local) = (
            settings.output.as_deref().context("no folder")?,
            time.to_zoned_datetime(TimeZone::system()),
        );
        let midnight = local.tomorrow()?.start_of_day()?.timestamp();
        let latest = time.saturating_add(Duration::from_secs(settings.file_seconds))?;
        self.span = time..midnight.min(latest);
        // Names are taken by creating them, so no two contexts or processes share one.
        loop {
            match self.create(folder, &self.stem(&local)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                outcome => {
                    break outcome
                        .with_context(|| format!("can't create a file in {}", folder.display()))?;
                }
            }
        }
        for (event, log) in [("recorded", &self.log), ("traced", &self.trace)] {
            log.iter().for_each(|log| settings.note(event, &log.path().to_string_lossy()));
        }
        let span = [self.span.start, self.span.end].map(Timestamp::as_microsecond);
        let Some((recording, log)) = self.recording.as_ref().zip(self.log.as_mut()) else {
            return Ok(());
        };
        let opening = recording.opening(Some(span));
        self.opening_bytes = opening.len() as u64;
        append(log, &opening, settings)
    }

    /// `--keep` knows our files by this form.
    fn stem(&self, time: &ZonedDateTime) -> String {
        static NUMBER: AtomicU64 = AtomicU64::new(1);
        let (time, number) =
            (time.strftime("%Y%m%d-%H%M%S"), NUMBER.fetch_add(1, Ordering::Relaxed));
        format!("{time}-{}-{number:03}-{}", self.process, self.model_name)
    }

    fn create(&mut self, folder: &Path, stem: &str) -> io::Result<()> {
        let create = |folder: &Path, ending: &str| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            Log::create_private(&folder.join([stem, ending].concat()))
        };
        self.log = self.recording.is_some().then(|| create(folder, ENDING)).transpose()?;
        let trace = || create(&folder.join("ops"), ".bin");
        self.trace = self.settings.traces_ops.then(trace).transpose()?;
        Ok(())
    }
}

fn append(log: &mut Log, bytes: &[u8], settings: &Settings) -> Result<()> {
    let [before, after] = [log.bytes(), log.bytes() + bytes.len() as u64];
    let is_due =
        before.div_ceil(BYTES_BETWEEN_DISK_CHECKS) < after.div_ceil(BYTES_BETWEEN_DISK_CHECKS);
    if let Some([free, all]) = is_due.then(|| log.disk_space()).flatten() {
        let least = settings.free_bytes.unwrap_or(FREE_BYTES.min(all / 20));
        ensure!(
            free.saturating_sub(after - before) >= least,
            "the disk of {} has {} free, and {} is to stay so. Make room, or pass --keep or a lower --min-free",
            log.path().display(),
            megabytes(free),
            megabytes(least)
        );
    }
    log.append(bytes).with_context(|| format!("can't write {}", log.path().display()))
}
