//! The lines of `-v` and `-vv`.

use std::collections::{BTreeMap, BTreeSet};

use tensor_trace_format::Record;

use crate::console;
use crate::llama::Tensor;

const SHOWN_VALUES: usize = 4;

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

    pub fn op(&self, record: &Record, op: Tensor) {
        if self.verbosity < 2 {
            return;
        }
        let floats = op.written().float_rows().flatten().map(|value| format!("{value:.4}"));
        let integers = op.written().integer_rows().flatten().map(|value| value.to_string());
        let values: Vec<_> = floats.chain(integers).take(SHOWN_VALUES).collect();
        let name = String::from_utf8_lossy(op.name());
        let facts = format!("{} {:?}: {}", name.escape_debug(), op.shape(), values.join(" "));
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

fn pass_of(record: &Record) -> u32 {
    record.trailer.pass().map_or(0, |pass| pass.id.get())
}

/// A weight's, or the one that ends a name like `Qcur-3`.
fn layer_of(record: &Record) -> Option<i16> {
    let named = || str::from_utf8(record.dst_name.bytes()).ok()?.rsplit_once('-')?.1.parse().ok();
    record.header.layer().or_else(named)
}
