//! Routing from a file, whether a recording or arrays.

use std::sync::Arc;

use super::of_arrays::{self, Layers};
use super::{Opener, Run, Selection, of_recordings};
use crate::error::{Error, Result};
use crate::files::{self, Files};
use crate::formats::{recording, routing};

/// What a user says of arrays.
#[derive(Clone, Default)]
pub struct Options {
    pub of_arrays: routing::Options,
    pub layers: Layers,
    /// The name of one that isn't left out.
    pub given: Option<&'static str>,
}

pub async fn run(
    files: Files,
    path: String,
    options: Options,
    selection: Selection,
) -> Result<Run> {
    let refusal = |problem: &str| Err(Error::in_file(&path, problem));
    if files::is_folder(&path) {
        return refusal("this folder holds no recording; name a file, or use a glob");
    }
    let open: Opener = Arc::new({
        let path = path.clone();
        move || files.stream(&path)
    });
    let is_recording = recording::is_recording(&open()?.head());
    match (is_recording, options.given) {
        (true, Some(name)) => {
            refusal(&format!("a recording states all about itself; leave {name} out"))
        }
        (true, None) => of_recordings::run(&path, open, &selection).await,
        (false, _) => {
            of_arrays::run(&path, open, options.of_arrays, &options.layers, &selection).await
        }
    }
}
