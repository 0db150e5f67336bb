//! A recording: [`MAGIC`], [`VERSION`], and then an [`Item`] in each [`block`]. Items are CBOR, in which
//! a struct is an array of its numbered fields. `docs/recording-format.md` describes it for others.

pub mod block;
mod pass;
mod setup;
pub mod v1;

use std::ops::Range;

use half::f16;
use minicbor::{Decode, Encode};

pub use self::pass::{Choices, Cost, Counts, Kind, Pass, Router, Sum, Token};
pub use self::setup::{Buffer, Home, Setup};
use crate::gguf::Header;

/// CBOR's own tag, and a text.
pub const MAGIC: &[u8] = b"\xD9\xD9\xF7\x76tensor_trace recording";
/// Fields may be added at the end of a struct. Any other change takes a new version.
pub const VERSION: u8 = 2;
pub const ENDING: &str = ".ttr";

/// A file opens with the first three.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Item {
    #[n(0)]
    Start(#[n(0)] Start),
    #[n(1)]
    Model(#[n(0)] Vec<Shard>),
    /// A later one replaces it.
    #[n(2)]
    Setup(#[n(0)] Box<Setup>),
    #[n(3)]
    Pass(#[n(0)] Box<Pass>),
    /// The number of a draft that the program has accepted.
    #[n(4)]
    Kept(#[n(0)] u64),
    #[n(5)]
    Weights(#[n(0)] Weights),
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Start {
    /// The number of the file's first pass.
    #[n(0)]
    pub first_pass: u64,
    #[n(1)]
    pub keeps_text: bool,
    /// Every pass of the file begins within this, in microseconds since 1970.
    #[n(2)]
    pub span: Option<[i64; 2]>,
}

/// One of the model's files.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Shard {
    #[n(0)]
    pub file_name: String,
    #[n(1)]
    pub file_bytes: u64,
    /// Without the tokenizer.
    #[n(2)]
    pub header: Header,
}

/// The routers' mean weights for many tokens of one kind.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Weights {
    #[n(0)]
    pub kind: Kind,
    /// By their numbers. Tokens of other kinds lie among them.
    #[n(1)]
    pub tokens: Range<u64>,
    #[n(2)]
    pub layers: Vec<Means>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Means {
    #[n(0)]
    pub layer: i16,
    /// A 16-bit float for each expert. NaN stands for one that is unknown.
    #[cbor(n(1), with = "minicbor::bytes")]
    means: Vec<u8>,
}

impl Means {
    pub fn new(layer: i16, means: impl Iterator<Item = f32>) -> Self {
        Self { layer, means: means.flat_map(|mean| f16::from_f32(mean).to_le_bytes()).collect() }
    }

    pub fn of(&self, expert: usize) -> f32 {
        floats(self.means.get(2 * expert..).unwrap_or_default()).next().unwrap_or(f32::NAN)
    }
}

#[inline]
fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|pair| f16::from_le_bytes(*pair).to_f32())
}
