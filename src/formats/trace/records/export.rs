//! Turns a `token-NNNNN.json` export back into records.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;
use serde_json::value::RawValue;
use tensor_trace_format::{self as format, Name, Record, Source, Trailer, op};
use zerocopy::FromZeros;

use super::block::BLOCK_RECORDS;
use super::damage::check_record;
use crate::error::{Error, Result, excerpt};
use crate::files::json::{self, AtMost, Whole};
use crate::files::{Head, Stream, text};

const MAX_MEGABYTES: u64 = 250;
const MAX_ENTRIES: usize = 1_000_000;

/// One file's text, and where in it the entries are that haven't been decoded yet.
pub struct Export {
    text: String,
    entries: std::iter::Enumerate<std::vec::IntoIter<Range<usize>>>,
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    entries: AtMost<&'a RawValue, MAX_ENTRIES>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    timestamp_ns: Whole<u64>,
    token_id: Whole<u32>,
    layer_id: Option<Whole<i32>>,
    #[serde(default)]
    thread_id: Whole<u16>,
    phase: Phase,
    #[serde(borrow)]
    operation_type: Cow<'a, str>,
    #[serde(borrow)]
    dst_name: Cow<'a, str>,
    #[serde(borrow)]
    sources: AtMost<EntrySource<'a>, { format::MAX_SOURCES }>,
    expert_ids: Option<AtMost<Whole<i32>, { format::MAX_LOGGED_EXPERTS }>>,
    num_experts: Option<Whole<u8>>,
}

#[derive(Deserialize)]
struct EntrySource<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    tensor_ptr: Cow<'a, str>,
    size_bytes: Whole<u64>,
    memory_source: Memory,
    disk_offset: Option<Whole<u64>>,
    buffer_id: Option<Whole<u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Phase {
    Prompt,
    Generate,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Memory {
    Disk,
    Buffer,
}

pub fn is_export(head: &Head) -> bool {
    head.has_any_key(&["entries"])
}

/// Whether it may be an export that was cut off before its entries.
pub fn is_start_of_export(head: &Head) -> bool {
    let precedes_entries = |key: &String| key == "token_id" || key == "metadata";
    head.is_blank() || (head.is_json() && head.keys().iter().all(precedes_entries))
}

impl Export {
    pub fn read(path: &str, stream: Stream, ignore_errors: bool) -> Result<Self> {
        let text = text::read_all(path, stream, MAX_MEGABYTES)?;
        let entries = match json::parse::<Document>(&text, "") {
            Ok(document) => document.entries.0,
            Err(_) if ignore_errors => Vec::new(),
            Err(problem) => {
                let cure = "read it with ignore_errors := true to skip this file";
                return Err(Error::in_file(path, format!("{problem}; {cure}")));
            }
        };
        if entries.first().is_some_and(|first| is_early_entry(first.get())) {
            let problem = "an early export with a flat tensor_name and no sources, which logs one \
                           tensor and not an op; use read_json, or record the run again";
            return Err(Error::in_file(path, problem));
        }
        let place = |entry: &&RawValue| {
            let start = entry.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + entry.get().len()
        };
        let entries: Vec<_> = entries.iter().map(place).collect();
        Ok(Self { text, entries: entries.into_iter().enumerate() })
    }

    /// Decodes the next block. A damaged entry leaves an empty record, and the first is reported.
    pub fn next_records(&mut self, path: &str, records: &mut Vec<Record>) -> Result<()> {
        let mut outcome = Ok(());
        records.clear();
        for (number, place) in self.entries.by_ref().take(BLOCK_RECORDS) {
            let at = format_args!("entries[{number}]");
            let entry = json::parse::<Entry>(&self.text[place.clone()], at);
            let record = entry.and_then(|entry| entry.encode().map_err(|e| format!("{at} {e}")));
            if let (Ok(()), Err(problem)) = (&outcome, &record) {
                let cure = "read it with ignore_errors := true to skip what is damaged";
                let place = format!("record {number} at byte offset {}", place.start);
                outcome = Err(Error::in_file(path, format!("{place}: {problem}; {cure}")));
            }
            records.push(record.unwrap_or_else(|_| Record::new_zeroed()));
        }
        outcome
    }
}

fn is_early_entry(entry: &str) -> bool {
    entry.contains("\"tensor_name\"") && !entry.contains("\"sources\"")
}

impl Entry<'_> {
    fn encode(&self) -> Result<Record, String> {
        let mut record = Record::new_zeroed();
        let header = &mut record.header;
        header.timestamp_ns = self.timestamp_ns.0.into();
        header.token_id = self.token_id.0.into();
        header.layer_id = match self.layer_id {
            None | Some(Whole(-1)) => format::NO_LAYER.into(),
            Some(Whole(id)) => u16::try_from(id).map_err(|_| format!("has layer_id {id}"))?.into(),
        };
        header.thread_id = self.thread_id.0.into();
        header.phase = match self.phase {
            Phase::Prompt => format::PHASE_PROMPT,
            Phase::Generate => format::PHASE_GENERATE,
        };
        header.num_sources = self.sources.0.len() as u8;
        header.op = op::code(&self.operation_type).unwrap_or(op::NAMED_IN_TRAILER);
        if header.op == op::NAMED_IN_TRAILER {
            record.trailer = Trailer::default();
            record.trailer.set_op_name(name(&self.operation_type)?);
        }
        record.dst_name = name(&self.dst_name)?;
        for (slot, source) in record.sources.iter_mut().zip(&self.sources.0) {
            *slot = source.encode()?;
        }
        let ids = self.expert_ids.as_ref().map_or(&[][..], |ids| &ids.0);
        let count = self.num_experts.map_or(ids.len(), |count| ids.len().min(count.0.into()));
        record.num_experts = count as u8;
        for (slot, id) in record.expert_ids.iter_mut().zip(ids) {
            *slot = id.0.into();
        }
        check_record(&record).map_err(|damage| damage.to_string())?;
        Ok(record)
    }
}

impl EntrySource<'_> {
    fn encode(&self) -> Result<Source<{ format::NAME_BYTES }>, String> {
        let mut source = Source::new_zeroed();
        source.name = name(&self.name)?;
        let data = &mut source.data;
        if !self.tensor_ptr.is_empty() {
            let ptr = u64::from_str_radix(self.tensor_ptr.trim_start_matches("0x"), 16);
            data.ptr =
                ptr.map_err(|_| format!("has tensor_ptr {}", excerpt(&self.tensor_ptr)))?.into();
        }
        // The tracer's sizes wrap in the same way.
        data.size = (self.size_bytes.0 as u32).into();
        data.registry_index = format::NO_REGISTRY_INDEX.into();
        let (memory, offset) = match self.memory_source {
            Memory::Disk => (
                format::MEMORY_DISK,
                self.disk_offset.ok_or("has a DISK source without disk_offset")?,
            ),
            Memory::Buffer => (format::MEMORY_BUFFER, self.buffer_id.unwrap_or_default()),
        };
        (data.memory, data.offset) = (memory, offset.0.into());
        Ok(source)
    }
}

fn name<const N: usize>(text: &str) -> Result<Name<N>, String> {
    match text.len() <= N {
        true => Ok(Name::new(text)),
        false => Err(format!("has a name over the limit of {N} bytes: {}", excerpt(text))),
    }
}
