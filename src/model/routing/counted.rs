//! The tokens of a run that a macro counts, numbered.

use serde::Deserialize;

use super::Token;
use crate::error::{Error, Result};
use crate::formats::trace::PassKind;

/// Their census is held in memory.
const MAX_TOKENS: usize = 50_000_000;

/// Which tokens are counted.
#[derive(Clone, Default)]
pub struct Selection {
    /// Without these, a run counts its decoding, or its prompt if it has none.
    pub kinds: Option<Vec<PassKind>>,
    pub sample: Option<Sample>,
}

/// At most so many tokens, in stretches that start evenly far apart. In SQL it is a list of the two.
#[derive(Clone, Copy, Deserialize)]
pub struct Sample {
    pub tokens: usize,
    pub stretches: usize,
}

impl Sample {
    fn takes(self, nth: usize, of: usize) -> bool {
        let stride = of.div_ceil(self.stretches.max(1));
        of <= self.tokens || nth % stride < self.tokens / self.stretches.max(1)
    }
}

/// What can be known only from all of a run's tokens.
pub struct Census {
    /// For each token.
    places: Vec<Option<Place>>,
    pub token_total: i64,
    pub pass_total: i64,
}

/// As much of a token as a census needs.
#[derive(Clone, Copy)]
pub struct Label {
    pub pass_id: i32,
    pub kind: PassKind,
    pub sequence: Option<i32>,
}

impl From<&Token> for Label {
    fn from(&Token { pass_id, kind, sequence, .. }: &Token) -> Self {
        Self { pass_id, kind, sequence }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// Counts from 1 through each sequence in turn, and skips one between two of them, so that
    /// numbers are neighbours only where tokens are.
    pub number: i32,
    /// The number of its sequence's first token.
    pub opening: i32,
    pub closes_sequence: bool,
    pub closes_pass: bool,
    /// The counted tokens of its pass.
    pub pass_tokens: i32,
}

impl Census {
    pub fn check_size(path: &str, tokens: usize) -> Result<()> {
        let problem = || format!("more tokens than the limit of {MAX_TOKENS}; use several files");
        if tokens > MAX_TOKENS { Err(Error::in_file(path, problem())) } else { Ok(()) }
    }

    pub fn of(tokens: &[Label], selection: &Selection) -> Self {
        let has_decode = tokens.iter().any(|token| token.kind == PassKind::Decode);
        let usual = [if has_decode { PassKind::Decode } else { PassKind::Prompt }];
        let kinds = selection.kinds.as_deref().unwrap_or(&usual);
        let mut counted: Vec<_> =
            (0..tokens.len()).filter(|at| kinds.contains(&tokens[*at].kind)).collect();
        let (mut places, mut pass_total) = (vec![None; tokens.len()], 0);
        for pass in counted.chunk_by(|a, b| tokens[*a].pass_id == tokens[*b].pass_id) {
            let place = Place { pass_tokens: pass.len() as i32, ..Place::default() };
            for at in pass {
                places[*at] = Some(Place { closes_pass: Some(at) == pass.last(), ..place });
            }
            pass_total += 1;
        }
        counted.sort_by_key(|at| tokens[*at].sequence);
        let mut opening = 1;
        for sequence in counted.chunk_by(|a, b| tokens[*a].sequence == tokens[*b].sequence) {
            for (number, at) in (opening..).zip(sequence) {
                let closes_sequence = Some(at) == sequence.last();
                places[*at] =
                    places[*at].map(|place| Place { number, opening, closes_sequence, ..place });
            }
            opening += sequence.len() as i32 + 1;
        }
        if let Some(sample) = selection.sample {
            for nth in (0..counted.len()).filter(|nth| !sample.takes(*nth, counted.len())) {
                places[counted[nth]] = None;
            }
        }
        Self { places, token_total: counted.len() as i64, pass_total }
    }

    /// `None` for a token that isn't counted.
    #[inline]
    pub fn place(&self, token: usize) -> Option<Place> {
        *self.places.get(token)?
    }
}
