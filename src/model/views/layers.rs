//! What the checks need to know of each layer.

use std::sync::Arc;

use super::View;
use crate::formats::trace::PassKind;
use crate::model::by_id::{ById, layer_id};
use crate::model::routing::{Part, Run};

const FIRST_IDS: usize = 128;

pub struct Layers {
    run: Arc<str>,
    layers: ById<Layer>,
    tokens: Split,
}

#[derive(Clone, Default)]
pub struct Layer {
    pub run: Arc<str>,
    pub layer: Option<i16>,
    pub choices: Split,
    /// Of the whole run.
    pub tokens: Split,
    pub highest_id: i32,
    pub top_k: usize,
    pub lacks_ids: bool,
    pub first_ids: Vec<i32>,
}

#[derive(Clone, Copy, Default)]
pub struct Split {
    pub prompt: i64,
    pub decode: i64,
}

impl Split {
    fn add(&mut self, kind: PassKind, count: usize) {
        *if kind == PassKind::Decode { &mut self.decode } else { &mut self.prompt } += count as i64;
    }
}

impl View for Layers {
    type Row = Layer;

    fn new(run: &Run, _: &dyn Fn(&str) -> bool) -> Self {
        Self { run: run.name.clone(), layers: ById::default(), tokens: Split::default() }
    }

    fn add(&mut self, part: &Part, _: &mut Vec<Layer>) {
        for (token, _, decisions) in part.tokens() {
            self.tokens.add(token.kind, 1);
            for decision in decisions {
                let (ids, facts) = (part.routing.ids(decision), decision.facts);
                let layer = self.layers.entry(layer_id(facts.layer));
                layer.layer = facts.layer;
                layer.choices.add(token.kind, ids.len());
                layer.highest_id = ids.iter().copied().fold(layer.highest_id, i32::max);
                layer.top_k = layer.top_k.max(ids.len());
                layer.lacks_ids |= !facts.is_complete;
                layer.first_ids.extend(ids.iter().take(FIRST_IDS - layer.first_ids.len()));
            }
        }
    }

    fn finish(self, rows: &mut Vec<Layer>) {
        let seen = self.layers.iter().filter(|(_, layer)| layer.top_k > 0);
        let whole =
            |layer: &Layer| Layer { run: self.run.clone(), tokens: self.tokens, ..layer.clone() };
        rows.extend(seen.map(|(_, layer)| whole(layer)));
    }
}
