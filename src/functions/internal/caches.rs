//! What the cache macros are built on.

use super::from_sql;
use crate::error::{Error, Result};
use crate::functions::arguments::{as_sql, keys, slot_count, texts};
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};
use crate::simulation::eviction::{Log, Policy};
use crate::simulation::pinning::{self, Span};

const BIGINTS: SqlType = SqlType::List(&SqlType::BigInt);

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_sweep",
        parameters: &[
            ("keys", BIGINTS),
            ("sizes", BIGINTS),
            ("policies", SqlType::Any),
            ("slots", BIGINTS),
        ],
        returns: OUTCOMES.sql_type,
        run: sweep,
    },
    ScalarFunction {
        name: "_tt_pin",
        parameters: &[
            ("candidates", SqlType::Any),
            ("budget", SqlType::BigInt),
            ("page", SqlType::BigInt),
        ],
        returns: SPANS.sql_type,
        run: pin,
    },
];

struct Outcome {
    policy: String,
    slots: i64,
    hits: u64,
    missed_bytes: i64,
}

const OUTCOMES: Fields<Outcome> = fields! { Outcome;
    policy: &str = |outcome| outcome.policy.as_str(),
    slot_count: i64 = |outcome| outcome.slots,
    hits: i64 = |outcome| outcome.hits as i64,
    missed_bytes: i64 = |outcome| outcome.missed_bytes,
};

const SPANS: Fields<Span> = fields! { Span;
    shard: i32 = |span| span.shard as i32,
    offset_start: i64 = |span| span.offset_start,
    offset_end: i64 = |span| span.offset_end,
};

/// Every policy at every size. `sizes` has each access's bytes, or is NULL.
fn sweep(arguments: &[Input], output: &mut Output) -> Result<()> {
    OUTCOMES.each_row(arguments[0].rows(), output, |row, outcomes| {
        let log = keys(&arguments[0], row)?.unwrap_or_else(|| Log::from_iter([]));
        let sizes: Vec<_> = keys(&arguments[1], row)?.unwrap_or_default();
        let all_slots: Vec<_> = keys(&arguments[3], row)?.unwrap_or_default();
        for name in policies(&arguments[2].value(row)?)? {
            for &slots in &all_slots {
                let mut missed_bytes = 0i64;
                let on_miss = |at| {
                    missed_bytes = missed_bytes.saturating_add(sizes.get(at).copied().unwrap_or(0))
                };
                let hits = log.replay(name.parse()?, slot_count(slots)?, on_miss);
                outcomes.push(Outcome { policy: name.clone(), slots, hits, missed_bytes });
            }
        }
        Ok(())
    })
}

/// Each once, and all of them for NULL.
fn policies(given: &Value) -> Result<Vec<String>> {
    let problem =
        || Error::new(format!("policies must list at least one name, unlike {}", as_sql(given)));
    let mut names = match given {
        Value::Null => Policy::names().map(str::to_owned).collect(),
        _ => texts(given).ok_or_else(problem)?,
    };
    names.sort();
    names.dedup();
    Ok(names)
}

fn pin(arguments: &[Input], output: &mut Output) -> Result<()> {
    SPANS.each_row(arguments[0].rows(), output, |row, plan| {
        let candidates: Option<Vec<Span>> = from_sql(&arguments[0].value(row)?)?;
        let (budget, page) = (
            arguments[1].bigint(row).unwrap_or(0),
            arguments[2].bigint(row).unwrap_or(rustix::param::page_size() as i64),
        );
        plan.extend(pinning::choose(&candidates.unwrap_or_default(), budget, page.max(1)));
        Ok(())
    })
}
