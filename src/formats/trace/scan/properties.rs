//! Properties of whole scans.

use proptest::prelude::*;
use tensor_trace_format::{Name, Record, op};
use zerocopy::{FromZeros, IntoBytes};

use crate::error::Result;
use crate::files::Files;
use crate::formats::trace::{Depth, Options, PassKind, Scan, Worker};

type Row = (u64, Vec<u8>, i32, PassKind, Option<i16>, Option<u64>);

fn scan(bytes: &[u8], threads: usize, ignore_errors: bool) -> Result<Vec<Row>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let (paths, options) =
        ([file.path().display().to_string()], Options { ignore_errors, ..Options::default() });
    let scan = Scan::start(&Files::local(), &paths, options, Depth::Passes)?;
    let work = || {
        let (mut worker, mut rows) = (Worker::default(), Vec::new());
        while scan.next(&mut worker, |_, ops| {
            rows.extend(ops.iter().map(|op| {
                (
                    op.entry_id,
                    op.record.as_bytes().to_vec(),
                    op.pass.id,
                    op.pass.kind,
                    op.layer,
                    op.duration_ns(),
                )
            }));
        })? {}
        Ok(rows)
    };
    let parts = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect::<Result<Vec<_>>>()
    });
    let mut rows = parts?.concat();
    rows.sort_by_key(|row| row.0);
    Ok(rows)
}

/// Stretches of like records, some empty, long enough to cross the borders of blocks.
fn records() -> impl Strategy<Value = Vec<Record>> {
    let stretch = (1..1500usize, any::<bool>(), 0..3u32, prop::option::of(0..3u16), any::<bool>());
    prop::collection::vec(stretch, 1..7).prop_map(|stretches| {
        let mut records = Vec::new();
        for (len, is_used, token, layer, is_routed) in stretches {
            let mut record = Record::new_zeroed();
            if is_used {
                record.header.token_id = token.into();
                record.header.layer_id = layer.filter(|_| is_routed).unwrap_or(u16::MAX).into();
                record.header.op = if is_routed { op::MUL_MAT_ID } else { 2 };
                record.dst_name = Name::new("node_1");
            }
            for _ in 0..len {
                record.header.timestamp_ns =
                    (u64::from(is_used) * (10 + 3 * records.len() as u64)).into();
                records.push(record.clone());
            }
        }
        records
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..crate::testing::seeded() })]

    #[test]
    fn what_is_written_is_read_by_any_number_of_threads(records in records()) {
        let rows = scan(records.as_bytes(), 1, false).unwrap();
        let written = (0..).zip(&records).filter(|(_, record)| !record.header.is_empty());
        prop_assert!(rows.iter().map(|row| (row.0, &row.1[..])).eq(written.map(|(at, r)| (at, r.as_bytes()))));
        prop_assert!(rows == scan(records.as_bytes(), 4, false).unwrap());
        prop_assert!(rows == scan(&zstd::encode_all(records.as_bytes(), 1).unwrap(), 2, false).unwrap());
    }

    #[test]
    fn empty_records_change_nothing_but_positions(records in records()) {
        let packed: Vec<_> = records.iter().filter(|record| !record.header.is_empty()).cloned().collect();
        let derived = |records: &[Record]| {
            let rows = scan(records.as_bytes(), 2, false).unwrap();
            rows.into_iter().map(|row| (row.2, row.3, row.4, row.5)).collect::<Vec<_>>()
        };
        prop_assert!(derived(&records) == derived(&packed));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn no_bytes_make_a_reader_panic(
        start in prop::sample::select(vec![&b""[..], b"GGUF\x03\0\0\0", b"{\"entries\":[", b"tensor_name,file_offset,size_bytes\n"]),
        rest in prop::collection::vec(prop_oneof![4 => Just(0), 1 => 0..5u8, 1 => any::<u8>()], 0..5000),
        ignore_errors: bool,
    ) {
        let bytes = [start, &rest].concat();
        if let Ok(rows) = scan(&bytes, 1, ignore_errors) {
            prop_assert!(rows.len() <= bytes.len() / 256);
        }
        let _ = crate::formats::layout::gguf::Header::parse(&bytes[..], crate::formats::layout::gguf::Keep::Everything);
        let _ = crate::formats::layout::parse_text("map", crate::files::Stream::new(Box::new(std::io::Cursor::new(bytes))));
    }
}
