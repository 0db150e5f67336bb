//! The choices and weights of some tokens, added up.

use tensor_trace_format::recording::{Choices, Counts, Means, Sum};

#[derive(Default)]
pub struct Tally {
    pub tokens: u32,
    /// By their numbers.
    layers: Vec<Layer>,
}

#[derive(Default)]
struct Layer {
    tokens: u32,
    /// For each, the tokens that chose it and their weights.
    experts: Vec<(u32, f64)>,
}

impl Tally {
    /// Takes one token's choices in each layer that routes it.
    pub fn add_token(&mut self, layers: &[Choices], may_repeat: bool) {
        self.tokens += 1;
        let mut seen = Vec::new();
        for choices in layers {
            let layer = self.layer(choices.router.layer, choices.router.experts.into());
            let mut weights = choices.weights();
            layer.tokens += 1;
            seen.clear();
            choices.for_each_id(|id| {
                let (tokens, weight) = &mut layer.experts[usize::from(id)];
                *tokens += u32::from(!(may_repeat && seen.contains(&id)));
                *weight += f64::from(weights.next().unwrap_or(f32::NAN));
                seen.extend(may_repeat.then_some(id));
            });
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.tokens += other.tokens;
        for (number, theirs) in other.numbered() {
            let ours = self.layer(number, theirs.experts.len());
            ours.tokens += theirs.tokens;
            for (sum, (tokens, weight)) in ours.experts.iter_mut().zip(&theirs.experts) {
                *sum = (sum.0 + tokens, sum.1 + weight);
            }
        }
    }

    fn layer(&mut self, number: i16, experts: usize) -> &mut Layer {
        let place = number as usize;
        if self.layers.get(place).is_none_or(|layer| layer.experts.len() < experts) {
            self.layers.resize_with(self.layers.len().max(place + 1), Layer::default);
            self.layers[place].experts.resize(experts, (0, 0.0));
        }
        &mut self.layers[place]
    }

    fn numbered(&self) -> impl Iterator<Item = (i16, &Layer)> {
        (0..).zip(&self.layers).filter(|(_, layer)| layer.tokens > 0)
    }

    pub fn sum(&self) -> Sum {
        let counts = |(layer, Layer { tokens, experts }): (i16, &Layer)| Counts {
            layer,
            tokens: *tokens,
            by_expert: experts.iter().map(|(tokens, _)| *tokens).collect(),
        };
        Sum { tokens: self.tokens, layers: self.numbered().map(counts).collect() }
    }

    /// Of the layers that routed at least so many tokens.
    pub fn means(&self, fewest_tokens: u32) -> Vec<Means> {
        let mean = |(tokens, weight): &(u32, f64)| (weight / f64::from(*tokens)) as f32;
        let layers = self.numbered().filter(|(_, layer)| layer.tokens >= fewest_tokens);
        layers.map(|(number, layer)| Means::new(number, layer.experts.iter().map(mean))).collect()
    }
}
