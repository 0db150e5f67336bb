//! An op as a record.

use std::collections::BTreeSet;

use tensor_trace_format::{self as format, ExpertSet, Name, Record, Source, SourceData, op};
use zerocopy::FromZeros;

use crate::ggml::{Tensor, Values};
use crate::model::{Model, layer_of};

/// What the records of one pass share. `token_id` is 0 in the prompt, and counts generated tokens.
pub fn template(pass: u32, tokens: u16, token_id: u32, only_token: Option<&str>) -> Record {
    let mut record = Record::new_zeroed();
    // The main thread has the process's id, of which the field keeps the low bits.
    record.header.thread_id = (std::process::id() as u16).into();
    record.header.phase = if token_id == 0 { format::PHASE_PROMPT } else { format::PHASE_GENERATE };
    record.header.token_id = token_id.into();
    record.trailer = format::Trailer::default();
    record.trailer.set_pass(pass, tokens);
    if let Some(text) = only_token {
        record.trailer.set_token_text(text);
    }
    record
}

/// Fills in what ran, and on what. The op must have run, since its expert ids are read.
pub fn describe(record: &mut Record, op: Tensor, model: &Model) {
    record.header.op = op::code(op.op_name()).unwrap_or(op::NAMED_IN_TRAILER);
    if record.header.op == op::NAMED_IN_TRAILER {
        record.trailer.set_op_name(Name::new(op.op_name()));
    }
    record.dst_name = Name::new(op.name());
    for (slot, tensor) in record.sources.iter_mut().zip(op.sources()) {
        *slot = source(tensor, model);
        record.header.num_sources += 1;
    }
    let layers = record.sources().iter().map(|source| source.data.layer_id.get());
    record.header.layer_id = layers.min().unwrap_or(format::NO_LAYER).into();
    if let Some(ids) = op.source(2).filter(|_| op.is_routed()) {
        add_experts(record, &ids.fetch());
    }
}

fn source(tensor: Tensor, model: &Model) -> Source<{ format::NAME_BYTES }> {
    let whole = tensor.whole();
    let start = model.weight(whole).filter(|_| whole.may_be_weight()).map(|weight| weight.offset);
    let in_file = start.map(|start| (whole.name(), start + tensor.view_offset() as u64));
    let name = match in_file {
        // Readers find a weight by its name, and llama.cpp renames some views.
        Some((weight, _)) if !tensor.name().starts_with(weight) => {
            Name::new([weight, b" (view)"].concat())
        }
        _ => Name::new(tensor.name()),
    };
    let data = SourceData {
        ptr: tensor.address().into(),
        size: (tensor.size() as u32).into(),
        layer_id: in_file
            .and_then(|(weight, _)| layer_of(weight))
            .map_or(format::NO_LAYER, |layer| layer as u16)
            .into(),
        memory: if in_file.is_some() { format::MEMORY_DISK } else { format::MEMORY_BUFFER },
        offset: in_file.map_or(tensor.buffer_id(), |(_, offset)| offset).into(),
        registry_index: format::NO_REGISTRY_INDEX.into(),
        ..SourceData::new_zeroed()
    };
    Source { name, data }
}

/// `ids` has a row for each token.
fn add_experts(record: &mut Record, ids: &Values) {
    let mut logged = Vec::from_iter(ids.integer_rows().take(1).flatten());
    if record.trailer.hides_ranks() {
        // The set of a prompt's lone token would give that token away.
        let is_lone = record.trailer.pass().is_some_and(|pass| pass.tokens == 1);
        if is_lone && record.header.phase == format::PHASE_PROMPT {
            return;
        }
        let all = BTreeSet::from_iter(ids.integers());
        logged = all.into_iter().take(logged.len()).collect();
    }
    for (slot, id) in record.expert_ids.iter_mut().zip(logged) {
        *slot = id.into();
        record.num_experts += 1;
    }
    if !record.routes_one_token()
        && let Some(all) = ExpertSet::of(ids.integers())
    {
        record.trailer.set_experts(all);
    }
}
