//! `_tt_ranges(rows)`: the rows of `tt._map`.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::formats::layout::MapRow;
use crate::functions::column::Fields;
use crate::host::{Input, List, Output, ScalarFunction, SqlType};
use crate::model::ranges::{self, Range};

pub const ALL: &[ScalarFunction] = &[ScalarFunction {
    name: "_tt_ranges",
    parameters: &[("rows", SqlType::Any)],
    returns: FIELDS.sql_type,
    run: list_ranges,
}];

struct Listed {
    range: Range,
    traced_offset: i64,
    tensors: Option<String>,
}

const FIELDS: Fields<Listed> = fields! { Listed;
    range_id: i64 = |listed| listed.range.id,
    tensor_id: i64 = |listed| listed.range.tensor_id,
    is_row: bool = |listed| listed.range.is_row,
    is_overlapping: bool = |listed| listed.range.overlaps,
    part: &str = |listed| listed.range.part.name(),
    tensor_name: &str = |listed| listed.range.row.name(),
    base_name: &str = |listed| listed.range.row.base_name.as_str(),
    expert_id: i16 = |listed| listed.range.row.expert_id,
    layer_id: i16 = |listed| listed.range.row.layer_id,
    shard: i32 = |listed| listed.range.row.shard,
    offset_start: i64 = |listed| listed.range.row.offset_start,
    offset_end: i64 = |listed| listed.range.row.offset_end(),
    size_bytes: i64 = |listed| listed.range.row.size_bytes,
    shape: List<[i64; 0]> = |listed| List(listed.range.row.shape.iter().copied()),
    ggml_type: &str = |listed| listed.range.row.ggml_type.as_deref(),
    traced_offset: i64 = |listed| listed.traced_offset,
    packed_map: &str = |listed| listed.tensors.as_deref(),
};

fn list_ranges(arguments: &[Input], output: &mut Output) -> Result<()> {
    FIELDS.each_row(arguments[0].rows(), output, |list, all| {
        let (mut rows, mut shifts) = (Vec::new(), HashMap::new());
        for (listed, at) in arguments[0].items(list) {
            let row = map_row(listed, at)?;
            if let Some(traced) = listed.field("traced_offset").bigint(at) {
                shifts.insert(row.base_name.clone(), traced.saturating_sub(row.offset_start));
            }
            rows.push(row);
        }
        let traced = |row: &MapRow| {
            row.offset_start.saturating_add(shifts.get(&row.base_name).copied().unwrap_or(0))
        };
        let (ranges, tensors) = ranges::index(rows, traced).map_err(Error::new)?;
        let mut packed = serde_json::to_string(&tensors).ok();
        all.extend(ranges.into_iter().map(|range| Listed {
            traced_offset: traced(&range.row),
            range,
            tensors: packed.take(),
        }));
        Ok(())
    })
}

fn map_row(rows: &Input, at: usize) -> Result<MapRow> {
    let number = |name| rows.field(name).bigint(at);
    let size = number("size_bytes").unwrap_or(0);
    let is_placed = |offset: &i64| *offset >= 0 && size >= 0 && offset.checked_add(size).is_some();
    let (name, offset_start) = rows
        .field("base_name")
        .text(at)
        .zip(number("offset_start").filter(is_placed))
        .ok_or_else(|| {
            Error::new(
                "a row of the map has no base_name, or an impossible offset_start or size_bytes",
            )
        })?;
    Ok(MapRow {
        base_name: name.to_owned(),
        expert_id: rows.field("expert_id").smallint(at),
        offset_start,
        size_bytes: Some(size),
        layer_id: rows.field("layer_id").smallint(at),
        shape: rows
            .field("shape")
            .items(at)
            .filter_map(|(lengths, at)| lengths.bigint(at))
            .collect(),
        ggml_type: rows.field("ggml_type").text(at).map(str::to_owned),
        shard: rows.field("shard").integer(at).unwrap_or(0),
        ..MapRow::default()
    })
}
