//! What ops and passes read of a map. In SQL this takes four joins and is several times slower.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::error::Result;
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType};
use crate::model::reads::{
    self, Chosen, Expected, Reach, Read, Source, Weights, Workload, skips_tokens,
};

/// One text, since the host would copy a list for every row that it is passed with.
const MAP: (&str, SqlType) = ("packed_map", SqlType::Varchar);
const NAME: (&str, SqlType) = ("name", SqlType::Varchar);
const OFFSET: (&str, SqlType) = ("offset", SqlType::BigInt);
const SIZE: (&str, SqlType) = ("size", SqlType::BigInt);
const MEMORY: (&str, SqlType) = ("memory", SqlType::Varchar);

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_expected_reads",
        parameters: &[
            MAP,
            ("run", SqlType::Varchar),
            ("layers", SqlType::List(&SqlType::SmallInt)),
            ("chosen", SqlType::Any),
            ("passes", SqlType::BigInt),
            ("tokens", SqlType::BigInt),
        ],
        returns: EXPECTED.sql_type,
        run: |arguments, output| {
            with_weights(&arguments[0], |weights| expected(weights, arguments, output))
        },
    },
    ScalarFunction {
        name: "_tt_reads",
        #[rustfmt::skip]
        parameters: &[
            MAP,
            ("operation_type", SqlType::Varchar), ("expert_ids", SqlType::List(&SqlType::Integer)),
            // True keeps just the slices that the ids pick, false all else, and NULL both.
            ("is_slice", SqlType::Boolean),
            ("experts_complete", SqlType::Boolean), ("num_experts", SqlType::SmallInt), ("pass_tokens", SqlType::Integer),
            NAME, OFFSET, SIZE, MEMORY, NAME, OFFSET, SIZE, MEMORY,
            NAME, OFFSET, SIZE, MEMORY, NAME, OFFSET, SIZE, MEMORY,
        ],
        returns: READS.sql_type,
        run: |arguments, output| {
            with_weights(&arguments[0], |weights| reads(weights, arguments, output))
        },
    },
];

const EXPECTED: Fields<Expected> = fields! { Expected;
    range_id: i64 = |read| read.range_id,
    layer_id: i16 = |read| read.layer,
    usual_turn: i64 = |read| read.turn,
    is_slice: bool = |read| read.is_slice,
    read_count: i64 = |read| read.passes,
    bytes_read: i64 = |read| read.bytes,
    experts_complete: bool = |read| read.is_complete,
};

fn expected(weights: &Weights, arguments: &[Input], output: &mut Output) -> Result<()> {
    let [_, runs, layers, chosen, passes, tokens] = arguments else { unreachable!("it takes six") };
    EXPECTED.each_row(runs.rows(), output, |row, reads| {
        let misfit = |problem| reads::misfit(runs.text(row).unwrap_or_default(), problem);
        let mut given: Vec<_> =
            layers.items(row).filter_map(|(layers, at)| layers.smallint(at)).collect();
        given.sort_unstable();
        let lined_up = weights.line_up(&given).map_err(misfit)?;
        let one = |(rows, at): (&Input, usize)| Chosen {
            layer: rows
                .field("layer_id")
                .smallint(at)
                .and_then(|layer| Some(lined_up[given.binary_search(&layer).ok()?])),
            expert: rows.field("expert_id").integer(at).unwrap_or(-1),
            passes: rows.field("pass_count").bigint(at).unwrap_or(0),
            is_complete: rows.field("experts_complete").boolean(at) != Some(false),
        };
        let widths = chosen.items(row).filter_map(|item| {
            Some((one(item).layer, item.0.field("down_columns").bigint(item.1)?))
        });
        if widths
            .collect::<BTreeSet<_>>()
            .into_iter()
            .any(|(layer, columns)| weights.has_other_width(layer, columns))
        {
            return Err(misfit("its experts have another shape".to_owned()));
        }
        let chosen = chosen.items(row).map(one).collect();
        let workload = Workload { chosen, passes: passes.bigint(row), tokens: tokens.bigint(row) };
        weights.expected_reads(workload, reads).map_err(misfit)
    })
}

struct PlacedRead {
    read: Read,
    slot: i8,
    place: i32,
    is_complete: bool,
}

const READS: Fields<PlacedRead> = fields! { PlacedRead;
    source_number: i8 = |placed| placed.slot,
    place: i32 = |placed| placed.place,
    tensor_id: i64 = |placed| placed.read.tensor_id,
    range_id: i64 = |placed| placed.read.range_id,
    bytes_read: i64 = |placed| placed.read.bytes,
    missing_from_map: bool = |placed| placed.read.missing_from_map,
    offset_differs: bool = |placed| placed.read.offset_differs,
    size_differs: bool = |placed| placed.read.size_differs,
    lacks_shape: bool = |placed| placed.read.lacks_shape,
    lacks_slices: bool = |placed| placed.read.lacks_slices,
    is_complete: bool = |placed| placed.is_complete,
};

fn reads(weights: &Weights, arguments: &[Input], output: &mut Output) -> Result<()> {
    let (operations, expert_ids, is_slice) = (&arguments[1], &arguments[2], &arguments[3]);
    let (has_all_ids, id_counts, pass_tokens) = (&arguments[4], &arguments[5], &arguments[6]);
    let (slots, _) = arguments[7..].as_chunks::<4>();
    let mut experts = Vec::new();
    READS.each_row(operations.rows(), output, |row, reads| {
        let (first, wants_chosen) = (reads.len(), is_slice.boolean(row));
        for (slot, columns) in slots.iter().enumerate() {
            let Some(source) = source_on_disk(columns, row) else { continue };
            experts.clear();
            if let Some((ids, range)) = expert_ids.list(row) {
                experts.extend(range.filter_map(|at| ids.integer(at)));
            }
            let size_of = |slot: usize| slots[slot][2].bigint(row).unwrap_or(0);
            let operation = operations.text(row).unwrap_or("");
            let id_count = id_counts.smallint(row).map_or(experts.len() as i64, i64::from);
            let is_complete = has_all_ids.boolean(row).unwrap_or(operation != "MUL_MAT_ID")
                && !skips_tokens(pass_tokens.integer(row), id_count, Some(size_of(2)));
            let reach = Reach::of(operation, slot, &experts, size_of);
            weights.reads(source, reach, |read| {
                if wants_chosen.is_none_or(|wanted| wanted == read.is_chosen) {
                    let place = (reads.len() - first) as i32;
                    reads.push(PlacedRead {
                        read,
                        slot: slot as i8,
                        place,
                        is_complete: is_complete && !read.lacks_slices,
                    });
                }
            });
        }
        Ok(())
    })
}

#[inline]
fn source_on_disk<'a>(
    [name, offset, size, memory]: &[Input<'a>; 4],
    row: usize,
) -> Option<Source<'a>> {
    memory.text(row).filter(|memory| *memory == "DISK")?;
    Some(Source { name: name.text(row)?, offset: offset.bigint(row)?, size: size.bigint(row)? })
}

/// Every row has the same map, and nearly every call the same as the call before.
fn with_weights(json: &Input, work: impl FnOnce(&Weights) -> Result<()>) -> Result<()> {
    thread_local! {
        static LAST: RefCell<(String, Weights)> = RefCell::default();
    }
    let json = json.rows().next().and_then(|first| json.text(first)).unwrap_or("null");
    LAST.with_borrow_mut(|last| {
        if last.0 != json {
            *last = (json.to_owned(), Weights::unpack(json)?);
        }
        work(&last.1)
    })
}
