//! CPU profiles: `perf script` output, or stacks that are already folded.

use std::collections::BTreeMap;

use inferno::collapse::{Collapse, perf};

use crate::error::{Error, InFile, Result, excerpt};
use crate::files::text::{self, Lines};
use crate::files::{Files, Stream};
use crate::kind::Kind;

const MAX_STACK_BYTES: usize = 200_000_000;

pub struct Stack {
    /// Frames from the root, separated by semicolons.
    pub frames: String,
    pub weight: i64,
    pub process: Option<String>,
}

pub fn read_stacks(files: &Files, path: &str) -> Result<Vec<Stack>> {
    let stream = files.stream(path)?;
    if stream.head().starts_with(b"PERFILE2") {
        return Err(Error::in_file(
            path,
            "this is perf's own file; read the output of `perf script -i` on it",
        ));
    }
    let Some(preview) = text::preview(stream.head()) else {
        return Err(Kind::of(stream.head()).is_not("perf script's output or folded stacks", path));
    };
    if preview
        .split(['\n', '\r'])
        .find(|line| !is_blank(line))
        .is_none_or(|line| split_folded(line).is_some() || !line.contains(": "))
    {
        return read_folded(Lines::new(path, stream), false);
    }
    let mut folded = Vec::new();
    perf::Folder::default().collapse(text::as_utf8_lines(stream), &mut folded).in_file(path)?;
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
