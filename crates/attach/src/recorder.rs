//! Records one context's passes.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use tensor_trace_capture::ggml::Tensor;
use tensor_trace_capture::model::Model;
use tensor_trace_capture::ops::{Tracer, record};
use tensor_trace_capture::sequences::{Attention, ByPosition, Sequences};
use tensor_trace_format::recording::{Cost, Kind, Pass, Token};

use crate::files::Files;
use crate::graph::Graph;
use crate::settings::Settings;

#[derive(Default)]
pub struct Recorder {
    sequences: Sequences,
    files: Option<Files>,
    decode_passes: u32,
    /// Those of the pass that is running, and its ops if they are traced.
    tokens: Vec<Token>,
    pub tracer: Option<Tracer>,
}

impl Recorder {
    pub fn start_pass(
        &mut self,
        graph: &Graph,
        model: &Arc<Model>,
        output: &Path,
        settings: &Settings,
    ) -> Result<()> {
        let files = match self.files.take().filter(|files| !files.are_inherited()) {
            Some(files) => files,
            None => Files::create(output, settings.traces_ops, model, !graph.routers.is_empty())?,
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
        self.tokens = tokens;
        Ok(())
    }

    /// The devices must be done with the pass.
    pub fn end_pass(&mut self, graph: &Graph, cost: Cost) -> Result<()> {
        let (mut pass, tracer) =
            (Pass::new(cost, std::mem::take(&mut self.tokens)), self.tracer.take());
        let Some(files) = &mut self.files else { return Ok(()) };
        graph
            .routers
            .add_to(&mut pass, Tensor::fetch)
            .context("this model's graph isn't understood")?;
        files.add(pass, tracer.as_ref().map_or(&[], Tracer::records))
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
