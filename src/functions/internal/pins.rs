//! `_tt_pin(candidates, budget, page)`: the ranges of a pin plan.

use super::from_sql;
use crate::error::Result;
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType};
use crate::simulation::pinning::{self, Span};

pub const ALL: &[ScalarFunction] = &[ScalarFunction {
    name: "_tt_pin",
    parameters: &[
        ("candidates", SqlType::Any),
        ("budget", SqlType::BigInt),
        ("page", SqlType::BigInt),
    ],
    returns: SPANS.sql_type,
    run: pin,
}];

const SPANS: Fields<Span> = fields! { Span;
    shard: i32 = |span| span.shard as i32,
    offset_start: i64 = |span| span.offset_start,
    offset_end: i64 = |span| span.offset_end,
};

fn pin(arguments: &[Input], output: &mut Output) -> Result<()> {
    SPANS.each_row(arguments[0].rows(), output, |row, plan| {
        let candidates: Option<Vec<Span>> = from_sql(&arguments[0].value(row)?)?;
        let (budget, page) = (
            arguments[1].bigint(row).unwrap_or(0),
            arguments[2].bigint(row).unwrap_or(crate::files::page_size() as i64),
        );
        plan.extend(pinning::choose(&candidates.unwrap_or_default(), budget, page.max(1)));
        Ok(())
    })
}
