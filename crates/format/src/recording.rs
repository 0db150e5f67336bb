//! A recording: a CBOR sequence (RFC 8742) of [`MAGIC`], [`VERSION`], a list of [`Shard`]s, and then
//! a [`Pass`] after another. Each struct is an array of its numbered fields.

use half::f16;
use minicbor::{Decode, Encode};

use crate::gguf::Header;

/// CBOR's own tag, and a text.
pub const MAGIC: &[u8] = b"\xD9\xD9\xF7\x76tensor_trace recording";
/// Fields may be added at the end of a struct. Any other change takes a new version.
pub const VERSION: u8 = 1;
pub const ENDING: &str = ".ttr";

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

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Pass {
    #[n(0)]
    pub cost: Cost,
    #[n(1)]
    pub tokens: Vec<Token>,
    /// By router, then token, then rank.
    #[cbor(n(2), with = "minicbor::bytes")]
    ids: Vec<u8>,
    /// 16-bit floats, one for each id. NaN stands for none.
    #[cbor(n(3), with = "minicbor::bytes")]
    weights: Vec<u8>,
    /// Left out where they are those of the pass before.
    #[n(4)]
    pub routers: Option<Vec<Router>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Cost {
    /// On CLOCK_MONOTONIC.
    #[n(0)]
    pub start_ns: u64,
    #[n(1)]
    pub duration_ns: u64,
    /// These two are the whole process's, while the pass ran.
    #[n(2)]
    pub major_faults: Option<u64>,
    #[n(3)]
    pub disk_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Token {
    #[n(0)]
    pub kind: Kind,
    /// Whether the model predicts what follows it.
    #[n(1)]
    pub is_output: bool,
    #[n(2)]
    pub sequence: Option<i32>,
    #[n(3)]
    pub position: Option<i32>,
    #[n(4)]
    pub vocab_id: Option<i32>,
    #[n(5)]
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Kind {
    #[n(0)]
    Warmup,
    #[default]
    #[n(1)]
    Prompt,
    #[n(2)]
    Decode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Router {
    #[n(0)]
    pub layer: i16,
    /// An id takes one byte for up to 256, and else two.
    #[n(1)]
    pub experts: u16,
    #[n(2)]
    pub top_k: u16,
    /// How many weights an expert has a slice of.
    #[n(3)]
    pub stacks: u8,
    /// llama.cpp runs the last layer only for the tokens that are outputs.
    #[n(4)]
    pub is_for_outputs: bool,
}

impl Router {
    fn id_bytes(self) -> usize {
        if self.experts <= 256 { 1 } else { 2 }
    }

    pub fn routes(self, token: &Token) -> bool {
        token.is_output || !self.is_for_outputs
    }
}

/// What a router chose in a pass, and has not yet given out.
pub struct Choices<'a> {
    pub router: Router,
    ids: &'a [u8],
    weights: &'a [u8],
}

impl Pass {
    pub fn new(cost: Cost, tokens: Vec<Token>) -> Self {
        Self { cost, tokens, ..Self::default() }
    }

    pub fn add(&mut self, router: Router, id: u16, weight: f32) {
        self.ids.extend(&id.to_le_bytes()[..router.id_bytes()]);
        self.weights.extend(f16::from_f32(weight).to_le_bytes());
    }

    /// `None` unless these routers and the tokens account for all ids and weights.
    pub fn choices(&self, routers: &[Router]) -> Option<Vec<Choices<'_>>> {
        let (mut ids, mut weights) = (&self.ids[..], &self.weights[..]);
        let outputs = self.tokens.iter().filter(|token| token.is_output).count();
        let mut all = Vec::with_capacity(routers.len());
        for &router in routers {
            let rows = if router.is_for_outputs { outputs } else { self.tokens.len() };
            let count = rows * usize::from(router.top_k);
            let ids = ids.split_off(..count * router.id_bytes())?;
            all.push(Choices { router, ids, weights: weights.split_off(..2 * count)? });
        }
        (ids.is_empty() && weights.is_empty()).then_some(all)
    }
}

impl<'a> Choices<'a> {
    /// For the next token that the router [routes](Router::routes).
    #[inline]
    pub fn next_token(&mut self) -> Ranked<'a> {
        let count = usize::from(self.router.top_k);
        let ids = self.ids.split_off(..count * self.router.id_bytes()).unwrap_or_default();
        Ranked { ids, weights: self.weights.split_off(..2 * count).unwrap_or_default() }
    }
}

/// A token's choices in a layer, best first.
pub struct Ranked<'a> {
    ids: &'a [u8],
    weights: &'a [u8],
}

impl Ranked<'_> {
    #[inline]
    pub fn add_ids_to(&self, ids: &mut Vec<i32>) {
        let pairs = self.ids.as_chunks().0.iter();
        match self.ids.len() == self.weights.len() {
            true => ids.extend(pairs.map(|pair| i32::from(u16::from_le_bytes(*pair)))),
            false => ids.extend(self.ids.iter().map(|id| i32::from(*id))),
        }
    }

    pub fn weights(&self) -> impl Iterator<Item = f32> {
        self.weights.as_chunks().0.iter().map(|pair| f16::from_le_bytes(*pair).to_f32())
    }
}

/// All that comes before the first pass.
pub fn start(shards: &[Shard]) -> Vec<u8> {
    [MAGIC, &[VERSION], &encoded(&shards)].concat()
}

pub fn encoded(item: &impl Encode<()>) -> Vec<u8> {
    minicbor::to_vec(item).expect("writing to memory can't fail")
}
