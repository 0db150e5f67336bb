//! A history from what a trace's ops read of a map.

use std::sync::Arc;

use super::{Facts, History, Slice, Stack, Stretch, Totals};

pub struct Pass {
    /// But for its layer.
    pub facts: Facts,
    pub totals: Totals,
    /// In the order of reading.
    pub slices: Vec<Slice>,
}

pub fn history(run: &str, mut passes: Vec<Pass>, scores_prompts: bool) -> History {
    let mut stretch = Stretch::default();
    let mut totals =
        Totals { passes: 0, tokens: Some(0), dense_bytes: 0, uncached_bytes: 0, is_complete: true };
    passes.sort_by_key(|pass| pass.facts.pass_id);
    for Pass { facts, totals: own, slices } in passes {
        for alike in slices.chunk_by(|a, b| (a.layer, a.stack) == (b.layer, b.stack)) {
            stretch.enter(Facts { layer: alike[0].layer, ..facts });
            let experts =
                stretch.add_experts(|all| all.extend(alike.iter().map(|slice| slice.expert)));
            stretch.ask(Stack::of(alike[0]), experts);
        }
        if scores_prompts || !facts.is_prompt {
            totals.passes += own.passes;
            totals.tokens = totals.tokens.zip(own.tokens).map(|(all, own)| all + own);
            totals.dense_bytes = totals.dense_bytes.saturating_add(own.dense_bytes);
            totals.uncached_bytes = totals.uncached_bytes.saturating_add(own.uncached_bytes);
            totals.is_complete &= own.is_complete;
        }
    }
    let stretch = Arc::new(stretch);
    History {
        run: run.into(),
        totals: Some(totals),
        read: Box::new(move || Ok(Box::new(std::iter::once(Ok(stretch.clone()))))),
    }
}
