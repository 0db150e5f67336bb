//! Recordings, as far as their routing and their layout.
#![no_main]

use std::sync::Arc;

use tensor_trace::files::Stream;
use tensor_trace::formats::layout::gguf::rows_of;
use tensor_trace::formats::recording;
use tensor_trace::model::routing::{Selection, of_recordings};
use tensor_trace::task::Task;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = bytes.to_vec();
    let stream = move || Stream::new(Box::new(std::io::Cursor::new(bytes.clone())));
    for shard in recording::shards("recording", stream()).unwrap_or_default() {
        let _ = rows_of(&shard.header, Some(shard.file_bytes));
    }
    let open = Arc::new(move || Ok(stream()));
    let run =
        Task::new(async { of_recordings::run("recording", open, &Selection::default()).await });
    run.finish()
        .and_then(|run| run.parts(true))
        .into_iter()
        .flatten()
        .map_while(Result::ok)
        .for_each(drop);
});
