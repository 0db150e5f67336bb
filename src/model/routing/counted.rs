//! The tokens of a run that a macro counts, numbered.

use std::sync::Arc;

use super::{Decision, Routing, Token};
use crate::formats::trace::PassKind;

/// A run's routing, or a part of it.
pub struct Counted {
    pub routing: Routing,
    /// How many of the run's tokens come before this part.
    pub first_token: usize,
    pub census: Arc<Census>,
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

#[derive(Clone, Copy)]
pub struct Place {
    /// Counts through each sequence in turn, and skips one between two of them, so that numbers
    /// are neighbours only where tokens are.
    pub number: i32,
    pub opens_sequence: bool,
    /// The counted tokens of its pass, and those of them that are a prompt's.
    pub pass_tokens: i32,
    pub prompt_tokens: i32,
}

impl Census {
    /// Without `kinds`, a run counts its decoding, or its prompt if it has none.
    pub fn of(tokens: &[Label], kinds: Option<&[PassKind]>) -> Self {
        let has_decode = tokens.iter().any(|token| token.kind == PassKind::Decode);
        let usual = [if has_decode { PassKind::Decode } else { PassKind::Prompt }];
        let kinds = kinds.unwrap_or(&usual);
        let mut counted: Vec<_> =
            (0..tokens.len()).filter(|at| kinds.contains(&tokens[*at].kind)).collect();
        let (mut places, mut pass_total) = (vec![None; tokens.len()], 0);
        for pass in counted.chunk_by(|a, b| tokens[*a].pass_id == tokens[*b].pass_id) {
            let prompt_tokens =
                pass.iter().filter(|at| tokens[**at].kind == PassKind::Prompt).count() as i32;
            let place = Place {
                number: 0,
                opens_sequence: false,
                pass_tokens: pass.len() as i32,
                prompt_tokens,
            };
            pass.iter().for_each(|at| places[*at] = Some(place));
            pass_total += 1;
        }
        counted.sort_by_key(|at| tokens[*at].sequence);
        let mut number = 0;
        for sequence in counted.chunk_by(|a, b| tokens[*a].sequence == tokens[*b].sequence) {
            for (nth, at) in sequence.iter().enumerate() {
                number += 1;
                places[*at] =
                    places[*at].map(|place| Place { number, opens_sequence: nth == 0, ..place });
            }
            number += 1;
        }
        Self { places, token_total: counted.len() as i64, pass_total }
    }

    /// `None` for a token that isn't counted.
    pub fn place(&self, token: usize) -> Option<Place> {
        *self.places.get(token)?
    }
}

impl Counted {
    /// For a whole run.
    pub fn of(routing: Routing, kinds: Option<&[PassKind]>) -> Self {
        let label =
            |&Token { pass_id, kind, sequence, .. }: &Token| Label { pass_id, kind, sequence };
        let census = Census::of(&Vec::from_iter(routing.tokens.iter().map(label)), kinds);
        Self { routing, first_token: 0, census: Arc::new(census) }
    }

    pub fn place(&self, decision: &Decision) -> Option<Place> {
        self.census.place(self.first_token + decision.token)
    }
}
