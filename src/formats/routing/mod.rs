//! Routing as other engines give it: arrays of `(tokens, layers, top k)` expert ids.

mod npy;
mod npz;
mod responses;

use crate::error::{Error, InFile, Result};
use crate::files::{Head, Stream};

/// A file's ids are held in memory.
const MAX_IDS: usize = 64_000_000;
/// Tokens times layers.
const MAX_ROWS: usize = 8_000_000;
const MAX_MEGABYTES: u64 = 600;

/// A format's test of a file, and its reader.
type Format = (fn(&Head) -> bool, fn(&str, Stream, &Options) -> Result<Vec<Sequence>>);

const FORMATS: &[Format] = &[
    (npy::is_npy, npy::read),
    (npz::is_npz, npz::read),
    (responses::are_responses, responses::read),
];

/// What a file may leave unsaid.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub prompt_tokens: Option<usize>,
    /// Layers and top k.
    pub shape: Option<[usize; 2]>,
    /// Which array of an archive.
    pub member: Option<String>,
}

/// One text's tokens, in order.
#[derive(Debug)]
pub struct Sequence {
    pub ids: Ids,
    pub first_position: usize,
    pub prompt_tokens: usize,
}

/// By token, then layer, then rank; -1 is padding.
#[derive(Clone, Debug)]
pub struct Ids {
    values: Vec<i32>,
    pub layers: usize,
    pub top_k: usize,
}

pub fn is_routing(head: &Head) -> bool {
    FORMATS.iter().any(|(is_own, _)| is_own(head))
}

pub fn read(path: &str, stream: Stream, options: &Options) -> Result<Vec<Sequence>> {
    let head = stream.head();
    let (_, read) =
        FORMATS.iter().find(|(is_own, _)| is_own(&head)).ok_or_else(|| Error::foreign(path))?;
    let sequences = read(path, stream, options)?;
    if sequences.iter().map(|sequence| sequence.ids.tokens() * sequence.ids.layers).sum::<usize>()
        > MAX_ROWS
    {
        return Err(Error::in_file(
            path,
            format!(
                "its tokens times its layers are over the limit of {MAX_ROWS}; split it by tokens"
            ),
        ));
    }
    let shape = |sequence: &Sequence| [sequence.ids.layers, sequence.ids.top_k];
    let expected = options.shape.or(sequences.first().map(shape));
    match sequences.iter().map(shape).find(|found| Some(*found) != expected) {
        None => Ok(sequences),
        Some(found) => Err(format!(
            "it has [layers, top k] of {found:?}, where {:?} is expected; keep one model to a file",
            expected.unwrap_or_default()
        ))
        .in_file(path),
    }
}

impl Ids {
    fn new(values: Vec<i32>, layers: usize, top_k: usize) -> Result<Self, String> {
        if !(1..=1024).contains(&layers) || !(1..=1024).contains(&top_k) {
            return Err(format!(
                "it has {layers} layers by {top_k} experts, and each must be from 1 to 1024; check the shape"
            ));
        }
        if !values.len().is_multiple_of(layers * top_k) {
            return Err(format!(
                "{} ids aren't whole tokens of {layers} layers by {top_k} experts",
                values.len()
            ));
        }
        match values.iter().find(|id| !(-1..=i16::MAX.into()).contains(*id)) {
            Some(id) => {
                Err(format!("{id} is no expert's id; they run from 0 to 32767, with -1 as padding"))
            }
            None => Ok(Self { values, layers, top_k }),
        }
    }

    pub fn tokens(&self) -> usize {
        self.values.len() / (self.layers * self.top_k)
    }

    pub fn of(&self, token: usize, layer: usize) -> &[i32] {
        &self.values[(token * self.layers + layer) * self.top_k..][..self.top_k]
    }

    fn without_first(mut self, tokens: usize) -> Self {
        self.values.drain(..tokens * self.layers * self.top_k);
        self
    }
}

impl Sequence {
    fn new(ids: Ids, prompt_tokens: usize) -> Result<Self, String> {
        match prompt_tokens <= ids.tokens() {
            true => Ok(Self { ids, first_position: 0, prompt_tokens }),
            false => Err(format!(
                "the prompt has {prompt_tokens} tokens, but the array only {}",
                ids.tokens()
            )),
        }
    }
}
