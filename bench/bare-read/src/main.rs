//! Counts each token's records and finds their first and last time, with nothing but a loop.
//!
//! Prints the milliseconds on a fresh mapping and on the same one again, then the answer.

use std::collections::BTreeMap;
use std::time::Instant;

use tensor_trace::files::Mapping;

const RECORD_BYTES: usize = 1024;
const THREADS: usize = 2;

/// A token's count, earliest and latest timestamp.
type Tally = (u64, u64, u64);

fn merge(a: Tally, b: Tally) -> Tally {
    (a.0 + b.0, a.1.min(b.1), a.2.max(b.2))
}

fn tally(records: &[[u8; RECORD_BYTES]]) -> Vec<Tally> {
    let mut tokens = Vec::new();
    for record in records {
        let timestamp = u64::from_le_bytes(std::array::from_fn(|at| record[at]));
        let token = u32::from_le_bytes(std::array::from_fn(|at| record[8 + at])) as usize;
        if token >= tokens.len() {
            tokens.resize(token + 1, (0, u64::MAX, 0));
        }
        tokens[token] = merge(tokens[token], (1, timestamp, timestamp));
    }
    tokens
}

fn scan(bytes: &[u8]) -> BTreeMap<usize, Tally> {
    let (records, _) = bytes.as_chunks();
    let mut answer = BTreeMap::new();
    std::thread::scope(|scope| {
        let parts = records.chunks(records.len().div_ceil(THREADS));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| tally(part))).collect();
        for (token, part) in
            threads.into_iter().flat_map(|t| t.join().unwrap().into_iter().enumerate())
        {
            answer.entry(token).and_modify(|sum| *sum = merge(*sum, part)).or_insert(part);
        }
    });
    answer
}

fn main() -> std::io::Result<()> {
    let path = std::env::args().nth(1).expect("usage: bare-read TRACE");
    let start = Instant::now();
    let mapping = Mapping::new(&std::fs::File::open(path)?)?;
    let answer = mapping.read(scan).expect("the file changed");
    let fresh = start.elapsed();
    let again = || {
        let start = Instant::now();
        std::hint::black_box(mapping.read(scan));
        start.elapsed()
    };
    let mut kept: Vec<_> = std::iter::repeat_with(again).take(5).collect();
    kept.sort();
    println!("{} {}", fresh.as_secs_f64() * 1e3, kept[2].as_secs_f64() * 1e3);
    for (token, (count, first, last)) in answer {
        println!("{token} {count} {first} {last}");
    }
    Ok(())
}
