//! What a model's files say of it. A weight's address can't tell its offset, once it is repacked.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use tensor_trace_format::gguf::{Header, Keep};
use tensor_trace_format::recording::Shard;

use crate::ggml::Tensor;
use crate::vocabulary;

#[derive(Default)]
pub struct Model {
    shards: Vec<Shard>,
    /// Those of the shards, if it was read from them.
    pub paths: Vec<PathBuf>,
    weights: HashMap<Vec<u8>, Weight>,
    texts: Vec<String>,
    start_token: Option<u64>,
    end_token: Option<u64>,
    turn_end_tokens: [Option<u64>; 2],
}

#[derive(Clone, Copy)]
pub struct Weight {
    pub shard: usize,
    pub offset: u64,
    values: u64,
}

impl Model {
    /// `first` is the model's only file, or the first of its shards.
    pub fn read(first: &Path, keeps_texts: bool) -> Result<Self> {
        let shard = |path: &PathBuf| {
            let file = File::open(path)?;
            let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let file_bytes = file.metadata()?.len();
            let header =
                Header::parse(BufReader::new(file), Keep::Everything).map_err(Error::msg)?;
            anyhow::Ok(Shard { file_name, file_bytes, header })
        };
        let named =
            |path: &PathBuf| shard(path).with_context(|| format!("can't read {}", path.display()));
        let paths = shard_paths(first);
        let model = Self::of(paths.iter().map(named).collect::<Result<_>>()?, keeps_texts);
        Ok(Self { paths, ..model })
    }

    pub fn of(mut shards: Vec<Shard>, keeps_texts: bool) -> Self {
        let mut model = Self::default();
        if let Some(Shard { header, .. }) = shards.first_mut() {
            model.texts = if keeps_texts { vocabulary::texts(header) } else { Vec::new() };
            model.start_token = header.number("tokenizer.ggml.bos_token_id");
            model.end_token = header.number("tokenizer.ggml.eos_token_id");
            model.turn_end_tokens = ["eot", "eom"]
                .map(|name| header.number(&format!("tokenizer.ggml.{name}_token_id")));
            header.metadata.retain(|(key, _)| !key.starts_with("tokenizer."));
        }
        for (shard, Shard { header, .. }) in shards.iter().enumerate() {
            for tensor in &header.tensors {
                let place = Weight {
                    shard,
                    offset: header.data_start + tensor.offset,
                    values: tensor.values(),
                };
                model.weights.insert(tensor.name.clone().into_bytes(), place);
            }
        }
        Self { shards, ..model }
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    /// Where it has a weight of this name and size.
    pub fn weight(&self, tensor: Tensor) -> Option<Weight> {
        self.weights
            .get(tensor.name())
            .copied()
            .filter(|weight| weight.values == tensor.count() as u64)
    }

    pub fn text_of(&self, token: i32) -> Option<&str> {
        self.texts.get(usize::try_from(token).ok()?).map(String::as_str)
    }

    pub fn ends_text(&self, token: i32) -> bool {
        self.turn_end_tokens.iter().chain([&self.end_token]).any(|end| *end == Some(token as u64))
    }

    /// llama.cpp warms up on the tokens that start and end a text, and tries its cache on two zeros.
    pub fn is_warmup(&self, whole_text: &[i32]) -> bool {
        // A header may leave them out, and SentencePiece's are then these.
        let (start, end) =
            (self.start_token.unwrap_or(1) as i32, self.end_token.unwrap_or(2) as i32);
        [&[start, end][..], &[end], &[0, 0]].contains(&whole_text)
    }
}

/// All the files of the model whose first is `model`.
pub fn shard_paths(model: &Path) -> Vec<PathBuf> {
    let split = || {
        let (stem, count) = model.to_str()?.strip_suffix(".gguf")?.rsplit_once("-00001-of-")?;
        let shard = |number| PathBuf::from(format!("{stem}-{number:05}-of-{count}.gguf"));
        Some((1..=count.parse::<u16>().ok()?).map(shard).collect())
    };
    split().unwrap_or_else(|| vec![model.to_owned()])
}

pub fn layer_of(weight: &[u8]) -> Option<i16> {
    str::from_utf8(weight).ok()?.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}
