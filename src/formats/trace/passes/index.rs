//! A run's passes, and what each block needs to know of its neighbours.

use zerocopy::little_endian::U64;

use super::op::{Op, Pass};
use super::stretch::{self, PassKind};
use super::survey::Survey;

#[derive(Debug)]
pub struct Index {
    passes: Vec<Pass>,
    /// The first pass again, for the queries that take it as a warm-up.
    warmup: Option<Pass>,
    guessed_warmup: bool,
    borders: Vec<Border>,
}

#[derive(Debug)]
struct Border {
    /// The pass that is open before the block, and the last layer named in it so far.
    pass: usize,
    layer: Option<i16>,
    next_timestamp: Option<U64>,
}

impl Index {
    pub fn join(surveys: &[&Survey]) -> Self {
        let mut stretches: Vec<stretch::Stretch> = Vec::new();
        let mut borders = Vec::new();
        for survey in surveys {
            let layer = stretches.last().and_then(|open| open.last_layer).map(|(_, layer)| layer);
            borders.push(Border {
                pass: stretches.len().saturating_sub(1),
                layer,
                next_timestamp: None,
            });
            survey.stretches.iter().for_each(|next| stretch::append(&mut stretches, next.clone()));
        }
        let mut next_timestamp = None;
        for (border, survey) in borders.iter_mut().zip(surveys).rev() {
            border.next_timestamp = next_timestamp;
            next_timestamp = survey.first_timestamp.or(next_timestamp);
        }
        let passes: Vec<_> = (0..)
            .zip(stretches.iter().zip(stretch::kinds(&stretches)))
            .map(|(id, (stretch, kind))| Pass {
                id,
                kind,
                tokens: stretch.tokens,
                end: stretch.entries.end,
                layers_end: stretch.last_layer.map_or(0, |(entry, _)| entry + 1),
            })
            .collect();
        let warmup = passes.first().map(|first| Pass { kind: PassKind::Warmup, ..*first });
        Self { passes, warmup, guessed_warmup: stretch::starts_with_warmup(&stretches), borders }
    }

    pub fn passes(&self) -> usize {
        self.passes.len()
    }

    /// Completes a block's ops, which come with just the layers that they name themselves.
    pub fn place<'a>(&'a self, block: usize, warmup: Option<bool>, ops: &mut [Op<'a>]) {
        let border = &self.borders[block];
        let warmup = self.warmup.as_ref().filter(|_| warmup.unwrap_or(self.guessed_warmup));
        let (mut number, mut layer) = (border.pass, border.layer);
        for at in 0..ops.len() {
            let next_timestamp = match ops.get(at + 1) {
                Some(next) => Some(&next.record.header.timestamp_ns),
                None => border.next_timestamp.as_ref(),
            };
            let op = &mut ops[at];
            if op.entry_id >= self.passes[number].end {
                (number, layer) = (number + 1, None);
            }
            op.pass = warmup.filter(|_| number == 0).unwrap_or(&self.passes[number]);
            layer = op.layer.or(layer);
            op.layer = layer.filter(|_| op.entry_id < op.pass.layers_end);
            op.next_timestamp = next_timestamp.filter(|_| op.entry_id + 1 < op.pass.end);
        }
    }
}
