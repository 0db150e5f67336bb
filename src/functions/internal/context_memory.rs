//! `_tt_context_memory(map := ..., ...)`: a row for each layer's cache, and one for the compute buffers.

use crate::error::{Error, Result};
use crate::formats::kind::Wanted;
use crate::formats::layout;
use crate::functions::arguments::{as_sql, texts};
use crate::functions::column::About;
use crate::functions::readers::reading::{Columns, Reader, Rows, all_of};
use crate::host::{Call, SqlType};
use crate::simulation::memory::{Context, KV_TYPES, Metadata};

const MAX_COUNT: u64 = 1 << 27;

pub struct ContextMemory;

#[derive(Clone, Default)]
pub struct Row {
    part: &'static str,
    layer: Option<i16>,
    bytes: Option<f64>,
    tokens: Option<u64>,
    top_k: Option<u64>,
    problem: Option<String>,
}

impl Reader for ContextMemory {
    type Row = Row;
    const NAME: &'static str = "_tt_context_memory";
    const ABOUT: About = About { parameters: "", description: "", example: "" };
    const POSITIONAL: &'static [SqlType] = &[];
    const NAMED: &'static [(&'static str, SqlType)] = &[
        ("map", SqlType::Any),
        ("context", SqlType::Any),
        ("kv_type", SqlType::Any),
        ("sequences", SqlType::Any),
        ("batch", SqlType::Any),
        ("longest", SqlType::Any),
    ];
    const WANTED: Wanted = Wanted { name: "", kinds: &[] };
    const TYPICAL_ROWS: u64 = 50;
    const COLUMNS: Columns<Row> = columns! { Row;
        part: &str = |row| row.part,
        layer_id: i16 = |row| row.layer,
        size_bytes: i64 = |row| row.bytes.map(|bytes| bytes.ceil() as i64),
        context_tokens: i64 = |row| row.tokens.map(|tokens| tokens as i64),
        top_k: i64 = |row| row.top_k.map(|top_k| top_k as i64),
        problem: &str = |row| row.problem.as_deref(),
    };

    fn rows(call: &Call, _: &[String]) -> Result<Rows<Row>> {
        let count = |name: &str| {
            let (value, range) = (call.named(name), 1..=MAX_COUNT);
            let number = value
                .as_str()
                .and_then(|text| text.trim().parse().ok())
                .filter(|number| range.contains(number));
            let problem = || {
                Error::new(format!(
                    "{name} must be a whole number from 1 to {MAX_COUNT}, not {}",
                    as_sql(value)
                ))
            };
            (!value.is_null()).then(|| number.ok_or_else(problem)).transpose()
        };
        let given = call.named("kv_type");
        let size =
            |given: &str| KV_TYPES.iter().find(|(name, _)| given.trim().eq_ignore_ascii_case(name));
        // Keys and values may have a type each, and then take half of the cache each.
        let both = given.as_str().map(|given| given.split_once('/').unwrap_or((given, given)));
        let sizes = both.and_then(|(keys, values)| Some(size(keys)?.1 + size(values)?.1));
        let bytes_per_32 = sizes.map(|both| both / 2).ok_or_else(|| {
            Error::new(format!(
                "kv_type must be one of {}, or two of them as in 'q8_0/f16', not {}",
                KV_TYPES.map(|(name, _)| name).join(", "),
                as_sql(given)
            ))
        })?;
        let context = Context {
            tokens: count("context")?,
            longest: count("longest")?.unwrap_or(u64::MAX),
            bytes_per_32,
            sequences: count("sequences")?.unwrap_or(1),
            batch: count("batch")?.unwrap_or(512),
        };
        // What is wrong with a file is told when its weights are read.
        let paths = texts(call.named("map")).unwrap_or_default();
        let pairs =
            (!paths.is_empty()).then(|| layout::read_metadata(&call.files, &paths).ok()).flatten();
        let metadata = pairs.as_deref().map(Metadata);
        let needs = metadata
            .as_ref()
            .ok_or_else(|| "that takes the model's GGUF or a recording as the map".to_owned())
            .and_then(|metadata| {
                let rows = layout::read_map(&call.files, &paths, false)
                    .map_err(|error| error.to_string())?;
                let embedding = rows.iter().find(|row| row.base_name == "token_embd.weight");
                metadata.needs(
                    &context,
                    embedding.and_then(|row| row.shape.get(1)).map_or(0, |tokens| *tokens as u64),
                )
            });
        let shared = Row {
            top_k: metadata.and_then(|metadata| metadata.number("expert_used_count")),
            tokens: context.tokens,
            ..Row::default()
        };
        all_of(match needs {
            Err(problem) => ["kv_cache", "compute"]
                .map(|part| Row { part, problem: Some(problem.clone()), ..shared.clone() })
                .into(),
            Ok(needs) => {
                let row = |part, layer, bytes| Row {
                    part,
                    layer,
                    bytes: Some(bytes),
                    tokens: Some(needs.tokens),
                    ..shared.clone()
                };
                let layers = (0..)
                    .zip(&needs.layers)
                    .map(|(layer, bytes)| row("kv_cache", Some(layer), *bytes));
                layers.chain([row("compute", None, needs.compute)]).collect()
            }
        })
    }
}
