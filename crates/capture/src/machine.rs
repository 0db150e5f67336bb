//! The machine's memory and disks, as far as Linux tells of them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Room {
    /// What could be had by dropping cached files, and all that there is.
    pub available: u64,
    pub total: u64,
}

/// The machine's, or less under a cgroup's limit. `None` off Linux.
pub fn room() -> Option<Room> {
    let machine = fs::read_to_string("/proc/meminfo").ok()?;
    let mut room = Room {
        available: field(&machine, "MemAvailable:")? << 10,
        total: field(&machine, "MemTotal:")? << 10,
    };
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/"));
    for group in own.into_iter().flat_map(|own| Path::new(own).ancestors()) {
        let read = |name| {
            fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join(name))
                .unwrap_or_default()
        };
        if let Some(limit) = ["memory.max", "memory.high"]
            .into_iter()
            .filter_map(|name| read(name).trim().parse::<u64>().ok())
            .min()
        {
            let statistics = read("memory.stat");
            let taken: u64 = ["anon", "shmem", "unevictable"]
                .into_iter()
                .filter_map(|name| field(&statistics, name))
                .sum();
            room = Room {
                available: room.available.min(limit.saturating_sub(taken)),
                total: room.total.min(limit),
            };
        }
    }
    Some(room)
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok())?)
}

/// How far the kernel reads around a fault in this file.
pub fn read_ahead_bytes(file: &Path) -> Option<u64> {
    let device = file.metadata().ok()?.dev();
    let (major, minor) = (
        (device >> 8 & 0xFFF) | (device >> 32 & 0xFFFF_F000),
        (device & 0xFF) | (device >> 12 & 0xFFFF_FF00),
    );
    // A partition has its disk's.
    let places =
        [format!("class/bdi/{major}:{minor}"), format!("dev/block/{major}:{minor}/../bdi")];
    let kibibytes = |place| fs::read_to_string(format!("/sys/{place}/read_ahead_kb")).ok();
    Some(places.iter().find_map(kibibytes)?.trim().parse::<u64>().ok()? << 10)
}
