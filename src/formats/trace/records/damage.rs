//! What no tracer writes. Records have no checksum, so only impossible values show damage.

use std::fmt;

use tensor_trace_format::{Header, MAX_LOGGED_EXPERTS, MAX_SOURCES, NO_LAYER, Record, Source};
use zerocopy::IntoBytes;

/// Over a year.
const MAX_DURATION_NS: u64 = 1 << 55;

#[derive(Debug, PartialEq, Eq)]
pub enum Damage {
    TooLarge { field: &'static str, value: u64, max: u64 },
    BlankSource(usize),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge { field, value, max } => {
                write!(f, "is damaged: {field} is {value}, and at most {max} is valid")
            }
            Self::BlankSource(index) => write!(f, "is damaged: source {index} is all zeros"),
        }
    }
}

#[inline]
fn at_most(field: &'static str, value: impl Into<u64>, max: u64) -> Result<(), Damage> {
    let value = value.into();
    if value <= max { Ok(()) } else { Err(Damage::TooLarge { field, value, max }) }
}

#[inline]
pub fn check_header(header: &Header) -> Result<(), Damage> {
    at_most("num_sources", header.num_sources, MAX_SOURCES as u64)?;
    at_most("phase", header.phase, 1)?;
    at_most("timestamp_ns", header.timestamp_ns.get(), i64::MAX as u64)?;
    at_most("token_id", header.token_id.get(), i32::MAX as u64)?;
    let layer = header.layer_id.get();
    at_most("layer_id", if layer == NO_LAYER { 0 } else { layer }, i16::MAX as u64)
}

#[inline]
pub fn check_record(record: &Record) -> Result<(), Damage> {
    check_header(&record.header)?;
    for (index, source) in record.sources().iter().enumerate() {
        at_most("a source's memory", source.data.memory, 1)?;
        at_most("a source's offset", source.data.offset.get(), i64::MAX as u64)?;
        if is_blank(source) {
            return Err(Damage::BlankSource(index));
        }
    }
    at_most("duration_ns", record.trailer.duration_ns().unwrap_or(0), MAX_DURATION_NS)?;
    at_most("num_experts", record.num_experts, MAX_LOGGED_EXPERTS as u64)
}

#[inline]
fn is_blank<const N: usize>(source: &Source<N>) -> bool {
    source.data.ptr == 0 && is_zero(source.as_bytes())
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |seen, byte| seen | byte) == 0
}

/// Whether `last` stops short of what `earlier` records lead one to expect. The tracer copies a
/// record from front to back over zeros, with no commit mark.
pub fn is_half_written(last: &Record, earlier: &[Record]) -> bool {
    if check_header(&last.header).is_err() {
        return false;
    }
    let ends_its_sources = |record: &Record| {
        record.sources().last().map(|source| source.data.registry_index.get() != 0)
    };
    let lacks_ids = tensor_trace_format::op::is_routed(last.header.op) && last.num_experts == 0;
    let previous_like_it = earlier.iter().rfind(|record| record.header.op == last.header.op);
    is_zero(&last.as_bytes()[std::mem::offset_of!(Header, op)..])
        || (last.header.num_sources == 0 && is_zero(&last.dst_name.0) && !earlier.is_empty())
        || last.sources().last().is_some_and(|source| is_zero(source.data.as_bytes()))
        || (ends_its_sources(last) == Some(false)
            && earlier.iter().rev().find_map(ends_its_sources) == Some(true))
        || (lacks_ids && previous_like_it.is_some_and(|record| record.num_experts > 0))
}
