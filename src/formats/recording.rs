//! What `tensor-trace record` writes, read a pass at a time.

use std::io::{ErrorKind, Read};

use minicbor::{Decode, Decoder};
use tensor_trace_format::recording::{ENDING, MAGIC, Pass, Shard, VERSION};

use crate::error::{Error, InFile, Result};
use crate::files::{self, Files, Head, Stamp, Stream};

const MAX_ITEM_MEGABYTES: usize = 128;
const MIN_READ_BYTES: usize = 256 << 10;

pub fn is_recording(head: &Head) -> bool {
    head.bytes.starts_with(MAGIC)
}

/// None for what is no folder. A file that a full disk left empty is passed over.
pub fn in_folder(files: &Files, folder: &str) -> Vec<String> {
    let mut paths =
        files::is_folder(folder).then(|| files.list(folder).ok()).flatten().unwrap_or_default();
    paths.retain(|path| {
        files::uncompressed(path).ends_with(ENDING)
            && Stamp::of(path).is_some_and(|stamp| stamp.len > 0)
    });
    paths
}

/// The paths that the patterns name, with each folder of recordings spelled out.
pub fn expand(files: &Files, patterns: &[String]) -> Result<Vec<String>> {
    let spell = |path: String| {
        Some(in_folder(files, &path)).filter(|own| !own.is_empty()).unwrap_or_else(|| vec![path])
    };
    let mut paths: Vec<_> = files.expand(patterns)?.into_iter().flat_map(spell).collect();
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    Ok(paths)
}

/// The files of the model that was recorded, of which there is at least one.
pub fn shards(path: &str, stream: Stream) -> Result<Vec<Shard>> {
    let (_, shards) = Passes::open(path, stream)?;
    match shards.is_empty() {
        true => Err(Error::in_file(
            path,
            "the recording lacks its model's layout; pass the model's GGUF",
        )),
        false => Ok(shards),
    }
}

pub struct Passes {
    path: String,
    stream: Stream,
    buffer: Vec<u8>,
    /// Of the buffer's bytes, and of the file's.
    used: usize,
    pub offset: usize,
}

impl Passes {
    pub fn open(path: &str, mut stream: Stream) -> Result<(Self, Vec<Shard>)> {
        if !is_recording(&stream.head()) {
            return Err(Error::foreign(path));
        }
        let cut_off = || {
            Error::in_file(path, "the recording is cut off before its first pass; copy all of it")
        };
        let mut start = [0; MAGIC.len() + 1];
        stream.read_exact(&mut start).map_err(|_| cut_off())?;
        if let [.., version] = start
            && version != VERSION
        {
            return Err(Error::in_file(
                path,
                format!(
                    "a recording of version {version}, and this extension reads {VERSION}; get a later tensor_trace"
                ),
            ));
        }
        let mut passes = Self {
            path: path.to_owned(),
            stream,
            buffer: Vec::new(),
            used: 0,
            offset: start.len(),
        };
        let shards: Vec<Shard> = passes.item()?.ok_or_else(cut_off)?;
        match shards.iter().all(|shard| shard.header.is_within_limits()) {
            true => Ok((passes, shards)),
            false => Err(Error::in_file(
                path,
                "the layout of the recording's model is damaged; copy the file again",
            )),
        }
    }

    /// For damage to the pass that starts at `offset`.
    pub fn damaged(&self, offset: usize, problem: impl std::fmt::Display) -> Error {
        let cure = format!("head -c {offset} keeps all that comes before it");
        Error::in_file(
            &self.path,
            format!("the recording is damaged at byte {offset}: {problem}; {cure}"),
        )
    }

    /// An item that isn't whole is still being written, or was when the program was killed.
    fn item<T: for<'a> Decode<'a, ()>>(&mut self) -> Result<Option<T>> {
        loop {
            let mut decoder = Decoder::new(&self.buffer[self.used..]);
            match decoder.decode() {
                Ok(item) => {
                    self.used += decoder.position();
                    self.offset += decoder.position();
                    return Ok(Some(item));
                }
                Err(error) if !error.is_end_of_input() => {
                    return Err(self.damaged(self.offset, error));
                }
                Err(_) if !self.read_more()? => return Ok(None),
                Err(_) => {}
            }
        }
    }

    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        if self.buffer.len() >= MAX_ITEM_MEGABYTES << 20 {
            return Err(self.damaged(
                self.offset,
                format!("a pass is over the limit of {MAX_ITEM_MEGABYTES} MiB"),
            ));
        }
        let wanted = self.buffer.len().max(MIN_READ_BYTES) as u64;
        match self.stream.by_ref().take(wanted).read_to_end(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err("the compressed file is cut off; copy all of it").in_file(&self.path)
            }
            outcome => Ok(outcome.in_file(&self.path)? > 0),
        }
    }
}

impl Iterator for Passes {
    type Item = Result<Pass>;

    fn next(&mut self) -> Option<Result<Pass>> {
        self.item().transpose()
    }
}
