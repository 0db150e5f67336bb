//! Follows each pass through the evaluation callback, for the trace and for the routing.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use tensor_trace_capture::ggml::{Tensor, Values};
use tensor_trace_capture::model::Model;
use tensor_trace_capture::ops::Tracer;
use tensor_trace_capture::routers::Routers;
use tensor_trace_format::Record;
use tensor_trace_format::recording::Pass;

use crate::llama::Observer;
use crate::narrator::Narrator;
use crate::options::Options;

pub struct Watcher {
    tracer: Option<Tracer>,
    is_tracers_stop: bool,
    routing: Option<Routing>,
    narrator: Narrator,
}

/// ggml is linked in here, so nothing can stand before its allocator and keep the routers' results
/// until the pass ends. They are copied as they appear.
#[derive(Default)]
struct Routing {
    routers: Routers,
    due: Option<Tensor>,
    copies: HashMap<Tensor, Values>,
}

impl Watcher {
    pub fn new(model: &Arc<Model>, options: &Options) -> Self {
        let tracer = || {
            Tracer::new(
                Arc::clone(model),
                options.experts_only,
                options.stats.then_some(options.threshold),
            )
        };
        Self {
            tracer: options.output.is_some().then(tracer),
            is_tracers_stop: false,
            routing: options.routing.is_some().then(Routing::default),
            narrator: Narrator::new(options.verbose),
        }
    }

    pub fn start_pass(&mut self, template: Record) {
        if let Some(tracer) = &mut self.tracer {
            tracer.start_pass(template);
        }
    }

    /// Adds the routing to `pass`, and gives the ops.
    pub fn end_pass(&mut self, pass: &mut Pass) -> Result<&[Record]> {
        if let Some(Routing { routers, mut copies, .. }) = self.routing.as_mut().map(std::mem::take)
        {
            anyhow::ensure!(
                !routers.is_empty(),
                "no op read experts; record a dense model without --routing"
            );
            routers.add_to(pass, |tensor| copies.remove(&tensor).unwrap_or_default())?;
        }
        let records = self.tracer.as_ref().map_or(&[][..], Tracer::records);
        self.narrator.pass(records);
        Ok(records)
    }
}

impl Observer for Watcher {
    fn stops_after(&mut self, op: Tensor) -> bool {
        let is_routers_stop = self.routing.as_mut().is_some_and(|routing| {
            routing.due = routing.routers.see(op);
            routing.due.is_some()
        });
        self.is_tracers_stop =
            self.tracer.as_mut().is_some_and(|tracer| op.does_work() && tracer.stops_after(op));
        self.is_tracers_stop || is_routers_stop
    }

    fn has_run(&mut self, op: Tensor) {
        if let Some(record) = self
            .tracer
            .as_mut()
            .filter(|_| self.is_tracers_stop)
            .and_then(|tracer| tracer.has_run(op))
        {
            self.narrator.op(record, op);
        }
        if let Some(Routing { due, copies, .. }) = &mut self.routing {
            copies.extend(due.take().map(|tensor| (tensor, tensor.fetch())));
        }
    }
}
