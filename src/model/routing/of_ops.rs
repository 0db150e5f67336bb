//! Routing from ops, several of which repeat each decision.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use tensor_trace_format::{MAX_LOGGED_EXPERTS, op};

use super::{Facts, Routing, Token};
use crate::error::{Error, Result};
use crate::formats::names;
use crate::formats::trace::Op;
use crate::model::reads::skips_tokens;

/// A pass, or a piece of one, with its ops that have ids.
pub struct Pass {
    pub token: Token,
    pub tokens: Option<i32>,
    pub ops: Vec<RoutedOp>,
}

pub struct RoutedOp {
    pub entry_id: Option<i64>,
    pub layer: Option<i16>,
    pub ids: Vec<i32>,
    pub reads: Reads,
    pub is_complete: bool,
    pub is_ranked: bool,
    /// The size of the tensor that the ids are from.
    pub ids_bytes: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    NoSlices,
    Stack(i64),
    UnnamedStack,
}

impl Reads {
    pub fn of(is_product: bool, weight: Option<&str>) -> Self {
        match weight {
            _ if !is_product || weight.is_some_and(names::is_adapter) => Self::NoSlices,
            Some(name) => Self::Stack(stack_number(names::normalize(name))),
            None => Self::UnnamedStack,
        }
    }
}

fn stack_number(identity: impl std::hash::Hash) -> i64 {
    (FixedState::default().hash_one(identity) >> 17) as i64
}

/// Adds the ops of a scan, in their order, to the pieces of their passes.
pub fn gather(pieces: &mut Vec<Pass>, op: &Op) {
    if pieces.last().is_none_or(|open| open.token.pass_id != op.pass.id) {
        let token = Token {
            pass_id: op.pass.id,
            kind: op.pass.kind,
            id: Some(op.record.header.token_id.get() as i32),
            text: op.token_text().map(|text| String::from_utf8_lossy(text).into_owned()),
            ..Token::default()
        };
        pieces.push(Pass { token, tokens: op.pass.tokens, ops: Vec::new() });
    }
    if let Some((ids, open)) = op.expert_ids().zip(pieces.last_mut()) {
        let weight = op.source(0).map(|source| String::from_utf8_lossy(source.name.bytes()));
        open.ops.push(RoutedOp {
            entry_id: Some(op.entry_id as i64),
            layer: op.layer,
            ids: ids.collect(),
            reads: Reads::of(op.record.header.op == op::MUL_MAT_ID, weight.as_deref()),
            is_complete: op.experts_complete() == Some(true),
            is_ranked: op.is_ranked() == Some(true),
            ids_bytes: op.source(2).map(|source| source.data.size.get().into()),
        });
    }
}

pub fn routing(run: &str, mut pieces: Vec<Pass>) -> Result<Routing> {
    let mut routing = Routing::default();
    pieces.sort_by_key(|piece| piece.token.pass_id);
    for pass in pieces.chunk_by(|a, b| a.token.pass_id == b.token.pass_id) {
        let mut ops: Vec<_> =
            pass.iter().flat_map(|piece| &piece.ops).filter(|op| !op.ids.is_empty()).collect();
        ops.sort_by_key(|op| (op.entry_id, op.layer, op.reads));
        let has_twins = ops
            .windows(2)
            .any(|pair| pair[0].entry_id.is_some() && pair[0].entry_id == pair[1].entry_id);
        if has_twins || pass.iter().any(|piece| piece.token.kind != pass[0].token.kind) {
            return Err(Error::new(format!(
                "\"{run}\" has pass {} more than once, as when two runs are given one name; use tt.pool to make \
                 one run of many",
                pass[0].token.pass_id
            )));
        }
        routing.tokens.push(pass[0].token.clone());
        add_decisions(&mut routing, pass[0].tokens, &ops);
    }
    Ok(routing)
}

fn add_decisions(routing: &mut Routing, pass_tokens: Option<i32>, ops: &[&RoutedOp]) {
    let mut layers = Vec::new();
    for (turn, same) in (0..).zip(ops.chunk_by(|a, b| a.layer == b.layer && a.ids == b.ids)) {
        let RoutedOp { layer, ids, ids_bytes, is_ranked, .. } = same[0];
        let earlier = layers.iter().filter(|other| *other == layer).count();
        layers.push(*layer);
        let has_all_ids = same.iter().all(|op| op.is_complete);
        let is_one_token = *ids_bytes == Some(4 * ids.len() as i64);
        // A record ranks its first token's ids. Those of a whole batch, and any past its room, come
        // in no order.
        let is_batch = has_all_ids && !is_one_token && ids_bytes.is_some();
        let ranked = if is_batch || !is_ranked { 0 } else { MAX_LOGGED_EXPERTS as i32 };
        // A batch counts as one token, so its counts are lower bounds too.
        let is_complete =
            has_all_ids && !is_batch && !skips_tokens(pass_tokens, ids.len() as i64, *ids_bytes);
        let facts = Facts {
            layer: *layer,
            turn,
            ranked,
            is_complete,
            is_batch,
            is_choice: earlier == 0,
            ..Facts::of_choice(0)
        };
        let distinct = ids.iter().enumerate().filter(|(at, id)| !ids[..*at].contains(id));
        let stacks = same.iter().enumerate().filter_map(|(at, op)| match op.reads {
            Reads::NoSlices => None,
            Reads::Stack(number) => Some(number),
            Reads::UnnamedStack => Some(stack_number((layer, earlier, at))),
        });
        let (first_id, first_stack) =
            (routing.add_ids(distinct.map(|(_, id)| (*id, None))), routing.stacks.len());
        routing.stacks.extend(stacks);
        routing.close(facts, first_id, first_stack..routing.stacks.len());
    }
}
