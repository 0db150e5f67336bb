//! CPU profiles: `perf script` output, or stacks that are already folded.

use std::collections::BTreeMap;

use inferno::collapse::{Collapse, perf};

use crate::error::{Error, InFile, Result, excerpt};
use crate::files::text::{self, Lines};
use crate::files::{Files, Stream};

const MAX_STACK_BYTES: usize = 200_000_000;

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
    let is_folded = preview.lines().find(|line| !is_blank(line)).and_then(split_folded).is_some();
    if is_folded || folder.is_applicable(&preview) == Some(false) || preview.trim().is_empty() {
        return read_folded(Lines::new(path, stream), false);
    }
    let mut folded = Vec::new();
    folder.collapse(text::decoded(stream), &mut folded).in_file(path)?;
    if folded.is_empty() {
        return Err(Error::in_file(
            path,
            "no samples found; record with `perf record -g`, and save `perf script`'s output",
        ));
    }
    read_folded(Lines::new(path, Stream::new(Box::new(std::io::Cursor::new(folded)))), true)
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
