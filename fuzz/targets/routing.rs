//! Arrays, archives of them and responses, as far as a run's routing.
#![no_main]

use tensor_trace::files::Stream;
use tensor_trace::formats::routing::{self, Options};
use tensor_trace::model::routing::Counted;
use tensor_trace::model::routing::of_arrays::{self, Layers};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for shape in [None, Some([3, 2])] {
        let stream = Stream::new(Box::new(std::io::Cursor::new(bytes.to_vec())));
        let Ok(sequences) =
            routing::read("routing", stream, &Options { shape, ..Options::default() })
        else {
            continue;
        };
        if let Ok(routing) = of_arrays::routing("routing", &sequences, &Layers::From(255)) {
            assert!(
                routing
                    .decisions
                    .iter()
                    .all(|decision| routing.ids(decision).iter().all(|id| *id >= 0))
            );
            Counted::of(routing, None);
        }
    }
});
