//! Maps in CSV and JSON, in any encoding.
#![no_main]

use tensor_trace::files::Stream;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
    let _ = tensor_trace::formats::layout::parse_text("map", stream);
});
