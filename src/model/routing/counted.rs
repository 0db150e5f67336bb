//! The tokens of a run that a macro counts, numbered.

use super::{Decision, Routing};
use crate::formats::trace::PassKind;

pub struct Counted {
    pub routing: Routing,
    /// For each token.
    places: Vec<Option<Place>>,
    pub token_total: i64,
    pub pass_total: i64,
}

#[derive(Clone, Copy)]
pub struct Place {
    /// Counts through each sequence in turn, and skips one between two of them, so that numbers
    /// are neighbours only where tokens are.
    pub number: i32,
    pub opens_sequence: bool,
    /// The counted tokens of its pass.
    pub pass_tokens: i32,
}

impl Counted {
    /// Without `kinds`, a run counts its decoding, or its prompt if it has none.
    pub fn of(routing: Routing, kinds: Option<&[PassKind]>) -> Self {
        let tokens = &routing.tokens;
        let has_decode = tokens.iter().any(|token| token.kind == PassKind::Decode);
        let usual = [if has_decode { PassKind::Decode } else { PassKind::Prompt }];
        let kinds = kinds.unwrap_or(&usual);
        let counted: Vec<_> =
            (0..tokens.len()).filter(|at| kinds.contains(&tokens[*at].kind)).collect();
        let passes = || counted.chunk_by(|a, b| tokens[*a].pass_id == tokens[*b].pass_id);
        let mut by_sequence: Vec<_> = passes()
            .flat_map(|pass| pass.iter().map(|at| (tokens[*at].sequence, *at, pass.len())))
            .collect();
        by_sequence.sort_unstable();
        let (mut places, mut number) = (vec![None; tokens.len()], 0);
        for sequence in by_sequence.chunk_by(|a, b| a.0 == b.0) {
            for (nth, &(_, at, pass_tokens)) in sequence.iter().enumerate() {
                number += 1;
                places[at] = Some(Place {
                    number,
                    opens_sequence: nth == 0,
                    pass_tokens: pass_tokens as i32,
                });
            }
            number += 1;
        }
        let (token_total, pass_total) = (counted.len() as i64, passes().count() as i64);
        Self { routing, places, token_total, pass_total }
    }

    pub fn place(&self, decision: &Decision) -> Option<Place> {
        self.places[decision.token]
    }
}
