//! A run's routing from the rows of a table, which a macro has gathered in a list.

use crate::error::{Error, Result, excerpt};
use crate::formats::trace::PassKind;
use crate::functions::arguments::PASS_KINDS;
use crate::host::Input;
use crate::model::routing::of_ops::{self, Pass, Reads, RoutedOp};
use crate::model::routing::{PassCost, Run, Selection, Token, of_rows};

/// `runs` has the rows of `tt._gathered`, with the columns of whichever adapters were asked.
pub fn run(runs: &Input, at: usize, selection: &Selection) -> Result<Run> {
    let name = runs.field("run").text(at).unwrap_or_default();
    let of_run = |problem| Error::new(format!("\"{name}\" has {problem}"));
    let items = |field| runs.try_field(field).into_iter().flat_map(|lists| lists.items(at));
    let passes: Vec<_> = items("op_passes")
        .map(|(passes, at)| pass(passes, at).map_err(of_run))
        .collect::<Result<_>>()?;
    let rows = items("routing_rows").map(|(rows, at)| row(rows, at).map_err(of_run));
    let routing = match passes.is_empty() {
        true => of_rows::routing(name, rows.collect::<Result<_>>()?),
        false => of_ops::routing(name, passes),
    };
    Ok(Run::of(name, routing?, selection))
}

/// `details` is the row with the token's id and text, which a pass has only in its ops.
fn token(rows: &Input, at: usize, details: Option<(&Input, usize)>) -> Result<Token, String> {
    let kind = |name: &str| {
        let kind =
            PassKind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name.trim()));
        kind.ok_or_else(|| format!("the pass_kind {}; {PASS_KINDS}", excerpt(name)))
    };
    Ok(Token {
        pass_id: rows.field("pass_id").integer(at).unwrap_or(0),
        kind: rows.field("pass_kind").text(at).map(kind).transpose()?.unwrap_or_default(),
        id: details.and_then(|(rows, at)| rows.field("token_id").integer(at)),
        sequence: rows.field("sequence_id").integer(at),
        text: details.and_then(|(rows, at)| rows.field("token_text").text(at)).map(str::to_owned),
        ..Token::default()
    })
}

fn pass(passes: &Input, at: usize) -> Result<Pass, String> {
    let Some((ops, positions)) = passes.field("ops").list(at) else {
        return Ok(Pass { token: token(passes, at, None)?, tokens: None, ops: Vec::new() });
    };
    let [entries, layers, ids, are_products, weights, are_complete, are_ranked, sizes] = [
        "entry_id",
        "layer_id",
        "expert_ids",
        "is_product",
        "src0_name",
        "experts_complete",
        "is_ranked",
        "src2_size",
    ]
    .map(|name| ops.field(name));
    let op = |at| RoutedOp {
        entry_id: entries.bigint(at),
        layer: layers.smallint(at),
        ids: ids.items(at).filter_map(|(ids, at)| ids.integer(at)).collect(),
        reads: Reads::of(are_products.boolean(at) == Some(true), weights.text(at)),
        is_complete: are_complete.boolean(at) != Some(false),
        is_ranked: are_ranked.boolean(at) != Some(false),
        ids_bytes: sizes.bigint(at),
    };
    Ok(Pass {
        token: token(passes, at, passes.field("ops").items(at).next())?,
        tokens: passes.field("pass_tokens").integer(at),
        ops: positions.map(op).collect(),
    })
}

fn row(rows: &Input, at: usize) -> Result<of_rows::Row, String> {
    let token = Token {
        position: rows.field("position").integer(at),
        vocab_id: rows.field("vocab_id").integer(at),
        cost: PassCost {
            start_ns: rows.field("timestamp_ns").bigint(at),
            duration_ns: rows.field("pass_ns").bigint(at),
            major_faults: rows.field("major_faults").bigint(at),
            disk_bytes: rows.field("disk_bytes").bigint(at),
            time_us: rows.field("time_us").bigint(at),
        },
        is_draft: rows.field("is_draft").boolean(at) == Some(true),
        ..token(rows, at, Some((rows, at)))?
    };
    let (Some(id), Some(layer @ 0..)) = (token.id, rows.field("layer_id").smallint(at)) else {
        return Err("a row without a token_id, or without a layer_id from 0; filter such rows out"
            .to_owned());
    };
    let summed = rows.field("summed_tokens").integer(at).map(|tokens| {
        let counts = rows.field("summed_counts").items(at).map(|(counts, at)| counts.integer(at));
        (tokens.max(0) as u32, Vec::from_iter(counts.map(|count| count.unwrap_or(0).max(0) as u32)))
    });
    let ids_name = if summed.is_some() { "summed_ids" } else { "expert_ids" };
    let is_list = summed.is_some() || rows.field(ids_name).list(at).is_some();
    if !is_list && rows.field("expert_id").integer(at).is_none() {
        return Err(format!(
            "no expert for token {id} in layer {layer}; filter such rows out, or pad with -1. Of a prompt \
             that was recorded without --text, keep the columns summed_tokens, summed_ids and summed_counts"
        ));
    }
    let mut choices: Vec<_> = match is_list {
        true => rows
            .field(ids_name)
            .items(at)
            .map(|(ids, at)| (ids.integer(at).unwrap_or(-1), None))
            .collect(),
        false => vec![(
            rows.field("expert_id").integer(at).unwrap_or(-1),
            rows.field("weight").double(at),
        )],
    };
    let check_length = |name, length| match length == choices.len() {
        true => Ok(()),
        false => Err(format!(
            "{name} and {ids_name} of different lengths, for token {id} in layer {layer}"
        )),
    };
    summed.iter().try_for_each(|(_, counts)| check_length("summed_counts", counts.len()))?;
    let given = |name| Some((name, rows.field(name).list(at).filter(|_| is_list)?));
    let weights = given("weights").or_else(|| given("mean_weights"));
    if let Some((name, (weights, positions))) = weights.clone() {
        check_length(name, positions.len())?;
        choices.iter_mut().zip(positions).for_each(|(choice, at)| choice.1 = weights.double(at));
    }
    Ok(of_rows::Row {
        token,
        has_pass: rows.field("pass_id").integer(at).is_some(),
        layer,
        choices,
        is_list,
        rank: rows.field("rank").integer(at),
        is_complete: rows.field("experts_complete").boolean(at) != Some(false),
        is_ranked: rows.field("is_ranked").boolean(at) != Some(false),
        has_mean_weights: weights.is_some_and(|(name, _)| name == "mean_weights"),
        summed,
    })
}
