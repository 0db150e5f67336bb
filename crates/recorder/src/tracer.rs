//! Decides where llama.cpp stops, and times the ops between stops.

use rustix::time::{ClockId, clock_gettime};
use tensor_trace_format::Record;
use zerocopy::FromZeros;

use crate::llama::{Observer, Offsets, Tensor};
use crate::narrator::Narrator;
use crate::options::Options;
use crate::{record, stats};

pub struct Tracer {
    offsets: Offsets,
    experts_only: bool,
    stats_threshold: Option<f32>,
    narrator: Narrator,
    template: Record,
    records: Vec<Record>,
    /// For each op of this pass so far, whether it is recorded.
    wanted: Vec<bool>,
    /// The same for the pass before. llama.cpp can stop only after an op, so to time one it must
    /// be told to stop after the op before it, which it asks about first.
    expected: Vec<bool>,
    /// The ops that will run together up to the next stop, and when the last was asked about.
    queued: u32,
    start_ns: u64,
}

impl Tracer {
    pub fn new(offsets: Offsets, options: &Options) -> Self {
        Self {
            offsets,
            experts_only: options.experts_only,
            stats_threshold: options.stats.then_some(options.threshold),
            narrator: Narrator::new(options.verbose),
            template: Record::new_zeroed(),
            records: Vec::new(),
            wanted: Vec::new(),
            expected: Vec::new(),
            queued: 0,
            start_ns: 0,
        }
    }

    pub fn start_pass(&mut self, template: Record) {
        let tokens = |record: &Record| record.trailer.pass().map(|pass| pass.tokens);
        self.expected = std::mem::take(&mut self.wanted);
        // A pass of another size may have other ops.
        if tokens(&template) != tokens(&self.template) {
            self.expected.clear();
        }
        self.template = template;
        self.records.clear();
        self.queued = 0;
    }

    pub fn end_pass(&mut self) -> &[Record] {
        self.narrator.pass(&self.records);
        &self.records
    }
}

impl Observer for Tracer {
    fn stops_after(&mut self, is_routed: bool) -> bool {
        let is_wanted = !self.experts_only || is_routed;
        self.wanted.push(is_wanted);
        self.queued += 1;
        if is_wanted {
            self.start_ns = now_ns();
        }
        is_wanted || self.expected.get(self.wanted.len()) != Some(&false)
    }

    fn has_run(&mut self, op: Tensor) {
        let (end_ns, ran_alone) = (now_ns(), std::mem::take(&mut self.queued) == 1);
        if self.wanted.last() != Some(&true) {
            return;
        }
        let mut record = self.template.clone();
        record.header.timestamp_ns = self.start_ns.into();
        if ran_alone {
            record.trailer.set_duration_ns(end_ns - self.start_ns);
        }
        record::describe(&mut record, op, &self.offsets);
        if let Some(stats) = self.stats_threshold.and_then(|threshold| stats::of(op, threshold)) {
            record.trailer.set_stats(stats);
        }
        self.narrator.op(&record, op);
        self.records.push(record);
    }
}

/// Block traces use this clock too.
fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
