//! `cache_hits`, and what the cache macros are built on.

use super::arguments::{as_sql, texts};
use super::scalar::{PublicScalar, each_row, from_sql};
use crate::cache::pinning::{self, Span};
use crate::cache::{Log, Policy};
use crate::error::{Error, Result};
use crate::host::{Input, List, Output, ScalarFunction, SqlType, Structs, Value};

const BIGINTS: SqlType = SqlType::List(&SqlType::BigInt);

pub const PUBLIC: &[PublicScalar] = &[PublicScalar {
    function: ScalarFunction {
        name: "cache_hits",
        parameters: &[("keys", BIGINTS), ("policy", SqlType::Varchar), ("slots", SqlType::BigInt)],
        returns: SqlType::BigInt,
        run: cache_hits,
    },
    description: "The hits when the keys are replayed through an empty cache, so that any routing \
                  log can be simulated. [Cache policies](caches.md) defines each policy.",
    example: "SELECT cache_hits([1, 2, 1, 3, 1, 2], 'lru', 2)",
}];

pub const INTERNAL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_policies",
        parameters: &[("policies", SqlType::Any)],
        returns: SqlType::Varchar,
        run: |arguments, output| {
            each_row(arguments, output, |[policies]| joined_policies(policies))
        },
    },
    ScalarFunction {
        name: "_tt_amounts",
        parameters: &[("amounts", SqlType::Varchar), ("parameter", SqlType::Varchar)],
        returns: BIGINTS,
        run: |arguments, output| {
            each_row(arguments, output, |[text, name]| amounts(text, name).map(List))
        },
    },
    ScalarFunction {
        name: "_tt_sweep",
        parameters: &[
            ("keys", BIGINTS),
            ("sizes", BIGINTS),
            ("policies", SqlType::Varchar),
            ("slots", BIGINTS),
        ],
        returns: SqlType::List(&SqlType::BigInts(&[
            "policy_number",
            "size_number",
            "hits",
            "missed_bytes",
        ])),
        run: sweep,
    },
    ScalarFunction {
        name: "_tt_pin",
        parameters: &[
            ("candidates", SqlType::Any),
            ("budget", SqlType::BigInt),
            ("page", SqlType::BigInt),
        ],
        returns: SqlType::List(&SqlType::BigInts(&["shard", "offset_start", "offset_end"])),
        run: pin,
    },
];

fn bigints<T: FromIterator<i64>>(lists: &Input, row: usize) -> Result<Option<T>> {
    let Some((items, range)) = lists.list(row) else { return Ok(None) };
    let numbers = range.map(|at| items.bigint(at)).collect::<Option<_>>();
    numbers.map(Some).ok_or_else(|| Error::new("a cache key is NULL; filter those out of the list"))
}

fn slot_count(slots: i64) -> Result<usize> {
    usize::try_from(slots)
        .map_err(|_| Error::new(format!("slots is {slots}; it can't be negative")))
}

fn cache_hits(arguments: &[Input], output: &mut Output) -> Result<()> {
    for row in arguments[0].rows() {
        let policy = arguments[1].text(row).map(str::parse::<Policy>).transpose()?;
        let slots = arguments[2].bigint(row).map(slot_count).transpose()?;
        let log: Option<Log> = bigints(&arguments[0], row)?;
        output.push(
            log.zip(policy.zip(slots))
                .map(|(log, (policy, slots))| log.replay(policy, slots, drop) as i64),
        );
    }
    Ok(())
}

/// Every policy at every size, each numbered from 1. `sizes` has each access's bytes, or is NULL.
fn sweep(arguments: &[Input], output: &mut Output) -> Result<()> {
    let mut results = Structs::default();
    for row in arguments[0].rows() {
        let log = bigints(&arguments[0], row)?.unwrap_or_else(|| Log::from_iter([]));
        let sizes: Vec<_> = bigints(&arguments[1], row)?.unwrap_or_default();
        let all_slots: Vec<_> = bigints(&arguments[3], row)?.unwrap_or_default();
        let mut own = Vec::new();
        for (policy_number, policy) in
            (1..).zip(arguments[2].text(row).unwrap_or_default().split(','))
        {
            for (size_number, slots) in (1..).zip(&all_slots) {
                let mut missed_bytes = 0i64;
                let on_miss = |at| {
                    missed_bytes = missed_bytes.saturating_add(sizes.get(at).copied().unwrap_or(0))
                };
                let hits = log.replay(policy.parse()?, slot_count(*slots)?, on_miss);
                own.push([policy_number, size_number, hits as i64, missed_bytes]);
            }
        }
        results.push(own.into_iter());
    }
    output.fill_structs(&results);
    Ok(())
}

fn pin(arguments: &[Input], output: &mut Output) -> Result<()> {
    let mut plans = Structs::default();
    for row in arguments[0].rows() {
        let candidates: Vec<Span> = from_sql(arguments[0].value(row)?)?;
        let (budget, page) =
            (arguments[1].bigint(row).unwrap_or(0), arguments[2].bigint(row).unwrap_or(1));
        let plan = pinning::choose(&candidates, budget, page.max(1));
        plans.push(plan.iter().map(|span| [span.shard, span.offset_start, span.offset_end]));
    }
    output.fill_structs(&plans);
    Ok(())
}

/// The policies, checked, each once, and joined by commas.
fn joined_policies(policies: &Value) -> Result<String> {
    let problem =
        || Error::new(format!("policies must list at least one name, unlike {}", as_sql(policies)));
    let mut names = texts(policies).ok_or_else(problem)?;
    names.iter().try_for_each(|name| name.parse::<Policy>().map(drop))?;
    names.sort();
    names.dedup();
    Ok(names.join(","))
}

/// A number or list of them as DuckDB prints it, each perhaps with a unit: sorted, and each once.
fn amounts(text: &Value, parameter: &Value) -> Result<Vec<i64>> {
    const UNITS: [(&str, f64); 10] = [
        ("", 1.0),
        ("b", 1.0),
        ("kb", 1e3),
        ("mb", 1e6),
        ("gb", 1e9),
        ("tb", 1e12),
        ("kib", 1024.0),
        ("mib", 1048576.0),
        ("gib", 1073741824.0),
        ("tib", 1099511627776.0),
    ];
    let amount = |item: &str| {
        let item = item.trim_matches([' ', '\'']).to_lowercase();
        let scaled = |(unit, factor): &(&str, f64)| {
            Some(item.strip_suffix(unit)?.trim().parse::<f64>().ok()? * factor)
        };
        UNITS.iter().find_map(scaled).filter(|amount| *amount >= 0.0).map(|amount| amount as i64)
    };
    let items = text.as_str().map(|text| text.trim_matches(['[', ']']).split(", "));
    let mut amounts: Vec<_> = items.and_then(|items| items.map(amount).collect()).ok_or_else(|| {
        let (parameter, text) = (parameter.as_str().unwrap_or_default(), text.as_str().unwrap_or("NULL"));
        Error::new(format!("{parameter} takes numbers that aren't negative, or sizes like '8 GB', unlike {text}"))
    })?;
    amounts.sort_unstable();
    amounts.dedup();
    Ok(amounts)
}
