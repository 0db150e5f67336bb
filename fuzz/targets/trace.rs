//! Binary, compressed and exported traces, through a whole scan.
#![no_main]

use tensor_trace::files::Files;
use tensor_trace::trace::{Depth, Options, Scan, Worker};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let paths = [file.path().display().to_string()];
    for ignore_errors in [false, true] {
        let options = Options { ignore_errors, ..Options::default() };
        let Ok(scan) = Scan::start(&Files::local(), &paths, options, Depth::Passes) else {
            continue;
        };
        let mut worker = Worker::default();
        while let Ok(true) = scan.next(&mut worker, |_, ops| {
            assert!(ops.is_sorted_by_key(|op| (op.pass.id, op.entry_id)));
            std::hint::black_box(
                ops.iter().map(|op| (op.duration_ns(), op.experts_complete())).max(),
            );
        }) {}
    }
});
