//! `read_gguf_metadata(path)`.

use super::reading::{Columns, Reader, Rows, all_of};
use crate::error::Result;
use crate::formats::kind::{Kind, Wanted};
use crate::formats::layout;
use crate::functions::column::About;
use crate::host::Call;

pub struct ReadGgufMetadata;

impl Reader for ReadGgufMetadata {
    type Row = (String, String);
    const NAME: &'static str = "read_gguf_metadata";
    const ABOUT: About = About {
        parameters: "path",
        description: "One row per metadata key of a GGUF. Any shard gives those of the first, \
                      which alone has the model's. A recording gives its model's, without the tokenizer.",
        example: "FROM read_gguf_metadata('model.gguf') WHERE key NOT LIKE 'tokenizer.%'",
    };
    const WANTED: Wanted =
        Wanted { name: "a GGUF model", kinds: &[Kind::Gguf, Kind::Imatrix, Kind::Recording] };
    const TYPICAL_ROWS: u64 = 50;
    const COLUMNS: Columns<Self::Row> = columns! { (String, String);
        /// Such as `general.architecture`.
        key: &str = |(key, _)| key.as_str(),
        /// As text; an array as JSON, in which `inf` and `NaN` are strings.
        value: &str = |(_, value)| value.as_str(),
    };

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Self::Row>> {
        all_of(layout::read_metadata(&call.files, paths)?)
    }
}
