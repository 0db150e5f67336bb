//! filefrag's output.
#![no_main]

use tensor_trace::files::Stream;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
    for extent in
        tensor_trace::formats::disk::extents::parse_filefrag("extents", stream).unwrap_or_default()
    {
        assert!(
            extent.offset_start + extent.size_bytes > extent.offset_start && extent.shard() >= 0
        );
    }
});
