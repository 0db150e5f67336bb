//! Recordings, as far as their routing and their layout.
#![no_main]

use tensor_trace::files::Stream;
use tensor_trace::formats::layout::gguf::rows_of;
use tensor_trace::formats::recording;
use tensor_trace::model::routing::of_recordings::Parts;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = || Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
    for shard in recording::shards("recording", stream()).unwrap_or_default() {
        let _ = rows_of(&shard.header, Some(shard.file_bytes));
    }
    if let Ok(parts) = Parts::open("recording", || Ok(stream()), None) {
        parts.map_while(Result::ok).for_each(drop);
    }
});
