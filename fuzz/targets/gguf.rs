//! GGUF headers.
#![no_main]

use tensor_trace::formats::layout::gguf::{Header, Keep, rows_of};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for keep in [Keep::Numbers, Keep::Everything] {
        if let Ok(header) = Header::parse(bytes, keep) {
            let _ = rows_of(&header, Some(bytes.len() as u64));
        }
    }
});
