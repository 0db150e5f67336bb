//! A run's passes, from its tokens.

use std::sync::Arc;

use super::View;
use crate::formats::trace::PassKind;
use crate::model::by_id::{ById, layer_id};
use crate::model::routing::{Part, Run};

pub struct Passes {
    run: Arc<str>,
    open: Option<Pass>,
    /// The last pass that each layer ran in.
    layers: ById<Option<i32>>,
}

#[derive(Default)]
pub struct Pass {
    pub run: Arc<str>,
    pub id: i32,
    pub kind: PassKind,
    pub first_token: Option<i32>,
    pub tokens: i32,
    pub prompt_tokens: i32,
    pub layers: i64,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    pub major_faults: Option<i64>,
    pub disk_bytes: Option<i64>,
}

impl View for Passes {
    type Row = Pass;

    fn new(run: &Run, _: &dyn Fn(&str) -> bool) -> Self {
        Self { run: run.name.clone(), open: None, layers: ById::default() }
    }

    fn add(&mut self, part: &Part, rows: &mut Vec<Pass>) {
        for (token, place, decisions) in part.tokens() {
            rows.extend(self.open.take_if(|pass| pass.id != token.pass_id));
            let pass = self.open.get_or_insert_with(|| Pass {
                run: self.run.clone(),
                id: token.pass_id,
                kind: token.kind,
                first_token: token.id,
                tokens: place.pass_tokens,
                ..Pass::default()
            });
            let cost = token.cost;
            let end_ns = cost.start_ns.zip(cost.duration_ns).map(|(at, ns)| at.saturating_add(ns));
            pass.kind = pass.kind.mixed_with(token.kind);
            pass.prompt_tokens += i32::from(token.kind == PassKind::Prompt);
            pass.start_ns = pass.start_ns.into_iter().chain(cost.start_ns).min();
            pass.end_ns = pass.end_ns.max(end_ns);
            pass.major_faults = pass.major_faults.max(cost.major_faults);
            pass.disk_bytes = pass.disk_bytes.max(cost.disk_bytes);
            for decision in decisions {
                let last = self.layers.entry(layer_id(decision.facts.layer));
                pass.layers += i64::from(last.replace(pass.id) != Some(pass.id));
            }
        }
    }

    fn finish(self, rows: &mut Vec<Pass>) {
        rows.extend(self.open);
    }
}
