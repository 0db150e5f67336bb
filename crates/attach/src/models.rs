//! Tells which of the GGUF files that the program has opened is the model of a graph.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tensor_trace_capture::ggml::Tensor;
use tensor_trace_capture::machine::{self, Room};
use tensor_trace_capture::model::Model;

use crate::process::locked;

/// The latest is last. A header is read only once a graph may be its model's.
static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());

struct Opened {
    path: PathBuf,
    model: OnceLock<Option<Arc<Model>>>,
}

/// The memory as it was when this was first asked, which is before any model is loaded.
pub fn room_at_start() -> Option<Room> {
    static ROOM: OnceLock<Option<Room>> = OnceLock::new();
    *ROOM.get_or_init(machine::room)
}

pub fn note_opened(path: &Path) {
    room_at_start();
    let Ok(path) = std::path::absolute(path) else { return };
    let mut opened = locked(&OPENED);
    opened.retain(|known| known.path != path);
    opened.push(Opened { path, model: OnceLock::new() });
}

/// The one that has most of the graph's weights, and of two alike the later. A draft model's weights
/// have the same names as the main one's, but other sizes.
pub fn model_of(nodes: &[Tensor], keeps_texts: bool) -> Arc<Model> {
    let read = |Opened { path, model }: &Opened| {
        model.get_or_init(|| Model::read(path, keeps_texts).ok().map(Arc::new)).clone()
    };
    let sources = || nodes.iter().flat_map(|node| node.sources());
    let scored = |model: Arc<Model>| {
        (sources().filter(|source| model.weight(*source).is_some()).count(), model)
    };
    let best = locked(&OPENED).iter().filter_map(read).map(scored).max_by_key(|(score, _)| *score);
    best.filter(|(score, _)| *score > 0).map(|(_, model)| model).unwrap_or_default()
}
