//! `read_buffer_events(path)`.

use super::reading::{Columns, Reader, Rows};
use crate::error::Result;
use crate::formats::buffers::{self, Action, Event};
use crate::formats::kind::{Kind, Wanted};
use crate::functions::column::About;
use crate::host::Call;

pub struct ReadBufferEvents;

pub struct Row {
    run: String,
    number: i64,
    event: Event,
}

impl Reader for ReadBufferEvents {
    type Row = Row;
    const NAME: &'static str = "read_buffer_events";
    const ABOUT: About = About {
        parameters: "path",
        description: "One row per allocation or release, from buffer_stats.jsonl or \
                      buffer-timeline.json; a glob or list reads several. A release repeats the \
                      details of its allocation, and has NULLs if that wasn't logged.",
        example: "FROM read_buffer_events('buffer_stats.jsonl')",
    };
    const WANTED: Wanted = Wanted { name: "buffer events", kinds: &[Kind::BufferEvents] };
    const TYPICAL_ROWS: u64 = 100;
    const COLUMNS: Columns<Row> = columns! { Row;
        /// The file's path.
        run: &str = |row| row.run.as_str(),
        /// The event's position in its file, from 0.
        event_id: i64 = |row| row.number,
        /// On the trace's clock.
        timestamp_ms: f64 = |row| row.event.timestamp_ms,
        /// `alloc` or `dealloc`.
        event: &str = |row| if row.event.event == Action::Alloc { "alloc" } else { "dealloc" },
        /// What a trace has as a BUFFER source's offset.
        buffer_id: u64 = |row| row.event.buffer_id.0,
        /// The buffer's address; NULL in exports.
        buffer_ptr: u64 = |row| row.event.buffer_ptr.map(|ptr| ptr.0),
        /// The buffer's size.
        size_bytes: i64 = |row| row.event.size.map(|size| size.0),
        /// Such as `KVCache_CPU`.
        name: &str = |row| row.event.name.as_deref(),
        /// Such as `CPU`.
        backend: &str = |row| row.event.backend.as_deref(),
        /// ggml's code: 0 any, 1 weights, 2 compute.
        usage: i32 = |row| row.event.usage.map(|usage| usage.0),
        /// NULL for none.
        layer_id: i16 = |row| row.event.layer.and_then(|id| i16::try_from(id.0).ok()).filter(|id| *id >= 0),
    };

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Row>> {
        let files = call.files.clone();
        Ok(super::reading::from_each(files.expand(paths)?, move |run| {
            let (events, run) = (buffers::read_events(&files, run)?, run.to_owned());
            Ok((0..)
                .zip(events)
                .map(move |(number, event)| Ok(Row { run: run.clone(), number, event })))
        }))
    }
}
