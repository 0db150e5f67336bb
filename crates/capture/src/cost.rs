//! What a pass takes, in time and from the disk.

use std::time::SystemTime;

use nix::sys::resource::{Usage, UsageWho, getrusage};
use nix::time::{ClockId, clock_gettime};
use tensor_trace_format::recording::Cost;

/// Linux counts reads in these. macOS counts requests, which says nothing of bytes.
const BLOCK_BYTES: Option<u64> = if cfg!(target_os = "linux") { Some(512) } else { None };

pub struct Meter {
    usage: Option<Usage>,
    start_ns: u64,
}

impl Meter {
    pub fn start() -> Self {
        Self { usage: getrusage(UsageWho::RUSAGE_SELF).ok(), start_ns: now_ns() }
    }

    pub fn stop(&self) -> Cost {
        let duration_ns = now_ns() - self.start_ns;
        let usages = self.usage.zip(getrusage(UsageWho::RUSAGE_SELF).ok());
        let growth = |count: fn(&Usage) -> i64| {
            usages.and_then(|(before, after)| u64::try_from(count(&after) - count(&before)).ok())
        };
        Cost {
            start_ns: self.start_ns,
            duration_ns,
            major_faults: growth(Usage::major_page_faults),
            disk_bytes: growth(Usage::block_reads)
                .zip(BLOCK_BYTES)
                .map(|(blocks, bytes)| blocks * bytes),
        }
    }
}

/// The wall clock, in microseconds since 1970.
pub fn now_us() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64)
}

/// Block traces use this clock too.
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("every system has this clock");
    now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64
}
