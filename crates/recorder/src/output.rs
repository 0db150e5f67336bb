//! The trace file. Whatever goes wrong, it ends after a whole pass.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tensor_trace_capture::log::Log;
use tensor_trace_format::Record;
use zerocopy::IntoBytes;

/// Passes repeat each other, so a zstd frame holds several. Each frame is readable alone.
const FRAME_BYTES: usize = 16 << 20;
const ZSTD_LEVEL: i32 = 3;

pub struct Output {
    log: Log,
    is_compressed: bool,
    pending: Vec<u8>,
    pending_passes: u64,
    written: Written,
}

#[derive(Clone, Copy, Default)]
pub struct Written {
    pub passes: u64,
    pub records: u64,
    pub bytes: u64,
}

/// Only its owner can read it, since it holds the text.
pub fn create_log(path: &Path, overwrite: bool) -> Result<Log> {
    let create = || {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).create_new(!overwrite).mode(0o600);
        let file = options.open(path)?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        io::Result::Ok(Log::new(path, file))
    };
    create().with_context(|| format!("can't create {}", path.display()))
}

impl Output {
    /// Refuses early what [`Self::create`] would, so that no one waits for a model in vain.
    pub fn check(path: &Path, overwrite: bool, inputs: &[PathBuf]) -> Result<()> {
        let ending = path.extension().and_then(|ending| ending.to_str());
        let is_misleading = path == Path::new("-") || matches!(ending, Some("gz" | "xz" | "zstd"));
        let cure = "name a file such as run.bin or run.bin.zst";
        ensure!(
            !is_misleading && !path.is_dir(),
            "can't write a trace to {}; {cure}",
            path.display()
        );
        let folder = Path::new(".").join(path).with_file_name("");
        ensure!(folder.is_dir(), "the folder of {} doesn't exist; make it first", path.display());
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if let Some(existing) = identity(path) {
            let is_input = inputs.iter().any(|input| identity(input) == Some(existing));
            ensure!(!is_input, "{} is an input; name another output", path.display());
            ensure!(overwrite, "{} exists; pass --force to overwrite it", path.display());
        }
        Ok(())
    }

    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        Ok(Self {
            log: create_log(path, overwrite)?,
            is_compressed: path.extension().is_some_and(|ending| ending == "zst"),
            pending: Vec::new(),
            pending_passes: 0,
            written: Written::default(),
        })
    }

    pub fn path(&self) -> &Path {
        self.log.path()
    }

    pub fn add_pass(&mut self, records: &[Record]) -> Result<()> {
        self.pending.extend_from_slice(records.as_bytes());
        self.pending_passes += 1;
        if !self.is_compressed || self.pending.len() >= FRAME_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<Written> {
        let outcome = self.write_pending();
        self.pending.clear();
        self.pending_passes = 0;
        if let Err(error) = outcome {
            let state =
                format!("It holds the first {} passes, and can be read", self.written.passes);
            let cure = "To record more, make room, or use --experts-only or a .zst name";
            bail!("can't write {}: {error}. {state}. {cure}", self.path().display());
        }
        Ok(self.written)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        let frame = (self.is_compressed && !self.pending.is_empty())
            .then(|| zstd::bulk::compress(&self.pending, ZSTD_LEVEL))
            .transpose()?;
        let bytes = frame.as_ref().unwrap_or(&self.pending);
        self.log.append(bytes)?;
        self.written.passes += self.pending_passes;
        self.written.records += (self.pending.len() / size_of::<Record>()) as u64;
        self.written.bytes += bytes.len() as u64;
        Ok(())
    }
}
