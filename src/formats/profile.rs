//! CPU profiles: `perf script` output, or stacks that are already folded.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Cursor, Read};

use inferno::collapse::{Collapse, perf};

use crate::error::{Error, InFile, Result, excerpt};
use crate::files::text::Lines;
use crate::files::{Files, Stream};

const MAX_STACK_BYTES: usize = 200_000_000;
const MAX_SAMPLE_BYTES: usize = 16 << 20;

pub struct Stack {
    /// Frames from the root, separated by semicolons.
    pub frames: String,
    pub weight: i64,
    pub process: Option<String>,
}

pub fn read_stacks(files: &Files, path: &str) -> Result<Vec<Stack>> {
    let stream = files.stream(path)?;
    if stream.first_bytes().starts_with(b"PERFILE2") {
        return Err(Error::in_file(
            path,
            "this is perf's own file; read the output of `perf script -i` on it",
        ));
    }
    let preview = stream.head().text.ok_or_else(|| Error::foreign(path))?;
    let mut folder = perf::Folder::default();
    let is_perf =
        |line: &str| split_folded(line).is_none() && folder.is_applicable(line) != Some(false);
    if !preview.lines().find(|line| !is_blank(line)).is_some_and(is_perf) {
        return read_folded(Lines::new(path, stream), false);
    }
    let (mut samples, mut folded) = (Samples::new(Lines::new(path, stream)), Vec::new());
    let outcome = folder.collapse(BufReader::new(&mut samples), &mut folded);
    samples.failure.map_or(outcome.in_file(path), Err)?;
    if folded.is_empty() {
        return Err(Error::in_file(
            path,
            "no samples found; record with `perf record -g`, and save `perf script`'s output",
        ));
    }
    read_folded(Lines::new(path, Stream::new(Box::new(Cursor::new(folded)))), true)
}

/// perf's text within our limits, for a parser that has none.
struct Samples {
    lines: Lines,
    line: Cursor<String>,
    sample_bytes: usize,
    failure: Option<Error>,
}

impl Samples {
    fn new(lines: Lines) -> Self {
        Self { lines, line: Cursor::default(), sample_bytes: 0, failure: None }
    }

    fn next_line(&mut self) -> Result<String> {
        let Some(line) = self.lines.next_line()? else { return Ok(String::new()) };
        self.sample_bytes = if line.trim().is_empty() || line.contains(": ") {
            0
        } else {
            self.sample_bytes + line.len()
        };
        if self.sample_bytes > MAX_SAMPLE_BYTES {
            return Err(self.lines.error("a sample's stack is over the limit of 16 MiB"));
        }
        Ok(if self.sample_bytes > 0 { line } else { without_core_type(&line) } + "\n")
    }
}

impl Read for Samples {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            let line = self.next_line().inspect_err(|error| self.failure = Some(error.clone()));
            self.line = Cursor::new(line.map_err(io::Error::other)?);
        }
        self.line.read(buffer)
    }
}

/// A processor with two kinds of core has an event for each, as `cpu_atom/cycles/P` and
/// `cpu_core/cycles/P`, and only the first kind of event is kept.
fn without_core_type(line: &str) -> String {
    let is_event = |word: &str| {
        word.ends_with(':')
            && word.starts_with(char::is_alphabetic)
            && word.matches('/').count() == 2
    };
    let words = line.split(' ').map(|word| {
        word.split_once('/').filter(|_| is_event(word)).map_or(word, |(_, event)| event)
    });
    words.collect::<Vec<_>>().join(" ")
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.starts_with('#')
}

fn split_folded(line: &str) -> Option<(&str, i64)> {
    let (frames, weight) = line.trim().rsplit_once([' ', '\t'])?;
    let weight = crate::files::numbers::parse_whole(weight).ok()?;
    Some((frames.trim_end(), i64::try_from(weight).ok().filter(|weight| *weight >= 0)?))
}

fn read_folded(mut lines: Lines, starts_with_process: bool) -> Result<Vec<Stack>> {
    let (mut weights, mut bytes) = (BTreeMap::<String, i64>::new(), 0);
    while let Some(line) = lines.next_line()? {
        if is_blank(&line) {
            continue;
        }
        let problem =
            || lines.error(format!("{} isn't a stack followed by a whole number", excerpt(&line)));
        let (frames, weight) = split_folded(&line).ok_or_else(problem)?;
        let sum = weights.entry(frames.to_owned()).or_insert_with(|| {
            bytes += frames.len() + 100;
            0
        });
        *sum = sum.saturating_add(weight);
        if bytes > MAX_STACK_BYTES {
            return Err(lines.error("the distinct stacks are over the limit of 200 MB"));
        }
    }
    let stack = |(frames, weight): (String, i64)| {
        let process = frames.split(';').next().filter(|_| starts_with_process).map(str::to_owned);
        Stack { frames, weight, process }
    };
    Ok(weights.into_iter().map(stack).collect())
}
