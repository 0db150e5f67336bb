//! An op as a record.

use tensor_trace_format::{self as format, ExpertSet, Name, Record, Source, SourceData, op};
use zerocopy::FromZeros;

use crate::llama::{Offsets, Tensor};

/// What the records of one pass share. `token_id` is 0 in the prompt, and counts generated tokens.
pub fn template(pass: u32, tokens: u16, token_id: u32, only_token: Option<&[u8]>) -> Record {
    let mut record = Record::new_zeroed();
    // The main thread has the process's id, of which the field keeps the low bits.
    record.header.thread_id = (std::process::id() as u16).into();
    record.header.phase = if token_id == 0 { format::PHASE_PROMPT } else { format::PHASE_GENERATE };
    record.header.token_id = token_id.into();
    record.trailer = format::Trailer::default();
    record.trailer.set_pass(pass, tokens);
    if let Some(text) = only_token {
        record.trailer.set_token_text(&printable(text));
    }
    record
}

/// Writes a byte that is no whole character as llama.cpp's vocabularies do: `<0xE2>`.
fn printable(token: &[u8]) -> String {
    let mut text = String::new();
    for chunk in token.utf8_chunks() {
        text += &chunk.valid().replace('\0', "<0x00>");
        text.extend(chunk.invalid().iter().map(|byte| format!("<0x{byte:02X}>")));
    }
    text
}

/// Fills in what ran, and on what. The op must have run, since its expert ids are read.
pub fn describe(record: &mut Record, op: Tensor, offsets: &Offsets) {
    record.header.op = op::code(op.op_name()).unwrap_or(op::NAMED_IN_TRAILER);
    if record.header.op == op::NAMED_IN_TRAILER {
        record.trailer.set_op_name(Name::new(op.op_name()));
    }
    record.dst_name = Name::new(op.name());
    for (slot, tensor) in record.sources.iter_mut().zip(op.sources()) {
        *slot = source(tensor, offsets);
        record.header.num_sources += 1;
    }
    let layers = record.sources().iter().map(|source| source.data.layer_id.get());
    record.header.layer_id = layers.min().unwrap_or(format::NO_LAYER).into();
    if let Some(ids) = op.sources().nth(2).filter(|_| op.is_routed()) {
        add_experts(record, ids);
    }
}

fn source(tensor: Tensor, offsets: &Offsets) -> Source<{ format::NAME_BYTES }> {
    let in_file = tensor
        .weight()
        .and_then(|(whole, at)| Some((whole.name(), offsets.of(whole.name())? + at)));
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
            .unwrap_or(format::NO_LAYER)
            .into(),
        memory: if in_file.is_some() { format::MEMORY_DISK } else { format::MEMORY_BUFFER },
        offset: in_file.map_or(tensor.buffer_id(), |(_, offset)| offset).into(),
        registry_index: format::NO_REGISTRY_INDEX.into(),
        ..SourceData::new_zeroed()
    };
    Source { name, data }
}

fn layer_of(weight: &[u8]) -> Option<u16> {
    str::from_utf8(weight).ok()?.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

/// `ids` has a row for each token.
fn add_experts(record: &mut Record, ids: Tensor) {
    for (slot, id) in record.expert_ids.iter_mut().zip(ids.integer_rows().take(1).flatten()) {
        *slot = id.into();
        record.num_experts += 1;
    }
    if !record.routes_one_token()
        && let Some(all) = ExpertSet::of(ids.integer_rows().flatten())
    {
        record.trailer.set_experts(all);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described() -> Record {
        let (mut record, (op, offsets)) =
            (template(0, 1, 0, None), crate::llama::fixture::new_op_on_a_view());
        describe(&mut record, op, &offsets);
        record
    }

    #[test]
    fn a_view_has_its_weights_name_and_its_own_range() {
        let Source { name, data } = &described().sources[0];
        assert_eq!(name.bytes(), b"blk.2.mix.weight (view)");
        assert_eq!(
            (data.memory, data.offset.get(), data.size.get()),
            (format::MEMORY_DISK, 1064, 32)
        );
        assert_eq!(described().header.layer(), Some(2));
    }

    #[test]
    fn an_op_past_the_table_is_named() {
        assert_eq!(described().header.op, 255);
        assert_eq!(described().trailer.op_name(), Some(&b"GATED_DELTA_NET"[..]));
    }

    #[test]
    fn parts_of_characters_stay_apart() {
        assert_eq!(printable(b" \xC3\xA9\0\xE2\x82"), " é<0x00><0xE2><0x82>");
    }
}
