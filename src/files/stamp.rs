//! What the file system says about a file.

use std::fs::{self, Metadata};
use std::time::SystemTime;

/// A new stamp proves a change. The same one proves nothing, since a writer's shared mapping moves
/// none of this at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub identity: (u64, u64),
    pub len: u64,
    modified: Option<SystemTime>,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &str) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let (identity, changed) = identity_and_change(&file);
        Some(Self { identity, len: file.len(), modified: file.modified().ok(), changed })
    }

    /// In microseconds since 1970.
    pub fn modified_us(&self) -> Option<i64> {
        self.modified?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_micros().try_into().ok()
    }
}

#[cfg(unix)]
fn identity_and_change(file: &Metadata) -> ((u64, u64), (i64, i64)) {
    use std::os::unix::fs::MetadataExt;
    ((file.dev(), file.ino()), (file.ctime(), file.ctime_nsec()))
}

#[cfg(windows)]
fn identity_and_change(file: &Metadata) -> ((u64, u64), (i64, i64)) {
    use std::os::windows::fs::MetadataExt;
    ((0, file.creation_time()), (0, 0))
}
