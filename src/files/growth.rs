//! Tells a file that is being written from one that was cut off.

use std::fs::File;
use std::time::Duration;

/// How long a writer may pause, where the system doesn't show who has a file open.
const PATIENCE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);
/// A file that is older than this isn't waited for.
const RECENT: Duration = Duration::from_secs(5);

/// Whether more is to come after its first `len` bytes.
pub fn is_being_written(file: &File, len: u64) -> bool {
    let has_grown = || file.metadata().is_ok_and(|now| now.len() > len);
    let is_recent = || {
        file.metadata()
            .and_then(|now| now.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < RECENT))
    };
    let grows = || {
        (0..PATIENCE.as_millis() / POLL.as_millis()).any(|_| {
            std::thread::sleep(POLL);
            has_grown()
        })
    };
    has_grown() || has_writer(file) || (is_recent() && grows())
}

/// Linux shows each descriptor as a link, which is writable if the descriptor is.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;

    let Ok(own) = file.metadata() else { return false };
    let is_writable = |link: &std::path::PathBuf| {
        link.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
    };
    let is_own = |link: std::path::PathBuf| {
        link.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (own.dev(), own.ino()))
    };
    glob::glob("/proc/[0-9]*/fd/*").into_iter().flatten().flatten().filter(is_writable).any(is_own)
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &File) -> bool {
    false
}
