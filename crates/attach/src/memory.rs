//! Where weights are, and how much memory there is for them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tensor_trace_capture::ggml::Tensor;

use crate::process::say;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    /// In the model's file, which alone can be prefetched or pinned.
    Mapped,
    Repacked,
    Copied,
    Device,
}

impl Home {
    pub fn of(weight: Tensor) -> Self {
        match weight.buffer_name() {
            b"CPU_Mapped" => Self::Mapped,
            b"CPU" => Self::Copied,
            name if name.ends_with(b"_Host") => Self::Copied,
            name if name.starts_with(b"CPU_") || name == b"AMX" => Self::Repacked,
            _ => Self::Device,
        }
    }

    /// Ends a sentence about weights that aren't mapped.
    pub fn cure(self) -> &'static str {
        match self {
            Self::Mapped => "",
            Self::Repacked => "llama.cpp has repacked them into a copy. Pass it --no-repack",
            Self::Copied => "llama.cpp has copied them to RAM. Leave out --no-mmap and --direct-io",
            Self::Device => {
                "they are on a GPU, where they need no disk. To keep experts in the file, pass --cpu-moe"
            }
        }
    }
}

/// Experts on a GPU beside others in the file are just as the user meant.
pub fn explain_unmapped_experts(nodes: &[Tensor]) {
    let stacks = nodes
        .iter()
        .filter(|node| node.op_name() == "MUL_MAT_ID")
        .filter_map(|node| node.source(0));
    let homes: BTreeSet<_> = stacks
        .filter(|stack| !stack.name().windows(6).any(|part| part == b".lora_"))
        .map(Home::of)
        .collect();
    let is_news =
        |home: &&Home| **home != Home::Mapped && (**home != Home::Device || homes.len() == 1);
    if let Some(home) = homes.iter().find(is_news) {
        say(&format!("experts aren't prefetched, since {}", home.cure()));
    }
}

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

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
