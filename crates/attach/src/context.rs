//! One `llama_context`: its model, the graph that is allocated, and the pass that is running.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use tensor_trace_capture::cost::Meter;
use tensor_trace_capture::ggml::Tensor;
use tensor_trace_capture::model::Model;
use tensor_trace_capture::ops::{Tracer, record};
use tensor_trace_capture::sequences::{Attention, ByPosition, Sequences};
use tensor_trace_format::recording::{Kind, Pass, Token};

use crate::files::Files;
use crate::graph::{Graph, Kept};
use crate::hooks::Callback;
use crate::models;
use crate::settings::Settings;

#[derive(Default)]
pub struct Context {
    model: Option<Arc<Model>>,
    /// With its address. llama.cpp runs one graph many times.
    graph: Option<(usize, Graph)>,
    sequences: Sequences,
    files: Option<Files>,
    /// Only while a pass whose ops are traced is running.
    pub tracer: Option<Tracer>,
    decode_passes: u32,
    /// The program's own evaluation callback, where ours stands in front of it.
    pub callback: Callback,
}

pub struct Running {
    tokens: Vec<Token>,
    meter: Meter,
}

impl Context {
    /// Looks at a graph that is about to be allocated, or to be measured for its buffers.
    pub fn prepare(&mut self, nodes: &[Tensor], settings: &Settings) -> Option<(Graph, Kept)> {
        let graph =
            Graph::of(nodes).filter(|graph| settings.traces_ops || !graph.routers.is_empty())?;
        self.model.get_or_insert_with(|| models::model_of(nodes, settings.keeps_text));
        let kept = graph.keep_results();
        Some((graph, kept))
    }

    pub fn set_graph(&mut self, graph: Option<(usize, Graph)>) {
        self.graph = graph;
    }

    /// `None` unless the graph at this address is the one that was prepared.
    pub fn start_pass(&mut self, address: usize, settings: &Settings) -> Result<Option<Running>> {
        let (Some((_, graph)), Some(model)) =
            (self.graph.as_ref().filter(|known| known.0 == address), &self.model)
        else {
            return Ok(None);
        };
        let files = match self.files.take().filter(|files| !files.are_inherited()) {
            Some(files) => files,
            None => Files::create(settings, model, !graph.routers.is_empty())?,
        };
        let pass_id = self.files.insert(files).passes;
        let tokens = tokens_of(graph, model, &mut self.sequences, settings.keeps_text);
        let is_all = |kind| tokens.iter().all(|token| token.kind == kind);
        self.decode_passes += u32::from(is_all(Kind::Decode));
        self.tracer = (settings.traces_ops && !is_all(Kind::Warmup)).then(|| {
            let token_id = if is_all(Kind::Decode) { self.decode_passes } else { 0 };
            let text = tokens[0].text.as_deref().filter(|_| tokens.len() == 1);
            let mut tracer = Tracer::new(Arc::clone(model), false, None);
            tracer.start_pass(record::template(
                pass_id,
                tokens.len().try_into().unwrap_or(u16::MAX),
                token_id,
                text,
            ));
            tracer
        });
        Ok(Some(Running { tokens, meter: Meter::start() }))
    }

    /// The devices must be done with the pass.
    pub fn end_pass(&mut self, Running { tokens, meter }: Running) -> Result<()> {
        let mut pass = Pass::new(meter.stop(), tokens);
        let (Some((_, graph)), Some(files)) = (&self.graph, &mut self.files) else { return Ok(()) };
        graph
            .routers
            .add_to(&mut pass, Tensor::fetch)
            .context("this model's graph isn't understood")?;
        files.add(pass, self.tracer.take().as_ref().map_or(&[], Tracer::records))
    }
}

fn tokens_of(
    graph: &Graph,
    model: &Model,
    sequences: &mut Sequences,
    keeps_text: bool,
) -> Vec<Token> {
    let (entries, mask) = graph.inputs.read(graph.token_count());
    let by_position = ByPosition(&entries);
    let attention = mask.as_ref().map_or(&by_position as &dyn Attention, |mask| mask);
    let ids: Vec<_> = entries.iter().filter_map(|entry| entry.vocab_id).collect();
    let position = |token: usize| {
        entries[token].position.or_else(|| Some(attention.cells_seen(token)? as i32 - 1))
    };
    let mut tokens = match model.is_warmup(&ids)
        && (0..ids.len()).all(|token| position(token) == Some(token as i32))
    {
        true => (0..)
            .zip(&entries)
            .map(|(position, entry)| Token {
                kind: Kind::Warmup,
                is_output: entry.is_output,
                position: Some(position),
                ..Token::default()
            })
            .collect(),
        false => sequences.place(&entries, attention),
    };
    for (token, id) in tokens.iter_mut().zip(ids).filter(|_| keeps_text) {
        (token.vocab_id, token.text) = (Some(id), model.text_of(id).map(str::to_owned));
    }
    tokens
}
