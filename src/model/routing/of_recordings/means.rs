//! The mean weights that a recording keeps in place of each token's own.

use tensor_trace_format::recording::{self, Kind, Weights};

use crate::formats::trace::PassKind;

/// The windows of prompts and of answers, each in order.
#[derive(Default)]
pub struct Means([Vec<Weights>; 2]);

impl Means {
    /// `next_token` follows the last that is wanted so far.
    pub fn add(&mut self, mut window: Weights, next_token: u64) {
        let known = &mut self.0[usize::from(window.kind != Kind::Prompt)];
        let tokens = &mut window.tokens;
        tokens.start = tokens.start.max(known.last().map_or(0, |last| last.tokens.end));
        tokens.end = tokens.end.min(next_token);
        if !tokens.is_empty() {
            window.layers.sort_by_key(|means| means.layer);
            known.push(window);
        }
    }

    pub fn window_of(&self, kind: PassKind, token: u64) -> Option<&Weights> {
        let known = match kind {
            PassKind::Prompt => &self.0[0],
            PassKind::Decode => &self.0[1],
            PassKind::Warmup | PassKind::Rejected => return None,
        };
        let window = known.get(known.partition_point(|window| window.tokens.end <= token))?;
        window.tokens.contains(&token).then_some(window)
    }
}

pub fn of_layer(window: &Weights, layer: i16) -> Option<&recording::Means> {
    window.layers.get(window.layers.binary_search_by_key(&layer, |means| means.layer).ok()?)
}
