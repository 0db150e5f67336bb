//! A trace of ops, through the evaluation callback: where llama.cpp stops, and what ran between stops.

pub mod record;
mod stats;

use std::sync::Arc;

use tensor_trace_format::Record;
use zerocopy::FromZeros;

use crate::cost::now_ns;
use crate::ggml::Tensor;
use crate::model::Model;

/// Is shown the ops that [do work](Tensor::does_work).
pub struct Tracer {
    model: Arc<Model>,
    experts_only: bool,
    stats_threshold: Option<f32>,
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
    /// With a threshold, each float result gets statistics.
    pub fn new(model: Arc<Model>, experts_only: bool, stats_threshold: Option<f32>) -> Self {
        Self {
            model,
            experts_only,
            stats_threshold,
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

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// Whether to stop after the next op. The ops since the last stop haven't run yet.
    pub fn stops_after(&mut self, op: Tensor) -> bool {
        let is_wanted = !self.experts_only || op.is_routed();
        self.wanted.push(is_wanted);
        self.queued += 1;
        if is_wanted {
            self.start_ns = now_ns();
        }
        is_wanted || self.expected.get(self.wanted.len()) != Some(&false)
    }

    /// Gives the op's record, if it is one that is kept.
    pub fn has_run(&mut self, op: Tensor) -> Option<&Record> {
        let (end_ns, ran_alone) = (now_ns(), std::mem::take(&mut self.queued) == 1);
        if self.wanted.last() != Some(&true) {
            return None;
        }
        let mut record = self.template.clone();
        record.header.timestamp_ns = self.start_ns.into();
        if ran_alone {
            record.trailer.set_duration_ns(end_ns - self.start_ns);
        }
        record::describe(&mut record, op, &self.model);
        if let Some(stats) = self.stats_threshold.and_then(|threshold| stats::of(op, threshold)) {
            record.trailer.set_stats(stats);
        }
        self.records.push(record);
        self.records.last()
    }
}
