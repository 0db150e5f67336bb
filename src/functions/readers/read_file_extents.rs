//! `read_file_extents(path)`.

use super::reading::{Columns, Reader, Rows, from_each};
use crate::error::Result;
use crate::formats::disk::extents::{self, Extent};
use crate::formats::kind::{Kind, Wanted};
use crate::functions::column::About;
use crate::host::Call;

pub struct ReadFileExtents;

impl Reader for ReadFileExtents {
    type Row = Extent;
    const NAME: &'static str = "read_file_extents";
    const ABOUT: About = About {
        parameters: "path",
        description: "One row per stretch of a file that is contiguous on its disk, from saved \
                      `filefrag -v` output or, on Linux, the model's file itself. For a split \
                      model, name all shards.",
        example: "FROM read_file_extents('extents.txt')",
    };
    const WANTED: Wanted =
        Wanted { name: "a GGUF or the output of filefrag -v", kinds: &[Kind::Gguf] };
    const TYPICAL_ROWS: u64 = 200;
    const COLUMNS: Columns<Extent> = columns! { Extent;
        /// The model's file.
        file: &str = |extent| &*extent.file,
        /// From the file's name; 0 unless the model is split.
        shard: i32 = |extent| extent.shard(),
        /// From 0 in each file.
        extent: i32 = |extent| extent.number,
        /// In the file.
        offset_start: i64 = |extent| extent.offset_start,
        /// A whole number of blocks later.
        offset_end: i64 = |extent| extent.offset_start + extent.size_bytes,
        /// Its length.
        size_bytes: i64 = |extent| extent.size_bytes,
        /// Bytes from the start of the partition; NULL if it isn't on disk yet, or is compressed.
        physical_start: i64 = |extent| extent.physical_start(),
        /// Such as `last`, separated by commas.
        flags: &str = |extent| extent.flags.as_str(),
    };

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Extent>> {
        let files = call.files.clone();
        Ok(from_each(files.expand(paths)?, move |path| {
            Ok(extents::read(&files, path)?.into_iter().map(Ok))
        }))
    }
}
