//! How llama.cpp was set up, and on what machine. No field can hold a key or a prompt.

use minicbor::{Decode, Encode};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Setup {
    /// The first six are llama.cpp's `-c`, `-b`, `-ub`, `-np`, `-t` and `-tb`, as it settled them.
    #[n(0)]
    pub context: Option<u32>,
    #[n(1)]
    pub batch: Option<u32>,
    #[n(2)]
    pub micro_batch: Option<u32>,
    #[n(3)]
    pub sequences: Option<u32>,
    #[n(4)]
    pub threads: Option<u32>,
    #[n(5)]
    pub batch_threads: Option<u32>,
    #[n(6)]
    pub key_type: Option<String>,
    #[n(7)]
    pub value_type: Option<String>,
    #[n(8)]
    pub build: Option<String>,
    /// Within any cgroup's limit: all, and what was available before the model was loaded.
    #[n(9)]
    pub ram_bytes: Option<u64>,
    #[n(10)]
    pub available_ram_bytes: Option<u64>,
    /// Of the disk that the model is on.
    #[n(11)]
    pub read_ahead_bytes: Option<u64>,
    #[n(12)]
    pub buffers: Vec<Buffer>,
}

/// One of ggml's kinds of memory, such as `CPU_Mapped` or `CUDA0`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Buffer {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub weights: Vec<String>,
    /// The layers whose KV cache or recurrent state it holds.
    #[n(2)]
    pub cached_layers: Vec<i16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    /// In the model's file, which alone can stay on disk, be prefetched or be pinned.
    Mapped,
    Repacked,
    Copied,
    Device,
}

impl Home {
    pub fn of_buffer(name: &[u8]) -> Self {
        match name {
            b"CPU_Mapped" => Self::Mapped,
            b"CPU" => Self::Copied,
            name if name.ends_with(b"_Host") => Self::Copied,
            name if name.starts_with(b"CPU_") || name == b"AMX" => Self::Repacked,
            _ => Self::Device,
        }
    }
}

impl Setup {
    pub fn buffers_in(&self, home: Home) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().filter(move |buffer| Home::of_buffer(buffer.name.as_bytes()) == home)
    }
}
