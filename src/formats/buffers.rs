//! Buffer allocations, from `buffer_stats.jsonl` or its export `buffer-timeline.json`.

use std::collections::HashMap;

use serde::Deserialize;

use crate::error::{Error, InFile, Result};
use crate::files::json::{self, AtMost, Whole};
use crate::files::{Files, Head, text};

const MAX_MEGABYTES: u64 = 100;
const MAX_EVENTS: usize = 1_000_000;

#[derive(Clone, Debug, Deserialize)]
pub struct Event {
    pub timestamp_ms: f64,
    pub event: Action,
    pub buffer_id: Whole<u64>,
    pub buffer_ptr: Option<Whole<u64>>,
    pub size: Option<Whole<i64>>,
    #[serde(alias = "buffer_name")]
    pub name: Option<String>,
    pub backend: Option<String>,
    pub usage: Option<Whole<i32>>,
    pub layer: Option<Whole<i32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Alloc,
    Dealloc,
}

#[derive(Deserialize)]
struct Export {
    #[serde(default)]
    buffers: AtMost<ExportedBuffer, MAX_EVENTS>,
    timeline: AtMost<Event, MAX_EVENTS>,
}

#[derive(Deserialize)]
struct ExportedBuffer {
    id: Whole<u64>,
    alloc_time_ms: Option<f64>,
    backend: Option<String>,
    usage: Option<Whole<i32>>,
    layer: Option<Whole<i32>>,
}

pub fn are_events(head: &Head) -> bool {
    head.has_any_key(&["timeline", "buffers", "event"])
}

/// A release is given the details of the allocation that it ends.
pub fn read_events(files: &Files, path: &str) -> Result<Vec<Event>> {
    let stream = files.stream(path)?;
    if !stream.head().is_json() && !stream.head().is_blank() {
        return Err(Error::foreign(path));
    }
    let text = text::read_all(path, stream, MAX_MEGABYTES)?;
    let parse = if text.contains("\"timeline\"") { parse_export } else { parse_lines };
    let mut events = parse(&text).in_file(path)?;
    let mut live = HashMap::new();
    for at in 0..events.len() {
        let Event { timestamp_ms, event, buffer_id, .. } = events[at];
        if event == Action::Alloc {
            live.insert(buffer_id.0, at);
        } else if let Some(allocation) = live.remove(&buffer_id.0) {
            events[at] = Event { timestamp_ms, event, ..events[allocation].clone() };
        } else {
            events[at].size = None;
        }
    }
    Ok(events)
}

fn parse_lines(text: &str) -> Result<Vec<Event>, String> {
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let parse = |(count, (number, line)): (usize, (u64, &str))| match count < MAX_EVENTS {
        true => json::parse(line, "").map_err(|problem| format!("line {number}: {problem}")),
        false => Err(format!("more events than the limit of {MAX_EVENTS}")),
    };
    lines.enumerate().map(parse).collect()
}

fn parse_export(text: &str) -> Result<Vec<Event>, String> {
    let Export { buffers, timeline: AtMost(mut events) } = json::parse(text, "")?;
    // An id is an address, which a later buffer may get again.
    let mut details = HashMap::new();
    for buffer in &buffers.0 {
        details.insert((buffer.id.0, buffer.alloc_time_ms.map(f64::to_bits)), buffer);
    }
    for event in &mut events {
        let key = |time: Option<f64>| (event.buffer_id.0, time.map(f64::to_bits));
        if let Some(buffer) =
            details.get(&key(Some(event.timestamp_ms))).or(details.get(&key(None)))
        {
            (event.backend, event.usage, event.layer) =
                (buffer.backend.clone(), buffer.usage, buffer.layer);
        }
    }
    Ok(events)
}
