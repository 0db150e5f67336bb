//! Finds the parts of a sparse file that hold data.

use std::fs::File;
use std::io;
use std::ops::Range;

/// The byte ranges that aren't holes: the whole file where the system can't tell.
pub fn data_ranges(file: &File) -> io::Result<Vec<Range<u64>>> {
    let len = file.metadata()?.len();
    Ok(between_holes(file, len).unwrap_or_else(|| Vec::from_iter((len > 0).then_some(0..len))))
}

#[cfg(unix)]
fn between_holes(file: &File, len: u64) -> Option<Vec<Range<u64>>> {
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::{SeekFrom, seek};

    if file.metadata().ok()?.blocks().saturating_mul(512) >= len {
        return None;
    }
    let mut ranges: Vec<Range<u64>> = Vec::new();
    loop {
        let from = ranges.last().map_or(0, |range| range.end);
        let start = seek(file, SeekFrom::Data(from));
        match start.and_then(|start| Ok(start..seek(file, SeekFrom::Hole(start))?)) {
            Ok(range) if range.start >= len => return Some(ranges),
            Ok(range) if range.end > from => ranges.push(range.start..range.end.min(len)),
            Err(rustix::io::Errno::NXIO) => return Some(ranges),
            _ => return None,
        }
    }
}

#[cfg(not(unix))]
fn between_holes(_: &File, _: u64) -> Option<Vec<Range<u64>>> {
    None
}
