//! llama-imatrix's GGUF.
#![no_main]

use tensor_trace::files::Stream;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
    let matrices = tensor_trace::formats::imatrix::read("imatrix", stream).unwrap_or_default();
    assert!(matrices.iter().all(|matrix| matrix.tokens >= 0));
});
