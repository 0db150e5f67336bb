//! Routing from arrays, which number their layers by position.

use super::{Routing, Token, USUAL_STACKS, has_repeats};
use crate::formats::routing::Sequence;
use crate::formats::trace::PassKind;

/// Too many tokens for one expert to get them all by chance.
const TELLING_TOKENS: usize = 32;

/// How an array's layers are numbered in the model.
#[derive(Clone, Debug)]
pub enum Layers {
    From(i16),
    /// The model's layers that have experts.
    Of(Vec<i16>),
}

/// A prompt is one pass, and so is each token after it.
pub fn routing(run: &str, sequences: &[Sequence], layers: &Layers) -> Result<Routing, String> {
    let (mut routing, mut pass_id) = (Routing::new(run), -1);
    let layers = routed_layers(sequences, layers)?;
    for (number, Sequence { ids, first_position, prompt_tokens }) in (0..).zip(sequences) {
        for row in 0..ids.tokens() {
            pass_id += i32::from(row == 0 || row >= *prompt_tokens);
            routing.tokens.push(Token {
                pass_id,
                kind: if row < *prompt_tokens { PassKind::Prompt } else { PassKind::Decode },
                id: Some(routing.tokens.len() as i32),
                sequence: Some(number),
                position: i32::try_from(first_position + row).ok(),
                ..Token::default()
            });
            for &(column, layer) in &layers {
                let chosen: Vec<_> =
                    ids.of(row, column).iter().copied().filter(|id| *id >= 0).collect();
                if has_repeats(&chosen) {
                    return Err(format!(
                        "row {row} of sequence {number} has {chosen:?} in layer {layer}, but a token chooses an \
                         expert once; check that the shape is (tokens, layers, top k), and pad with -1"
                    ));
                }
                if !chosen.is_empty() {
                    routing.push_choice(
                        layer,
                        USUAL_STACKS,
                        true,
                        true,
                        chosen.into_iter().map(|id| (id, None)),
                    );
                }
            }
        }
    }
    Ok(routing)
}

/// Each place in the array that holds routing, with its layer. SGLang leaves dense layers as zeros.
fn routed_layers(sequences: &[Sequence], layers: &Layers) -> Result<Vec<(usize, i16)>, String> {
    let Some(first) = sequences.first().map(|sequence| &sequence.ids) else {
        return Ok(Vec::new());
    };
    let rows = || sequences.iter().flat_map(|s| (0..s.ids.tokens()).map(move |row| (&s.ids, row)));
    let can_tell = first.top_k > 1 || rows().count() >= TELLING_TOKENS;
    let is_dense = |column| {
        can_tell
            && rows().all(|(ids, row)| {
                ids.of(row, column).iter().all(|id| *id <= 0)
                    && ids.of(row, column).windows(2).all(|pair| pair[0] == pair[1])
            })
    };
    let columns: Vec<_> = (0..first.layers).filter(|column| !is_dense(*column)).collect();
    match layers {
        Layers::From(first) => {
            Ok(columns.into_iter().map(|column| (column, first + column as i16)).collect())
        }
        Layers::Of(own) if own.len() == columns.len() || rows().count() == 0 => {
            Ok(columns.into_iter().zip(own.iter().copied()).collect())
        }
        Layers::Of(own) => Err(format!(
            "it has routing for {} layers, but the map has experts in {}; pass the model that ran",
            columns.len(),
            own.len()
        )),
    }
}
