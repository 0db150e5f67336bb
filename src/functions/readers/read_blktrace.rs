//! `read_blktrace(path)`.

use super::reading::{Columns, Reader, Rows, from_each};
use crate::error::{Error, Result};
use crate::files;
use crate::formats::disk::blktrace::{self, Event};
use crate::formats::kind::{Kind, Wanted};
use crate::functions::column::About;
use crate::host::Call;

pub struct ReadBlktrace;

impl Reader for ReadBlktrace {
    type Row = Event;
    const NAME: &'static str = "read_blktrace";
    const ABOUT: About = About {
        parameters: "path",
        description: "One row per block layer event, file by file, from blktrace's binary files \
                      (a glob, a folder or a merged one) or blkparse's default text. Messages and \
                      summaries are left out.",
        example: "SELECT action, count(*) FROM read_blktrace('nvme0n1.blktrace.*') GROUP BY action",
    };
    const WANTED: Wanted = Wanted { name: "a block trace", kinds: &[Kind::BlockTrace] };
    const TYPICAL_ROWS: u64 = 2_000_000;
    const COLUMNS: Columns<Event> = columns! { Event;
        /// The kernel's monotonic time in binary files; from the first event in text.
        timestamp_ns: i64 = |event| event.timestamp_ns,
        /// As `lsblk` shows it.
        device_major: i64 = |event| i64::from(event.device.0),
        /// Likewise.
        device_minor: i64 = |event| i64::from(event.device.1),
        /// The CPU that logged it.
        cpu: i64 = |event| i64::from(event.cpu),
        /// Its number on that CPU.
        sequence: i64 = |event| i64::from(event.sequence),
        /// The thread that was running. Page faults come from workers, so don't filter on one.
        pid: i64 = |event| i64::from(event.pid),
        /// blkparse's letter. A request is queued (`Q`), gets a slot (`G`), is inserted (`I`),
        /// issued (`D`) and completed (`C`).
        action: &str = |event| event.action,
        /// blkparse's flags, such as `RA` for a read ahead.
        rwbs: &str = |event| event.rwbs.as_str(),
        /// In 512 bytes from the start of the device; NULL for events that move no data.
        sector: i64 = |event| event.sector,
        /// NULL likewise.
        size_bytes: i64 = |event| event.size_bytes,
        /// Of a completion or requeue, and 0 for success.
        error: i32 = |event| event.error,
    };

    fn rows(call: &Call, patterns: &[String]) -> Result<Rows<Event>> {
        let mut paths = Vec::new();
        for path in call.files.expand(patterns)? {
            if !files::is_folder(&path) {
                paths.push(path);
                continue;
            }
            let mut own = call.files.list(&path)?;
            own.retain(|path| files::file_name(path).contains(".blktrace."));
            if own.is_empty() {
                return Err(Error::in_file(
                    &path,
                    "this folder holds no *.blktrace.*; name the capture's files",
                ));
            }
            paths.extend(own);
        }
        call.files.refuse_copies(&paths)?;
        let files = call.files.clone();
        Ok(from_each(paths, move |path| blktrace::parse(path, files.stream(path)?)))
    }
}
