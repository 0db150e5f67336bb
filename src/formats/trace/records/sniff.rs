//! Tells a binary trace's record size from its first records, since it has no magic number.

use tensor_trace_format::{Header, Record};
use zerocopy::{FromBytes, IntoBytes};

use super::Layout;
use super::damage::{check_header, check_record, is_zero};
use crate::files::Head;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sniffed {
    Records(Layout),
    /// The 64- and 128-byte layouts, which log one tensor a record.
    Early,
    /// Nothing here speaks for or against a layout.
    Blank,
    Unknown,
}

pub fn is_binary(head: &Head) -> bool {
    head.text.is_none() && matches!(sniff(head.bytes), Sniffed::Records(_))
}

pub fn is_early(head: &Head) -> bool {
    head.text.is_none() && sniff(head.bytes) == Sniffed::Early
}

/// `sample` must start at a multiple of 1024 bytes.
pub fn sniff(sample: &[u8]) -> Sniffed {
    if [64, 128].into_iter().any(|stride| has_timestamps_every(stride, sample)) {
        return Sniffed::Early;
    }
    let (full, short) = (Tally::of(Layout::Full, sample), Tally::of(Layout::Short, sample));
    // Every fourth short record starts where a full one would, so a tie goes to the full layout.
    let (layout, best) =
        if short.lead() > full.lead() { (Layout::Short, &short) } else { (Layout::Full, &full) };
    match *best {
        Tally { sound: 1.., .. } if best.sound * 3 >= best.damaged => Sniffed::Records(layout),
        _ if is_one_record_at_most(sample) || (full.damaged == 0 && sample.len() >= 1024) => {
            Sniffed::Blank
        }
        _ => Sniffed::Unknown,
    }
}

#[derive(Default)]
struct Tally {
    sound: i64,
    damaged: i64,
}

impl Tally {
    fn of(layout: Layout, sample: &[u8]) -> Self {
        let mut tally = Self::default();
        for record in layout.records(sample, &mut Vec::new()) {
            // Misaligned records and foreign data often pass for ops that have no sources.
            let is_bare = record.header.num_sources == 0;
            let is_clean =
                check_record(record).is_ok() && (!is_bare || is_zero(record.sources.as_bytes()));
            match (is_clean, has_readable_names(record)) {
                (true, true) => tally.sound += 1,
                (true, false) if is_bare && is_zero(&record.dst_name.0) => {}
                _ => tally.damaged += 1,
            }
        }
        tally
    }

    fn lead(&self) -> i64 {
        self.sound - self.damaged
    }
}

fn has_readable_names(record: &Record) -> bool {
    let names = || record.sources().iter().map(|source| &source.name).chain([&record.dst_name]);
    names().any(|name| !name.bytes().is_empty())
        && names().all(|name| name.bytes().iter().all(|byte| *byte >= b' ' || *byte == b'\t'))
}

/// As when a writer has just begun.
fn is_one_record_at_most(sample: &[u8]) -> bool {
    let (first, rest) = sample.split_at(sample.len().min(Layout::Full.record_bytes()));
    let starts_well = Header::ref_from_prefix(first)
        .is_ok_and(|(header, _)| !header.is_empty() && check_header(header).is_ok());
    is_zero(rest) && (starts_well || is_zero(first))
}

fn has_timestamps_every(stride: usize, sample: &[u8]) -> bool {
    const HOUR_NS: u64 = 3_600_000_000_000;
    let words = sample.chunks_exact(stride).filter_map(|record| record.first_chunk());
    let mut times: Vec<_> = words.map(|word| u64::from_le_bytes(*word)).take(16).collect();
    let written = sample.iter().rposition(|byte| *byte != 0).map_or(0, |last| last / stride + 1);
    times.truncate(written);
    let follows =
        |pair: &[u64]| pair[0] > 0 && (pair[0]..pair[0].saturating_add(HOUR_NS)).contains(&pair[1]);
    times.len() > 1 && times[0] < times[times.len() - 1] && times.windows(2).all(follows)
}
