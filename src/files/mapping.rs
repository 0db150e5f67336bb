//! A read-only mapping of a file that another process may truncate at any moment.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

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
        let found = {
            // Windows lets no one truncate a mapped file.
            #[cfg(unix)]
            let _watch = super::sigbus::Watch::start(&self.map, &self.has_faulted);
            look(&self.map)
        };
        (!self.has_faulted.load(Ordering::SeqCst)).then_some(found)
    }
}

pub fn page_size() -> usize {
    #[cfg(unix)]
    return rustix::param::page_size();
    #[cfg(windows)]
    4096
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

#[cfg(all(test, unix))]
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
