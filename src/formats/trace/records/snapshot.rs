//! A mapped trace as it stood at one moment, while its writer may append to it or start again.

use std::fs::File;
use std::ops::Range;

use tensor_trace_format::Record;

use super::block::BLOCK_RECORDS;
use super::damage::{is_half_written, is_zero};
use super::{Block, Layout};
use crate::error::{Error, InFile, Result};
use crate::files::{self, Mapping};

/// More empty records than a file system allocates ahead of a writer.
const SLACK_RECORDS: usize = 4096;
/// Enough records to include the previous op of each kind.
const CONTEXT_RECORDS: usize = 64;

pub struct Snapshot {
    path: String,
    layout: Layout,
    mapping: Mapping,
    extent: Extent,
}

/// Where the records are, in positions of whole records.
struct Extent {
    blocks: Vec<Range<usize>>,
    /// One past the last record that the search found. A real zero tail isn't searched through, so
    /// later blocks may still hold records after a gap.
    end: usize,
    /// Where a writer's next record would go: `end`, or after a half-written record there.
    next: usize,
    records: u64,
    /// The positions and timestamps of the first and last record, which name the run.
    landmarks: Vec<(usize, u64)>,
    /// The bytes from the last record through `next`.
    edge: (Range<usize>, Vec<u8>),
}

impl Snapshot {
    pub fn take(path: &str, file: &File, layout: Layout, ignore_errors: bool) -> Result<Self> {
        let mapping = Mapping::new(file).in_file(path)?;
        let data = files::data_ranges(file).in_file(path)?;
        let extent = mapping.read(|bytes| {
            let slots = Slots { bytes, layout };
            let rest = &bytes[slots.len() * layout.record_bytes()..];
            match is_zero(rest)
                || ignore_errors
                || files::is_being_written(file, bytes.len() as u64)
            {
                true => Ok(Extent::find(slots, &data)),
                false => Err(layout.cut_off(path, slots.len() as u64, rest.len())),
            }
        });
        let extent = extent.ok_or_else(|| Error::file_changed(path))??;
        Ok(Self { path: path.to_owned(), layout, mapping, extent })
    }

    pub fn blocks(&self) -> usize {
        self.extent.blocks.len()
    }

    pub fn estimated_records(&self) -> u64 {
        self.extent.records
    }

    /// Whether a new snapshot would find the same run, no longer than it was.
    pub fn is_current(&self) -> bool {
        let (range, edge) = &self.extent.edge;
        self.read(|slots| Ok(slots.bytes[range.clone()] == *edge)) == Ok(true)
    }

    pub fn with_block<T>(
        &self,
        number: usize,
        scratch: &mut Vec<Record>,
        look: impl FnOnce(&Block) -> Result<T>,
    ) -> Result<T> {
        self.read(|slots| {
            let mut range = self.extent.blocks[number].clone();
            // Past the end lie either records after a gap or ones too new for this snapshot. The
            // order of these two looks matters: a writer fills `next` before anything later.
            if range.start >= self.extent.end
                && (!range.clone().any(|slot| slots.is_used(slot))
                    || slots.is_used(self.extent.next))
            {
                range.end = range.start;
            }
            let first_entry = range.start as u64;
            let records = self.layout.records(slots.bytes_of(range), scratch);
            look(&Block { path: &self.path, layout: self.layout, first_entry, records })
        })
    }

    /// A rewritten file raises no fault, so the landmarks are checked after every read.
    fn read<T>(&self, look: impl FnOnce(Slots) -> Result<T>) -> Result<T> {
        let outcome = self.mapping.read(|bytes| {
            let slots = Slots { bytes, layout: self.layout };
            let outcome = look(slots);
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
            let stands = |(slot, timestamp): &(usize, u64)| slots.timestamp(*slot) == *timestamp;
            self.extent.landmarks.iter().all(stands).then_some(outcome)
        });
        outcome.flatten().unwrap_or_else(|| Err(Error::file_changed(&self.path)))
    }
}

impl Extent {
    fn find(slots: Slots, data: &[Range<u64>]) -> Self {
        let used = slots.covering(data);
        let first = used.iter().cloned().flatten().find(|slot| slots.is_used(*slot));
        // Taken before the end is sought, so that a restart in between shows as a change.
        let mut landmarks = Vec::from_iter(first.map(|slot| (slot, slots.timestamp(slot))));
        let next = first.map_or(0, |first| slots.find_end(first, &used));
        let end = if slots.ends_half_written(next) { next - 1 } else { next };
        landmarks.extend(end.checked_sub(1).map(|last| (last, slots.timestamp(last))));

        let before = used.iter().map(|range| range.start..range.end.min(end));
        let after = used.iter().map(|range| range.start.max(next + 1)..range.end);
        let blocks = before.clone().chain(after).flat_map(|range| {
            let starts = range.clone().step_by(BLOCK_RECORDS);
            starts.map(move |start| start..range.end.min(start + BLOCK_RECORDS))
        });
        let size = slots.layout.record_bytes();
        let edge = end.saturating_sub(1) * size..slots.bytes.len().min((next + 1) * size);
        let mut edge_bytes = slots.bytes[edge.clone()].to_vec();
        // Whatever has arrived past `end` since the search isn't in this snapshot.
        edge_bytes[end * size - edge.start..].fill(0);
        Self {
            blocks: blocks.collect(),
            end,
            next,
            records: before.map(|range| range.len() as u64).sum(),
            landmarks,
            edge: (edge, edge_bytes),
        }
    }
}

/// A mapping seen as places for records.
#[derive(Clone, Copy)]
struct Slots<'a> {
    bytes: &'a [u8],
    layout: Layout,
}

impl<'a> Slots<'a> {
    fn len(self) -> usize {
        self.bytes.len() / self.layout.record_bytes()
    }

    fn bytes_of(self, slots: Range<usize>) -> &'a [u8] {
        let size = self.layout.record_bytes();
        &self.bytes[slots.start * size..slots.end * size]
    }

    /// Zero past the end of the file.
    fn timestamp(self, slot: usize) -> u64 {
        let record = self.bytes.get(slot * self.layout.record_bytes()..);
        record.and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
    }

    fn is_used(self, slot: usize) -> bool {
        self.timestamp(slot) != 0
    }

    /// The slots that start inside the byte ranges.
    fn covering(self, data: &[Range<u64>]) -> Vec<Range<usize>> {
        let slot = |byte: u64| (byte as usize).div_ceil(self.layout.record_bytes()).min(self.len());
        data.iter().map(|range| slot(range.start)..slot(range.end)).collect()
    }

    /// Looks back from the end of the data, and failing that bisects a long tail of real zeros.
    fn find_end(self, first: usize, used: &[Range<usize>]) -> usize {
        let mut backwards = used.iter().cloned().flatten().rev().take(SLACK_RECORDS);
        if let Some(last) = backwards.find(|slot| self.is_used(*slot)) {
            return last + 1;
        }
        let (mut last, mut empty) = (first, used.last().map_or(first + 1, |range| range.end));
        while empty - last > 1 {
            let middle = last.midpoint(empty);
            *(if self.is_used(middle) { &mut last } else { &mut empty }) = middle;
        }
        empty
    }

    fn ends_half_written(self, end: usize) -> bool {
        let mut scratch = Vec::new();
        let bytes = self.bytes_of(end.saturating_sub(CONTEXT_RECORDS)..end);
        let last = self.layout.records(bytes, &mut scratch).split_last();
        last.is_some_and(|(last, earlier)| is_half_written(last, earlier))
    }
}
