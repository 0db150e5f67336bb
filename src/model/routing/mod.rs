//! A run's routing: which experts each token chose in each layer.

mod counted;
pub mod of_arrays;
pub mod of_ops;
pub mod of_recordings;
pub mod of_rows;

use std::ops::Range;

pub use self::counted::{Counted, Place};
use crate::formats::trace::PassKind;

/// Tokens in the order that they ran, and each token's decisions in the order of reading.
#[derive(Debug, Default)]
pub struct Routing {
    pub run: String,
    pub tokens: Vec<Token>,
    pub decisions: Vec<Decision>,
    ids: Vec<i32>,
    /// Beside the ids, as far as any are known. NaN stands for none.
    weights: Vec<f64>,
    stacks: Vec<i64>,
}

/// A trace doesn't tell a batch's tokens apart, so there one of these stands for them all.
#[derive(Clone, Debug, Default)]
pub struct Token {
    pub pass_id: i32,
    pub kind: PassKind,
    pub id: Option<i32>,
    pub sequence: Option<i32>,
    pub position: Option<i32>,
    pub vocab_id: Option<i32>,
    pub text: Option<String>,
    pub cost: PassCost,
}

/// What was measured of a token's pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct PassCost {
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub major_faults: Option<i64>,
    pub disk_bytes: Option<i64>,
}

#[derive(Debug)]
pub struct Decision {
    pub token: usize,
    pub facts: Facts,
    ids: Range<usize>,
    stacks: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub layer: Option<i16>,
    /// Orders what a pass reads.
    pub turn: i32,
    /// How many of the first ids come best first.
    pub ranked: i32,
    pub is_complete: bool,
    /// Whether the ids are those of several tokens together.
    pub is_batch: bool,
    /// False for further ids of a layer, which only say what is read. GroveMoE has those.
    pub is_choice: bool,
}

/// An input that doesn't name its weights is taken to have gate, up and down, as nearly all have.
pub const USUAL_STACKS: i64 = 3;

impl Routing {
    pub fn new(run: &str) -> Self {
        Self { run: run.to_owned(), ..Self::default() }
    }

    /// Adds a decision of the last token. `stacks` names the weights that are read by its ids.
    fn push(
        &mut self,
        facts: Facts,
        choices: impl Iterator<Item = (i32, Option<f64>)>,
        stacks: impl Iterator<Item = i64>,
    ) {
        let (first_id, first_stack) = (self.ids.len(), self.stacks.len());
        for (id, weight) in choices {
            if let Some(weight) = weight {
                self.weights.resize(self.ids.len(), f64::NAN);
                self.weights.push(weight);
            }
            self.ids.push(id);
        }
        self.stacks.extend(stacks);
        let (ids, stacks) = (first_id..self.ids.len(), first_stack..self.stacks.len());
        self.decisions.push(Decision { token: self.tokens.len() - 1, facts, ids, stacks });
    }

    /// The same for an input that knows nothing of ops.
    fn push_choice(
        &mut self,
        layer: i16,
        stacks: i64,
        is_ranked: bool,
        is_complete: bool,
        choices: impl Iterator<Item = (i32, Option<f64>)>,
    ) {
        let ranked = if is_ranked { i32::MAX } else { 0 };
        let facts = Facts {
            layer: Some(layer),
            turn: layer.into(),
            ranked,
            is_complete,
            is_batch: false,
            is_choice: true,
        };
        self.push(facts, choices, (0..stacks).map(|stack| i64::from(layer) << 8 | stack));
    }

    pub fn highest_id(&self) -> Option<i32> {
        self.ids.iter().copied().max()
    }

    pub fn ids(&self, decision: &Decision) -> &[i32] {
        &self.ids[decision.ids.clone()]
    }

    /// `None` unless all are known.
    pub fn weights(&self, decision: &Decision) -> Option<&[f64]> {
        self.weights
            .get(decision.ids.clone())
            .filter(|weights| !weights.iter().any(|weight| weight.is_nan()))
    }

    /// Numbers below 2^47 that tell the run's weights apart.
    pub fn stacks(&self, decision: &Decision) -> &[i64] {
        &self.stacks[decision.stacks.clone()]
    }
}

fn has_repeats(ids: &[i32]) -> bool {
    match ids.len() {
        ..32 => (1..ids.len()).any(|at| ids[..at].contains(&ids[at])),
        len => foldhash::HashSet::from_iter(ids).len() < len,
    }
}
