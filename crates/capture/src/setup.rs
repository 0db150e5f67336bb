//! What a graph and the machine tell of how llama.cpp is set up.

use std::collections::{BTreeMap, BTreeSet};

use tensor_trace_format::recording::{Buffer, Setup};

use crate::ggml::Tensor;
use crate::machine::{self, Room};
use crate::model::Model;

/// `nodes` are a whole graph's, before the scheduler points their sources at a device's copies.
pub fn of(model: &Model, nodes: &[Tensor], room: Option<Room>) -> Setup {
    let sources = || nodes.iter().flat_map(|node| node.sources()).map(Tensor::whole);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut buffers = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    for tensor in sources().filter(|tensor| !tensor.buffer_name().is_empty()) {
        let weight = model.weight(tensor).map(|_| text(tensor.name()));
        let layer = cached_layer(tensor.name());
        if weight.is_some() || layer.is_some() {
            let (weights, layers) = buffers.entry(text(tensor.buffer_name())).or_default();
            weights.extend(weight);
            layers.extend(layer);
        }
    }
    let type_of = |cache: &[u8]| {
        Some(sources().find(|tensor| tensor.name().starts_with(cache))?.type_name().to_owned())
    };
    let buffer = |(name, (weights, layers))| Buffer {
        name,
        weights: Vec::from_iter(weights),
        cached_layers: Vec::from_iter(layers),
    };
    Setup {
        key_type: type_of(b"cache_k"),
        value_type: type_of(b"cache_v"),
        ram_bytes: room.map(|room| room.total),
        available_ram_bytes: room.map(|room| room.available),
        read_ahead_bytes: model.paths.first().and_then(|path| machine::read_ahead_bytes(path)),
        buffers: buffers.into_iter().map(buffer).collect(),
        ..Setup::default()
    }
}

/// A cache's tensors have names like `cache_k_l12`.
fn cached_layer(name: &[u8]) -> Option<i16> {
    str::from_utf8(name.strip_prefix(b"cache_")?).ok()?.rsplit_once("_l")?.1.parse().ok()
}
