//! A read-only mapping of a file that another process may truncate at any moment.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::sigbus::Watch;

/// Holds no file descriptor, so any number can be kept.
pub struct Mapping {
    map: memmap2::Mmap,
    has_faulted: AtomicBool,
}

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the file can change under us. Its bytes are only ever read as plain data, with
        // every length clamped, inside `read`, which survives truncation; callers check afterwards
        // that the file is still the same and discard what they read if not.
        let map = unsafe { memmap2::Mmap::map(file) }?;
        Ok(Self { map, has_faulted: AtomicBool::new(false) })
    }

    /// `None` once any part of the file has gone missing; such parts read as zeros meanwhile.
    pub fn read<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let watch = Watch::start(&self.map, &self.has_faulted);
        let found = look(&self.map);
        drop(watch);
        (!self.has_faulted.load(Ordering::SeqCst)).then_some(found)
    }
}

/// The byte ranges that aren't holes: the whole file where the system can't tell.
pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
    let metadata = file.metadata()?;
    let len = metadata.len();
    let whole = || Ok(Vec::from_iter((len > 0).then_some(0..len)));
    if metadata.blocks().saturating_mul(512) >= len {
        return whole();
    }
    let seek = |from: u64, whence| {
        // SAFETY: `lseek` touches no memory, and the descriptor is open.
        let found = unsafe { libc::lseek(file.as_raw_fd(), from as libc::off_t, whence) };
        u64::try_from(found).map_err(|_| io::Error::last_os_error())
    };
    let mut ranges: Vec<Range<u64>> = Vec::new();
    loop {
        let from = ranges.last().map_or(0, |range| range.end);
        match seek(from, libc::SEEK_DATA).and_then(|start| Ok(start..seek(start, libc::SEEK_HOLE)?))
        {
            Ok(range) if range.start >= len => return Ok(ranges),
            Ok(range) if range.end > from => ranges.push(range.start..range.end.min(len)),
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => return Ok(ranges),
            _ => return whole(),
        }
    }
}

/// Asks the processor for the cache line at `value` ahead of its use.
#[inline]
pub fn prefetch<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can see, and x86-64 always has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn reading_a_truncated_file_fails_and_does_not_crash() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 1 << 18]).unwrap();
        let mapping = Mapping::new(&file).unwrap();
        let sum = |bytes: &[u8]| bytes.iter().map(|byte| u64::from(*byte)).sum::<u64>();
        assert_eq!(mapping.read(sum), Some(7 << 18));
        file.set_len(100).unwrap();
        assert_eq!(mapping.read(|bytes| std::hint::black_box(sum(bytes))), None);
    }
}
