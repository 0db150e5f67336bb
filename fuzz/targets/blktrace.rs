//! Block traces, binary and text.
#![no_main]

use tensor_trace::files::Stream;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
    if let Ok(events) = tensor_trace::formats::disk::blktrace::parse("capture", stream) {
        assert!(events.map_while(Result::ok).all(|event| event.size_bytes != Some(0)));
    }
});
