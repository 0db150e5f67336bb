//! Routing from the rows of a table, which may come in any order.

use super::{Facts, Routing, Token, USUAL_STACKS};
use crate::error::{Error, Result};

/// A token's choices in a layer, or one of them.
pub struct Row {
    /// Its `pass_id` counts only if `has_pass`.
    pub token: Token,
    pub has_pass: bool,
    pub layer: i16,
    /// Negative ids are padding.
    pub choices: Vec<(i32, Option<f64>)>,
    pub is_list: bool,
    pub rank: Option<i32>,
    pub is_complete: bool,
    pub is_ranked: bool,
    pub has_mean_weights: bool,
    /// As in [`Facts`], and how many tokens made each choice.
    pub summed: Option<(u32, Vec<u32>)>,
}

pub fn routing(run: &str, mut rows: Vec<Row>) -> Result<Routing> {
    let identity = |Row { token, .. }: &Row| (token.pass_id, token.id, token.sequence);
    let has_passes = rows.iter().any(|row| row.has_pass);
    if has_passes && rows.iter().any(|row| !row.has_pass) {
        return Err(Error::new(format!(
            "only some rows of \"{run}\" have a pass_id; give all or none one"
        )));
    }
    rows.sort_by_key(|row| {
        (identity(row), row.layer, row.rank, row.choices.first().map(|choice| choice.0))
    });
    // For each pass and layer, its summed tokens less those in its sums. A filter may have parted the two.
    let mut unsummed = foldhash::HashMap::<_, i64>::default();
    for (row, (tokens, _)) in rows.iter().filter_map(|row| Some((row, row.summed.as_ref()?))) {
        *unsummed.entry((row.token.pass_id, row.layer)).or_default() += 1 - i64::from(*tokens);
    }
    let mut routing = Routing::default();
    for (number, own) in (0..).zip(rows.chunk_by(|a, b| identity(a) == identity(b))) {
        let token = &own[0].token;
        routing.tokens.push(Token {
            pass_id: if has_passes { token.pass_id } else { number },
            ..token.clone()
        });
        for layer in own.chunk_by(|a, b| a.layer == b.layer) {
            let choices =
                || layer.iter().flat_map(|row| &row.choices).copied().filter(|(id, _)| *id >= 0);
            let ids: Vec<_> = choices().map(|(id, _)| id).collect();
            let clashes = |pair: &[Row]| {
                pair[0].is_list || (pair[0].rank.is_some() && pair[0].rank == pair[1].rank)
            };
            if has_repeats(&ids)
                || layer.windows(2).any(clashes)
                || layer.iter().any(|row| row.token.kind != token.kind)
            {
                return Err(Error::new(format!(
                    "\"{run}\" has the choices of token {} in layer {} more than once. Drop repeated rows, \
                     tell the tokens apart by run, pass_id or sequence_id, or use tt.pool to make one run of many",
                    token.id.unwrap_or_default(),
                    layer[0].layer
                )));
            }
            if let [row @ Row { summed: Some((tokens, counts)), .. }] = layer {
                let is_own = unsummed[&(row.token.pass_id, row.layer)] == 0;
                let first_id = routing.add_ids(row.choices.iter().copied());
                routing.counts.resize(first_id, 0);
                routing.counts.extend(counts);
                routing.close_choice(
                    Facts::of_sum(row.layer, *tokens, is_own),
                    first_id,
                    USUAL_STACKS,
                );
            } else if !ids.is_empty() {
                let is_ranked =
                    layer.iter().all(|row| row.is_ranked && (row.is_list || row.rank.is_some()));
                let facts = Facts {
                    ranked: if is_ranked { i32::MAX } else { 0 },
                    is_complete: layer.iter().all(|row| row.is_complete),
                    has_mean_weights: layer[0].has_mean_weights,
                    ..Facts::of_choice(layer[0].layer)
                };
                let first_id = routing.add_ids(choices());
                routing.close_choice(facts, first_id, USUAL_STACKS);
            }
        }
    }
    Ok(routing)
}

fn has_repeats(ids: &[i32]) -> bool {
    match ids.len() {
        ..32 => (1..ids.len()).any(|at| ids[..at].contains(&ids[at])),
        len => foldhash::HashSet::from_iter(ids).len() < len,
    }
}
