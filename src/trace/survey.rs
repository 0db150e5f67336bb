//! One close look at a block: which records are sound, their layers, and their passes.

use tensor_trace_format::Record;
use zerocopy::little_endian::U64;

use super::Block;
use super::damage::check_record;
use super::passes::{self, Stretch};
use crate::error::Result;
use crate::names;

const SKIPPED: i16 = -2;
const NO_LAYER: i16 = -1;

#[derive(Debug, Default)]
pub struct Survey {
    /// For each record up to the last sound one: the layer that it names, or a marker.
    layers: Vec<i16>,
    pub stretches: Vec<Stretch>,
    pub first_timestamp: Option<U64>,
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
            survey.layers.resize(position, SKIPPED);
            survey.layers.push(layer.unwrap_or(NO_LAYER));
            survey.first_timestamp.get_or_insert(record.header.timestamp_ns);
            passes::append(&mut survey.stretches, Stretch::of(entry, record, layer));
        }
        Ok(survey)
    }

    /// The position of each sound record in its block, and the layer that it names.
    #[inline]
    pub fn sound_records(&self) -> impl Iterator<Item = (usize, Option<i16>)> {
        let sound = self.layers.iter().enumerate().filter(|(_, layer)| **layer != SKIPPED);
        sound.map(|(position, layer)| (position, (*layer != NO_LAYER).then_some(*layer)))
    }

    pub fn fits(&self, block: &Block) -> bool {
        let first = self.sound_records().next().and_then(|(at, _)| block.records.get(at));
        self.layers.len() <= block.records.len()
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
