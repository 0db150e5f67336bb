//! blkparse's default output:
//!
//! ```text
//! 259,0    1       17     0.000213480  4711  D  RA 278528 + 256 [llama-cli]
//! ```

use super::{ACTIONS, Event, Letters, SECTOR_BYTES};
use crate::error::{Result, excerpt};
use crate::files::text::Lines;

pub struct Reader {
    lines: Lines,
    has_seen_blkparse: bool,
    first_other_line: Option<crate::error::Error>,
}

impl Reader {
    pub fn new(lines: Lines) -> Self {
        Self { lines, has_seen_blkparse: false, first_other_line: None }
    }

    fn next_event(&mut self) -> Result<Option<Event>> {
        const EXPECTED: &str =
            "isn't an event in blkparse's default format; run blkparse without -f";
        while let Some(line) = self.lines.next_line()? {
            let line = line.trim();
            let unexpected = || self.lines.error(format!("{} {EXPECTED}", excerpt(line)));
            // Summaries and titles start with a word, and hold no time in nanoseconds.
            let starts_like_one = line.starts_with(|c: char| c.is_ascii_digit())
                && (self.has_seen_blkparse || starts_with_device(line));
            if starts_like_one || holds_a_time(line) || ends_like_one(line) {
                let event = parse(line).ok_or_else(unexpected)?;
                self.has_seen_blkparse = true;
                if event.is_some() {
                    return Ok(event);
                }
            } else if line.starts_with("Input file ") {
                self.has_seen_blkparse = true;
            } else if !line.is_empty() && self.first_other_line.is_none() {
                self.first_other_line = Some(unexpected());
            }
        }
        self.first_other_line.take().filter(|_| !self.has_seen_blkparse).map_or(Ok(None), Err)
    }
}

impl Iterator for Reader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_event().transpose()
    }
}

fn device(field: &str) -> Option<(u32, u32)> {
    let (major, minor) = field.split_once(',')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

fn starts_with_device(line: &str) -> bool {
    line.split_ascii_whitespace().next().and_then(device).is_some()
}

/// With sectors and a process, or an error: `278528 + 256 [llama-cli]`.
fn ends_like_one(line: &str) -> bool {
    line.ends_with(']') && (line.contains(" + ") || line.split_ascii_whitespace().count() >= 8)
}

fn holds_a_time(line: &str) -> bool {
    line.split('.').skip(1).any(|rest| rest.bytes().take_while(u8::is_ascii_digit).count() == 9)
}

/// `Some(None)` for a message.
fn parse(line: &str) -> Option<Option<Event>> {
    let mut fields = line.split_ascii_whitespace();
    let device = device(fields.next()?)?;
    let (cpu, sequence) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (seconds, nanoseconds) =
        fields.next()?.split_once('.').filter(|(_, fraction)| fraction.len() == 9)?;
    let timestamp_ns = seconds
        .parse::<i64>()
        .ok()?
        .checked_mul(1_000_000_000)?
        .checked_add(nanoseconds.parse::<u32>().ok()?.into())?;
    let pid = fields.next()?.parse().ok()?;
    let action = match fields.next()? {
        "m" => return Some(None),
        letters => *ACTIONS.iter().find(|known| **known == letters)?,
    };
    let mut rwbs = Letters::default();
    fields.next()?.bytes().try_for_each(|letter| rwbs.push(letter))?;

    let (mut sector, mut size_bytes) = (None, None);
    if let (start, Some("+")) = (fields.next()?, fields.next()) {
        let sectors: u32 = fields.next()?.parse().ok()?;
        size_bytes = (sectors > 0).then(|| i64::from(sectors) * SECTOR_BYTES);
        sector = i64::try_from(start.parse::<u64>().ok()?).ok().filter(|_| sectors > 0);
    }
    // A line that was cut off would otherwise give a wrong size.
    let ending = line.rsplit_once('[').and_then(|(_, rest)| rest.split_once(']'));
    if ending.is_none() && !line.contains("<-") {
        return None;
    }
    let error = if matches!(action, "C" | "R") { Some(ending?.0.parse().ok()?) } else { None };
    Some(Some(Event {
        timestamp_ns,
        device,
        cpu,
        sequence,
        pid,
        action,
        rwbs,
        sector,
        size_bytes,
        error,
    }))
}
