//! One run through the model's layers. It can be read without any other item.

use half::f16;
use half::vec::HalfFloatVecExt;
use minicbor::{Decode, Encode};
use zerocopy::IntoBytes;

use super::floats;

/// Far more than any model or batch has. Sums take no room by the token, so these must be bounded.
const MAX_LAYER_BITS: usize = 1 << 15;
const MAX_TOKENS: u64 = 1 << 20;
const MAX_DECISIONS: u64 = 1 << 24;

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Pass {
    /// These two count through the run, from 0.
    #[n(0)]
    pub number: u64,
    #[n(1)]
    pub first_token: u64,
    /// When it began, in microseconds since 1970.
    #[n(2)]
    pub time_us: Option<i64>,
    #[n(3)]
    pub cost: Cost,
    #[n(4)]
    pub tokens: Vec<Token>,
    #[n(5)]
    routers: Vec<Routers>,
    /// By router, then by each token that isn't summed. A token's are best first if there are weights,
    /// and else ascending.
    #[cbor(n(6), with = "minicbor::bytes")]
    pub(super) ids: Vec<u8>,
    /// None, or a 16-bit float for each id. NaN stands for one that is unknown.
    #[cbor(n(7), with = "minicbor::bytes")]
    pub(super) weights: Vec<u8>,
    /// False if no token names an expert twice, as a router that goes by a table can.
    #[n(8)]
    pub may_repeat: bool,
    /// Whether the program had yet to look at the outputs of the pass before.
    #[n(9)]
    pub joins_last: bool,
    #[n(10)]
    pub sum: Option<Sum>,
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
    /// If it is given, this stands for so many tokens in a row, whose choices are only in a [`Sum`].
    #[n(6)]
    pub summed: Option<u32>,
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
    /// A guess of speculative decoding. It was generated only if an item says that it was kept.
    #[n(3)]
    Draft,
    /// A token that was kept before, and is run again since the drafts after it couldn't be taken back.
    #[n(4)]
    Repeat,
}

/// The choices of a pass's summed tokens, and of any earlier ones that were too few for a sum.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Sum {
    #[n(0)]
    pub tokens: u32,
    #[n(1)]
    pub layers: Vec<Counts>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Counts {
    #[n(0)]
    pub layer: i16,
    /// How many tokens the layer routed.
    #[n(1)]
    pub tokens: u32,
    /// How many of those chose each expert.
    #[n(2)]
    pub by_expert: Vec<u32>,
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

/// A router, and the later ones that differ from it in their layers alone.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct Routers {
    #[n(0)]
    first: Router,
    /// A bit for each layer from the first's on, lowest first.
    #[cbor(n(1), with = "minicbor::bytes")]
    layers: Vec<u8>,
}

impl Token {
    /// How many it stands for.
    pub fn count(&self) -> u32 {
        self.summed.unwrap_or(1)
    }
}

impl Router {
    pub fn id_bytes(self) -> usize {
        if self.experts <= 256 { 1 } else { 2 }
    }

    pub fn routes(self, token: &Token) -> bool {
        token.is_output || !self.is_for_outputs
    }
}

impl Routers {
    fn each(&self) -> impl Iterator<Item = Router> {
        let bits = 0..8 * self.layers.len();
        bits.filter(|bit| self.layers[bit / 8] >> (bit % 8) & 1 != 0)
            .map(|bit| Router { layer: self.first.layer.wrapping_add(bit as i16), ..self.first })
    }

    /// False if the router doesn't belong at their end.
    fn take(&mut self, router: Router) -> bool {
        let Ok(bit) = usize::try_from(i32::from(router.layer) - i32::from(self.first.layer)) else {
            return false;
        };
        let is_last = self.layers.len() <= bit / 8 + 1
            && self.layers.get(bit / 8).is_none_or(|byte| byte >> (bit % 8) == 0);
        let belongs = is_last && Router { layer: self.first.layer, ..router } == self.first;
        if belongs {
            self.layers.resize(bit / 8 + 1, 0);
            self.layers[bit / 8] |= 1 << (bit % 8);
        }
        belongs
    }
}

impl Pass {
    pub fn new(time_us: i64, tokens: Vec<Token>) -> Self {
        Self { time_us: Some(time_us), tokens, ..Self::default() }
    }

    /// The same pass with these tokens, and as yet no ids or weights.
    pub fn with_tokens(&self, tokens: Vec<Token>) -> Self {
        let (routers, ids, weights) = (self.routers.clone(), Vec::new(), Vec::new());
        Self { tokens, routers, ids, weights, sum: None, ..*self }
    }

    pub fn add_router(&mut self, router: Router) {
        if !self.routers.last_mut().is_some_and(|alike| alike.take(router)) {
            self.routers.push(Routers { first: router, layers: vec![1] });
        }
    }

    #[inline]
    pub fn add_ids(&mut self, router: Router, ids: &[u16]) {
        match router.id_bytes() {
            1 => self.ids.extend(ids.iter().map(|id| *id as u8)),
            _ => self.ids.extend(ids.iter().flat_map(|id| id.to_le_bytes())),
        }
    }

    pub fn add_weights(&mut self, weights: &[f32]) {
        self.weights.extend_from_slice(Vec::<f16>::from_f32_slice(weights).as_bytes());
    }

    pub fn is_ranked(&self) -> bool {
        !self.weights.is_empty()
    }

    /// Whether both have the same routers, and as many ids and weights.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        (&self.routers, self.ids.len(), self.weights.len())
            == (&other.routers, other.ids.len(), other.weights.len())
    }

    /// All its ids, as they are stored.
    pub fn id_bytes(&self) -> &[u8] {
        &self.ids
    }

    pub fn token_count(&self) -> u64 {
        self.tokens.iter().map(|token| u64::from(token.count())).sum()
    }

    /// What each router chose, or what is wrong with the pass.
    pub fn choices(&self) -> Result<Vec<Choices<'_>>, &'static str> {
        const MISCOUNTED: &str = "a pass has more or fewer ids than its tokens take";
        let bits: usize = self.routers.iter().map(|alike| 8 * alike.layers.len()).sum();
        if bits > MAX_LAYER_BITS
            || self.token_count() > MAX_TOKENS
            || bits as u64 * self.token_count().max(self.tokens.len() as u64) > MAX_DECISIONS
        {
            return Err("a pass has more tokens or layers than the limit");
        }
        let (mut ids, mut weights) = (&self.ids[..], &self.weights[..]);
        let listed = || self.tokens.iter().filter(|token| token.summed.is_none());
        let (tokens, outputs) = (listed().count(), listed().filter(|t| t.is_output).count());
        let (weight_bytes, mut all) = (2 * usize::from(self.is_ranked()), Vec::with_capacity(bits));
        for router in self.routers.iter().flat_map(Routers::each) {
            if router.top_k == 0 || router.layer < 0 {
                return Err("a router has no layer, or chooses no expert");
            }
            let count =
                usize::from(router.top_k) * if router.is_for_outputs { outputs } else { tokens };
            all.push(Choices {
                router,
                ids: ids.split_off(..count * router.id_bytes()).ok_or(MISCOUNTED)?,
                weights: weights.split_off(..count * weight_bytes).ok_or(MISCOUNTED)?,
            });
        }
        (ids.is_empty() && weights.is_empty()).then_some(all).ok_or(MISCOUNTED)
    }
}

/// What a router chose for some tokens.
#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub router: Router,
    ids: &'a [u8],
    weights: &'a [u8],
}

impl Choices<'_> {
    /// Takes off those of the next token that the router [routes](Router::routes), and that isn't summed.
    #[inline]
    pub fn next_token(&mut self) -> Self {
        let count = usize::from(self.router.top_k);
        let ids = self.ids.split_off(..count * self.router.id_bytes()).unwrap_or_default();
        Self { ids, weights: self.weights.split_off(..2 * count).unwrap_or_default(), ..*self }
    }

    #[inline]
    pub fn for_each_id(&self, mut visit: impl FnMut(u16)) {
        match self.router.id_bytes() {
            1 => self.ids.iter().for_each(|id| visit((*id).into())),
            _ => self.ids.as_chunks().0.iter().for_each(|pair| visit(u16::from_le_bytes(*pair))),
        }
    }

    #[inline]
    pub fn add_ids_to(&self, ids: &mut Vec<i32>) {
        let pairs = self.ids.as_chunks().0.iter();
        match self.router.id_bytes() {
            1 => ids.extend(self.ids.iter().map(|id| i32::from(*id))),
            _ => ids.extend(pairs.map(|pair| i32::from(u16::from_le_bytes(*pair)))),
        }
    }

    #[inline]
    pub fn weights(&self) -> impl Iterator<Item = f32> {
        floats(self.weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routers_keep_their_order_and_share_what_they_can() {
        let router =
            |(layer, top_k)| Router { layer, experts: 8, top_k, stacks: 3, is_for_outputs: false };
        let given = [(3, 2), (5, 2), (40, 2), (41, 1), (42, 2), (42, 2), (7, 2)].map(router);
        let mut pass = Pass::default();
        given.iter().for_each(|router| pass.add_router(*router));
        let read: Vec<_> = pass.choices().unwrap().iter().map(|own| own.router).collect();
        assert_eq!((read, pass.routers.len()), (given.to_vec(), 5));
    }
}
