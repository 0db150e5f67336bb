//! Between one row for a stack of expert matrices and one row for each.

use std::collections::HashMap;

use super::{MAX_ROWS, MapRow};
use crate::error::excerpt;
use crate::formats::names;

/// How many experts the row stacks, if it is such a stack.
pub fn stacked_experts(row: &MapRow) -> Option<i64> {
    match row.shape[..] {
        [_, _, experts @ (1..)]
            if names::may_stack_experts(&row.base_name) && row.expert_id.is_none() =>
        {
            Some(experts)
        }
        _ => None,
    }
}

pub fn split(rows: Vec<MapRow>) -> Result<Vec<MapRow>, String> {
    let total =
        rows.iter().map(|row| stacked_experts(row).unwrap_or(1)).fold(0, i64::saturating_add);
    if total > MAX_ROWS as i64 {
        return Err(format!(
            "{total} slices are over the limit of {MAX_ROWS}; pass split_experts := false"
        ));
    }
    let mut slices = Vec::with_capacity(total as usize);
    for row in rows {
        let (Some(experts), Some(size)) = (stacked_experts(&row), row.size_bytes) else {
            slices.push(row);
            continue;
        };
        let Some(count) = i16::try_from(experts).ok().filter(|_| size % experts == 0) else {
            let name = excerpt(&row.base_name);
            return Err(format!(
                "the {size} bytes of {name} don't split into {experts} experts; read the model's GGUF"
            ));
        };
        slices.extend((0..count).map(|expert| MapRow {
            expert_id: Some(expert),
            offset_start: row.offset_start + i64::from(expert) * (size / experts),
            size_bytes: Some(size / experts),
            shape: row.shape[..2].to_vec(),
            ..row.clone()
        }));
    }
    Ok(slices)
}

pub fn merge(rows: Vec<MapRow>) -> Vec<MapRow> {
    let mut merged: Vec<MapRow> = Vec::new();
    let mut stacks = HashMap::new();
    for mut row in rows {
        if !row.is_slice() {
            merged.push(row);
            continue;
        }
        row.expert_id = None;
        if let Some(&at) = stacks.get(&row.base_name) {
            let stack: &mut MapRow = &mut merged[at];
            stack.offset_start = stack.offset_start.min(row.offset_start);
            stack.size_bytes =
                stack.size_bytes.zip(row.size_bytes).and_then(|(a, b)| a.checked_add(b));
            stack.shape.iter_mut().rev().take(1).for_each(|experts| *experts += 1);
        } else {
            stacks.insert(row.base_name.clone(), merged.len());
            row.shape.push(1);
            merged.push(row);
        }
    }
    merged
}
