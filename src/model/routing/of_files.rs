//! Routing from a file, whether a recording or arrays.

use super::of_arrays::{self, Layers};
use super::{Run, Selection, of_recordings};
use crate::error::{Error, Result};
use crate::files;
use crate::formats::recording::Source;
use crate::formats::routing;

/// What a user says of arrays.
#[derive(Clone, Default)]
pub struct Options {
    pub of_arrays: routing::Options,
    pub layers: Layers,
    /// The name of one that isn't left out.
    pub given: Option<&'static str>,
}

pub async fn run(source: Source, options: Options, selection: Selection) -> Result<Run> {
    let refusal = |problem: &str| Err(Error::in_file(&source.name, problem));
    match (source.members.is_empty(), options.given) {
        (false, Some(name)) => {
            refusal(&format!("a recording states all about itself; leave {name} out"))
        }
        (false, None) => of_recordings::run(source, &selection).await,
        (true, _) if files::is_folder(&source.name) => {
            refusal("this folder holds no recording; name a file, or use a glob")
        }
        (true, _) => {
            let Source { name, open, .. } = source;
            of_arrays::run(&name, open, options.of_arrays, &options.layers, &selection).await
        }
    }
}
