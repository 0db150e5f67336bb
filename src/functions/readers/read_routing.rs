//! `read_routing(path, ...)`.

use std::collections::BTreeSet;

use super::reading::{Columns, Reader, Rows, chained, from_each};
use crate::error::{Error, InFile, Result};
use crate::files;
use crate::formats::kind::{Kind, Wanted};
use crate::formats::trace::PassKind;
use crate::formats::{layout, recording, routing};
use crate::functions::arguments::{self, as_sql};
use crate::functions::column::About;
use crate::functions::routing_rows::{self, Row};
use crate::host::{Call, SqlType, Value};
use crate::model::ranges::{self, Part};
use crate::model::routing::Counted;
use crate::model::routing::of_arrays::{self, Layers};
use crate::model::routing::of_recordings::Parts;

pub struct ReadRouting;

impl Reader for ReadRouting {
    type Row = Row;
    const NAME: &'static str = "read_routing";
    const ABOUT: About = About {
        parameters: "path, prompt_tokens := NULL, shape := NULL, first_layer := 0, map := NULL, member := NULL",
        description: "One row per token and layer, from a recording or a folder of them, from a `.npy` or `.npz` of (tokens, layers, top k), \
                      or from vLLM's or SGLang's responses. A recording takes no options. `prompt_tokens` is the prompt's length where \
                      the file doesn't say, and `shape` is `[layers, top_k]` for SGLang. The array's \
                      layers are numbered from `first_layer`, or as the layers with experts of `map`, \
                      a model's file. `member` picks an array of a `.npz`. [Routing and counts](inputs.md) \
                      has the details.",
        example: "FROM read_routing('routed.npy', prompt_tokens := 9) WHERE layer_id = 0",
    };
    const NAMED: &'static [(&'static str, SqlType)] = &[
        ("prompt_tokens", SqlType::BigInt),
        ("shape", SqlType::List(&SqlType::BigInt)),
        ("first_layer", SqlType::BigInt),
        ("map", SqlType::Varchar),
        ("member", SqlType::Varchar),
    ];
    const WANTED: Wanted = Wanted {
        name: "routing in a recording, an array or a response",
        kinds: &[Kind::Recording, Kind::Routing, Kind::Gguf, Kind::TextMap],
    };
    const TYPICAL_ROWS: u64 = 100_000;
    const COLUMNS: Columns<Row> = routing_rows::PUBLIC;

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Row>> {
        counted_rows(call, paths, Some(PassKind::ALL.to_vec()))
    }
}

pub fn counted_rows(
    call: &Call,
    paths: &[String],
    kinds: Option<Vec<PassKind>>,
) -> Result<Rows<Row>> {
    let options = routing::Options {
        prompt_tokens: option(call, "prompt_tokens", "a number from 0")?,
        shape: option(call, "shape", "[layers, top_k]")?,
        member: option(call, "member", "a name")?,
    };
    let (files, (layers, experts)) = (call.files.clone(), layers_and_experts(call)?);
    let given = ReadRouting::NAMED.iter().find(|(name, _)| !call.named(name).is_null());
    Ok(from_each(recording::expand(&files, paths)?, move |path| -> Result<Rows<Row>> {
        if files::is_folder(path) {
            return Err(Error::in_file(
                path,
                "this folder holds no recording; name a file, or use a glob",
            ));
        }
        let stream = files.stream(path)?;
        if recording::is_recording(&stream.head()) {
            if let Some((name, _)) = given {
                return Err(Error::in_file(
                    path,
                    format!("a recording states all about itself; leave {name} out"),
                ));
            }
            let parts = Parts::open(path, || files.stream(path), kinds.as_deref())?;
            return Ok(chained(parts.map(|part| Ok(Row::all_of(part?).map(Ok)))));
        }
        let sequences = routing::read(path, stream, &options)?;
        let routing = of_arrays::routing(path, &sequences, &layers).in_file(path)?;
        if let Some((id, experts)) =
            routing.highest_id().zip(experts).filter(|(id, experts)| id >= experts)
        {
            let problem = format!(
                "it has expert {id}, but the map has {experts} in a layer; pass the model that ran"
            );
            return Err(Error::in_file(path, problem));
        }
        Ok(Box::new(Row::all_of(Counted::of(routing, kinds.as_deref())).map(Ok)))
    }))
}

fn option<T: serde::de::DeserializeOwned>(
    call: &Call,
    name: &str,
    takes: &str,
) -> Result<Option<T>> {
    let value: &Value = call.named(name);
    serde_json::from_value(value.clone())
        .map_err(|_| Error::new(format!("{name} must be {takes}, not {}", as_sql(value))))
}

/// How to number the layers, and with a map the most experts in one.
fn layers_and_experts(call: &Call) -> Result<(Layers, Option<i32>)> {
    let first = option::<u8>(call, "first_layer", "a number from 0 to 255")?;
    match (call.named("map"), first) {
        (Value::Null, first) => Ok((Layers::From(first.unwrap_or(0).into()), None)),
        (_, Some(_)) => Err(Error::new("first_layer and map both number the layers; pass one")),
        (map, None) => {
            let rows = layout::read_map(&call.files, &arguments::paths("map", map)?, true)?;
            let (mut ranges, _) =
                ranges::index(rows, |row| row.offset_start).map_err(Error::new)?;
            ranges.retain(|range| range.part == Part::Experts);
            let layers: BTreeSet<_> =
                ranges.iter().filter_map(|range| range.row.layer_id).collect();
            let experts = ranges.iter().filter_map(|range| range.row.expert_id).max();
            Ok((Layers::Of(Vec::from_iter(layers)), experts.map(|last| i32::from(last) + 1)))
        }
    }
}
