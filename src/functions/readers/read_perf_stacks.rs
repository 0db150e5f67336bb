//! `read_perf_stacks(path)`.

use super::reading::{Columns, Reader, Rows, from_each};
use crate::error::Result;
use crate::formats::kind::Wanted;
use crate::formats::profile::{self, Stack};
use crate::functions::column::About;
use crate::host::Call;

pub struct ReadPerfStacks;

impl Reader for ReadPerfStacks {
    type Row = Stack;
    const NAME: &'static str = "read_perf_stacks";
    const ABOUT: About = About {
        parameters: "path",
        description: "One row per distinct stack of each file, from `perf script`'s output (its \
                      first kind of event) or from folded stacks.",
        example: "FROM read_perf_stacks('perf.txt') ORDER BY weight DESC LIMIT 10",
    };
    const WANTED: Wanted = Wanted { name: "perf script's output or folded stacks", kinds: &[] };
    const TYPICAL_ROWS: u64 = 5000;
    const COLUMNS: Columns<Stack> = columns! { Stack;
        /// Frames from the root, separated by semicolons. From perf, the first is the process.
        stack: &str = |stack| stack.frames.as_str(),
        /// The sum of the samples' periods, or the folded count.
        weight: i64 = |stack| stack.weight,
        /// The process's name; NULL for folded stacks.
        process: &str = |stack| stack.process.as_deref(),
    };

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Stack>> {
        let (files, paths) = (call.files.clone(), call.files.expand(paths)?);
        files.refuse_copies(&paths)?;
        Ok(from_each(paths, move |path| {
            Ok(profile::read_stacks(&files, path)?.into_iter().map(Ok))
        }))
    }
}
