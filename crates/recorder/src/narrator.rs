//! The lines of `-v` and `-vv`.

use std::collections::{BTreeMap, BTreeSet};

use tensor_trace_capture::ggml::Tensor;
use tensor_trace_capture::vocabulary::printable;
use tensor_trace_format::Record;

use crate::console;
use crate::llama::{Model, Token};

const SHOWN_VALUES: usize = 4;
const SHOWN_CANDIDATES: usize = 5;

pub struct Narrator {
    verbosity: u8,
}

#[derive(Default)]
struct Layer {
    ops: usize,
    duration_ns: u64,
    experts: BTreeSet<i32>,
}

impl Narrator {
    pub fn new(verbosity: u8) -> Self {
        Self { verbosity }
    }

    pub fn prompt(&self, model: &Model, tokens: &[Token]) {
        if self.verbosity > 0 {
            let named: Vec<_> = tokens.iter().map(|token| named(model, *token)).collect();
            console::detail("prompt", &named.join(", "));
        }
    }

    /// The probabilities are the model's own, before the temperature and any filter.
    pub fn step(&self, model: &Model, number: u32, scores: &[f32], drawn: Token) {
        if self.verbosity == 0 {
            return;
        }
        let mut ranked: Vec<(Token, f32)> = (0..).zip(scores.iter().copied()).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let odds = |score: f32| f64::from(score - ranked[0].1).exp();
        let total: f64 = scores.iter().copied().map(odds).sum();
        let likely = |token: Token| {
            format!("{} {:.2}%", named(model, token), 100.0 * odds(scores[token as usize]) / total)
        };
        let best: Vec<_> =
            ranked.iter().take(SHOWN_CANDIDATES).map(|(token, _)| likely(*token)).collect();
        console::detail(
            &format!("step {number}"),
            &format!("drew {}; likeliest {}", likely(drawn), best.join(", ")),
        );
    }

    pub fn op(&self, record: &Record, op: Tensor) {
        if self.verbosity < 2 {
            return;
        }
        let result = op.written().fetch();
        let floats = result.floats().map(|value| format!("{value:.4}"));
        let integers = result.integers().map(|value| value.to_string());
        let values: Vec<_> = floats.chain(integers).take(SHOWN_VALUES).collect();
        let (name, lengths) = (String::from_utf8_lossy(op.name()), op.lengths());
        let shape = &lengths[..=lengths.iter().rposition(|length| *length != 1).unwrap_or(0)];
        let facts = format!("{} {shape:?}: {}", name.escape_debug(), values.join(" "));
        console::detail(&format!("pass {} {:<14}", pass_of(record), op.op_name()), &facts);
    }

    /// An op that names no layer counts to the layer before it.
    pub fn pass(&self, records: &[Record]) {
        let Some(first) = records.first().filter(|_| self.verbosity > 0) else { return };
        let is_in_layer = |record: &Record| layer_of(record).is_some();
        let (mut layers, mut number) = (BTreeMap::<_, Layer>::new(), None);
        for record in &records[..records.iter().rposition(is_in_layer).map_or(0, |last| last + 1)] {
            number = layer_of(record).or(number);
            let Some(layer) = number.map(|number| layers.entry(number).or_default()) else {
                continue;
            };
            layer.ops += 1;
            layer.duration_ns += record.trailer.duration_ns().unwrap_or(0);
            let logged = record.logged_experts().iter().map(|id| id.get());
            layer.experts.extend(logged.chain(record.further_experts()));
        }
        for (number, Layer { ops, duration_ns, experts }) in layers {
            let experts =
                if experts.is_empty() { String::new() } else { format!(", experts {experts:?}") };
            let facts = format!("{ops} ops, {:.3} ms{experts}", duration_ns as f64 / 1e6);
            console::detail(&format!("pass {} layer {number}", pass_of(first)), &facts);
        }
    }
}

fn named(model: &Model, token: Token) -> String {
    format!("{token} {:?}", printable(&model.text_of(token)))
}

fn pass_of(record: &Record) -> u32 {
    record.trailer.pass().map_or(0, |pass| pass.id.get())
}

/// A weight's, or the one that ends a name like `Qcur-3`.
fn layer_of(record: &Record) -> Option<i16> {
    let named = || str::from_utf8(record.dst_name.bytes()).ok()?.rsplit_once('-')?.1.parse().ok();
    record.header.layer().or_else(named)
}
