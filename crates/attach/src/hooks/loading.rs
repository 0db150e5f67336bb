//! Keeps llama.cpp from reading all of a model that can't fit, as it maps the file and as it warms up.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use tensor_trace_capture::machine;
use tensor_trace_capture::model::shard_paths;

static IS_TOO_LARGE: AtomicBool = AtomicBool::new(false);

pub fn note_opened(path: &Path) {
    let bytes: u64 = shard_paths(path)
        .iter()
        .filter_map(|path| path.metadata().ok())
        .map(|file| file.len())
        .sum();
    IS_TOO_LARGE
        .fetch_or(machine::room().is_some_and(|room| bytes > room.available), Ordering::Relaxed);
}

pub fn is_too_large() -> bool {
    IS_TOO_LARGE.load(Ordering::Relaxed)
}

/// Goes straight to the kernel, as libc's does: an allocator may call this before anything can be looked up.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: *mut libc::c_void,
    bytes: usize,
    access: i32,
    mut flags: i32,
    file: i32,
    offset: i64,
) -> *mut libc::c_void {
    if is_too_large() && file >= 0 && access == libc::PROT_READ {
        flags &= !libc::MAP_POPULATE;
    }
    let [access, flags, file] = [access, flags, file].map(i64::from);
    // SAFETY: it is the caller's own call, but for a flag that only reads ahead.
    unsafe {
        libc::syscall(libc::SYS_mmap, at, bytes, access, flags, file, offset) as *mut libc::c_void
    }
}
