//! Recordings, as far as the views of their routing and their layout.
#![no_main]

use std::sync::Arc;

use tensor_trace::files::Stream;
use tensor_trace::formats::layout::gguf::rows_of;
use tensor_trace::formats::recording::{Choice, Description, Source};
use tensor_trace::formats::trace::PassKind;
use tensor_trace::model::routing::{Run, Selection, of_recordings};
use tensor_trace::model::views::{View, Viewing, counts, decisions, layers, passes, reuses};
use tensor_trace::task::Task;
use tensor_trace_format::recording::block::{FRAME_BYTES, MARKER};

/// Chance never finds a checksum. So whatever follows a marker is given a frame, up to the next one.
fn with_sound_frames(bytes: &[u8]) -> Vec<u8> {
    let starts = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(&MARKER)));
    let mut sound = bytes[..starts.first().copied().unwrap_or(bytes.len())].to_vec();
    for (start, end) in starts.iter().zip(starts.iter().skip(1).chain([&bytes.len()])) {
        let item = bytes[*start..*end].get(FRAME_BYTES..).unwrap_or_default();
        let (length, checksum) = (item.len() as u32, crc32fast::hash(item));
        let frame = [&MARKER[..], &[0; 8], &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
        sound.extend([&frame, &crc32fast::hash(&frame).to_le_bytes()[..], item].concat());
    }
    sound
}

fn view<V: View>(run: &Run, wants_all: bool) {
    let viewing = Viewing::<V>::of(run, &|_| wants_all).into_iter().flatten();
    viewing.map_while(Result::ok).take(4).for_each(drop);
}

fn read(bytes: Vec<u8>, selection: Selection) {
    let open =
        Arc::new(move |_: &str| Ok(Stream::new(Box::new(std::io::Cursor::new(bytes.clone())))));
    let (name, members) = ("a.ttr".to_owned(), vec![vec!["a.ttr".to_owned()]; 2]);
    let source = Source { name, members, choice: Choice::default(), open };
    let layout = Description::of(&source).ok().and_then(|about| about.layout);
    for shard in layout.into_iter().flat_map(|(_, shards)| shards) {
        let _ = rows_of(&shard.header, Some(shard.file_bytes));
    }
    if let Ok(run) = Task::new(async move { of_recordings::run(source, &selection).await }).finish()
    {
        view::<counts::Counts>(&run, false);
        view::<counts::Counts>(&run, true);
        view::<decisions::Decisions>(&run, true);
        view::<layers::Layers>(&run, true);
        view::<passes::Passes>(&run, true);
        view::<reuses::Reuses>(&run, true);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes.to_vec(), Selection { only_counts: true, ..Selection::default() });
    read(with_sound_frames(bytes), Selection::of_kinds(Some(PassKind::ALL.to_vec())));
});
