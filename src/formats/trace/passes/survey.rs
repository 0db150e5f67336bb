//! One close look at a block: which records are sound, their layers, and their passes.

use tensor_trace_format::{MEMORY_DISK, Record};
use zerocopy::little_endian::U64;

use super::stretch::{self, Stretch};
use crate::error::Result;
use crate::formats::names;
use crate::formats::trace::records::{Block, check_record};

#[derive(Debug, Default)]
pub struct Survey {
    /// For each record up to the last sound one.
    summaries: Vec<Summary>,
    pub stretches: Vec<Stretch>,
    pub first_timestamp: Option<U64>,
}

/// What would cost a scan a cache miss or a parse for every record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// The layer that the record names; negative for none.
    layer: i16,
    pub num_experts: u8,
    /// The number of sources, and the flags.
    bits: u8,
}

const IS_SOUND: u8 = 0x80;
const READS_DISK: u8 = 0x40;
const IS_RECORDED: u8 = 0x20;
const NUM_SOURCES: u8 = 0x07;

impl Summary {
    #[inline]
    fn of(record: &Record, layer: Option<i16>) -> Self {
        let reads_disk = record.sources().iter().any(|source| source.data.memory == MEMORY_DISK);
        let bits = record.sources().len() as u8
            | IS_SOUND
            | if reads_disk { READS_DISK } else { 0 }
            | if record.trailer.pass().is_some() { IS_RECORDED } else { 0 };
        Self { layer: layer.unwrap_or(-1), num_experts: record.num_experts, bits }
    }

    #[inline]
    pub fn num_sources(self) -> usize {
        usize::from(self.bits & NUM_SOURCES)
    }

    #[inline]
    pub fn reads_disk(self) -> bool {
        self.bits & READS_DISK != 0
    }

    /// Whether our recorder wrote it, so that its trailer is worth a look.
    #[inline]
    pub fn is_recorded(self) -> bool {
        self.bits & IS_RECORDED != 0
    }

    #[inline]
    pub fn layer(self) -> Option<i16> {
        (self.layer >= 0).then_some(self.layer)
    }
}

impl Survey {
    pub fn of(block: &Block, ignore_errors: bool) -> Result<Self> {
        let mut survey = Self::default();
        for (position, record) in block.records.iter().enumerate() {
            if record.header.is_empty() {
                continue;
            }
            let entry = block.first_entry + position as u64;
            match check_record(record) {
                Ok(()) => {}
                Err(_) if ignore_errors => continue,
                Err(damage) => return Err(block.layout.damaged(block.path, entry, damage)),
            }
            let layer = named_layer(record);
            survey.summaries.resize(position, Summary::default());
            survey.summaries.push(Summary::of(record, layer));
            survey.first_timestamp.get_or_insert(record.header.timestamp_ns);
            stretch::append(&mut survey.stretches, Stretch::of(entry, record, layer));
        }
        Ok(survey)
    }

    /// With the position of each in its block.
    #[inline]
    pub fn sound_records(&self) -> impl Iterator<Item = (usize, Summary)> {
        self.summaries
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, summary)| summary.bits & IS_SOUND != 0)
    }

    pub fn fits(&self, block: &Block) -> bool {
        let first = self.sound_records().next().and_then(|(at, _)| block.records.get(at));
        self.summaries.len() <= block.records.len()
            && first.map(|record| record.header.timestamp_ns) == self.first_timestamp
    }
}

#[inline]
fn named_layer(record: &Record) -> Option<i16> {
    record
        .header
        .layer()
        .or_else(|| names::layer(&String::from_utf8_lossy(record.dst_name.bytes())))
}
