//! Matches ops to a map for the macros. In SQL this takes four joins and is several times slower.

use std::cell::RefCell;

use crate::error::{Error, Result};
use crate::host::{Input, Output, ScalarFunction, SqlType, Structs};
use crate::layout::weights::{Reach, Row, Source, Weights};

const WEIGHTS: (&str, SqlType) = ("weights", SqlType::Varchar);
const NAME: (&str, SqlType) = ("name", SqlType::Varchar);
const OFFSET: (&str, SqlType) = ("offset", SqlType::BigInt);
const SIZE: (&str, SqlType) = ("size", SqlType::BigInt);
const MEMORY: (&str, SqlType) = ("memory", SqlType::Varchar);
const READ_FIELDS: [&str; 4] = ["range_id", "bytes_read", "tensor_fitted", "place"];

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_tensor_id",
        parameters: &[WEIGHTS, NAME, OFFSET, SIZE],
        returns: SqlType::BigInt,
        run: |arguments, output| {
            with_weights(&arguments[0], |weights| {
                let sources = arguments[0].rows().map(|row| source(&arguments[1..], row));
                output.extend(sources.map(|source| Some(weights.find(source?)?.id)));
            })
        },
    },
    ScalarFunction {
        name: "_tt_reads",
        #[rustfmt::skip]
        parameters: &[
            WEIGHTS, ("operation_type", SqlType::Varchar), ("expert_ids", SqlType::List(&SqlType::Integer)),
            // True keeps just the slices that the ids pick, false all else, and NULL both.
            ("is_slice", SqlType::Boolean),
            NAME, OFFSET, SIZE, MEMORY, NAME, OFFSET, SIZE, MEMORY,
            NAME, OFFSET, SIZE, MEMORY, NAME, OFFSET, SIZE, MEMORY,
        ],
        returns: SqlType::List(&SqlType::BigInts(&READ_FIELDS)),
        run: |arguments, output| {
            with_weights(&arguments[0], |weights| reads(weights, arguments, output))
        },
    },
];

fn reads(weights: &Weights, arguments: &[Input], output: &mut Output) {
    let (operations, expert_ids, is_slice) = (&arguments[1], &arguments[2], &arguments[3]);
    let (slots, _) = arguments[4..].as_chunks::<4>();
    let (mut experts, mut reads, mut lists) = (Vec::new(), Vec::new(), Structs::default());
    for row in operations.rows() {
        for (slot, columns) in slots.iter().enumerate() {
            let is_on_disk = columns[3].text(row) == Some("DISK");
            let Some(source) = is_on_disk.then(|| source(columns, row)).flatten() else { continue };
            experts.clear();
            if let Some((ids, range)) = expert_ids.list(row) {
                experts.extend(range.filter_map(|at| ids.integer(at)));
            }
            let size_of = |slot: usize| slots[slot][2].bigint(row).unwrap_or(0);
            let reach = Reach::of(operations.text(row).unwrap_or(""), slot, &experts, size_of);
            weights.reads(source, reach, &mut reads);
        }
        if let Some(is_slice) = is_slice.boolean(row) {
            reads.retain(|read| read.is_chosen == is_slice);
        }
        let fields = (0..).zip(reads.drain(..));
        lists.push(
            fields.map(|(place, read)| [read.range_id, read.bytes, read.tensor_fitted, place]),
        );
    }
    output.fill_structs(&lists);
}

#[inline]
fn source<'a>(columns: &[Input<'a>], row: usize) -> Option<Source<'a>> {
    Some(Source {
        name: columns[0].text(row)?,
        offset: columns[1].bigint(row)?,
        size: columns[2].bigint(row)?,
    })
}

/// Every row has the same map, and nearly every call the same as the call before.
fn with_weights(packed: &Input, work: impl FnOnce(&Weights)) -> Result<()> {
    thread_local! {
        static LAST: RefCell<(String, Weights)> = RefCell::default();
    }
    let packed = packed.rows().next().and_then(|first| packed.text(first)).unwrap_or_default();
    LAST.with_borrow_mut(|last| {
        if last.0 != packed {
            let rows = packed.split_terminator('\n').map(unpack).collect::<Option<_>>();
            let rows =
                rows.ok_or_else(|| Error::new("the map has a NULL base_name or offset_start"))?;
            *last = (packed.to_owned(), Weights::new(rows));
        }
        work(&last.1);
        Ok(())
    })
}

/// A line of `tt._weights`.
fn unpack(line: &str) -> Option<Row> {
    let mut fields = line.splitn(6, ' ');
    let mut number = || fields.next().and_then(|field| field.parse::<i64>().ok());
    Some(Row {
        row_id: number()?,
        offset_start: number()?,
        size_bytes: number()?,
        expert_id: number().map(|id| id as i32),
        parts: number(),
        base_name: fields.next()?.to_owned(),
    })
}
