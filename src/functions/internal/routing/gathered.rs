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
    let [entries, layers, ids, are_products, weights, are_complete, sizes] = [
        "entry_id",
        "layer_id",
        "expert_ids",
        "is_product",
        "src0_name",
        "experts_complete",
        "src2_size",
    ]
    .map(|name| ops.field(name));
    let op = |at| RoutedOp {
        entry_id: entries.bigint(at),
        layer: layers.smallint(at),
        ids: ids.items(at).filter_map(|(ids, at)| ids.integer(at)).collect(),
        reads: Reads::of(are_products.boolean(at) == Some(true), weights.text(at)),
        is_complete: are_complete.boolean(at) != Some(false),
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
        },
        ..token(rows, at, Some((rows, at)))?
    };
    let (Some(id), Some(layer @ 0..)) = (token.id, rows.field("layer_id").smallint(at)) else {
        return Err("a row without a token_id, or without a layer_id from 0; filter such rows out"
            .to_owned());
    };
    let is_list = rows.field("expert_ids").list(at).is_some();
    if !is_list && rows.field("expert_id").integer(at).is_none() {
        return Err(format!(
            "no expert for token {id} in layer {layer}; filter such rows out, or pad with -1"
        ));
    }
    let mut choices: Vec<_> = match is_list {
        true => rows
            .field("expert_ids")
            .items(at)
            .map(|(ids, at)| (ids.integer(at).unwrap_or(-1), None))
            .collect(),
        false => vec![(
            rows.field("expert_id").integer(at).unwrap_or(-1),
            rows.field("weight").double(at),
        )],
    };
    if let Some((weights, positions)) = rows.field("weights").list(at).filter(|_| is_list) {
        if positions.len() != choices.len() {
            return Err(format!(
                "weights and expert_ids of different lengths, for token {id} in layer {layer}"
            ));
        }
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
    })
}
