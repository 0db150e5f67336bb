//! Checks and conversions of the macros' arguments, and one of their lists.

use super::each_row;
use crate::error::{Error, Result};
use crate::files::numbers::parse_whole;
use crate::functions::arguments::as_sql;
use crate::host::{Input, List, Output, ScalarFunction, SqlType, Value};

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_literal",
        parameters: &[("value", SqlType::Any)],
        returns: SqlType::Varchar,
        run: |arguments, output| each_row(arguments, output, |[value]| Ok(as_sql(value))),
    },
    ScalarFunction {
        name: "_tt_amounts",
        parameters: &[
            ("amounts", SqlType::List(&SqlType::Varchar)),
            ("parameter", SqlType::Varchar),
        ],
        returns: SqlType::List(&SqlType::BigInt),
        run: |arguments, output| each_row(arguments, output, |row| amounts(row).map(List)),
    },
    ScalarFunction {
        name: "_tt_whole",
        parameters: &[
            ("text", SqlType::Varchar),
            ("column", SqlType::Varchar),
            ("path", SqlType::Varchar),
        ],
        returns: SqlType::BigInt,
        run: whole,
    },
    ScalarFunction {
        name: "_tt_count_distinct",
        parameters: &[("lists", SqlType::List(&SqlType::List(&SqlType::Integer)))],
        returns: SqlType::BigInt,
        run: count_distinct,
    },
];

/// Numbers that may have a unit of size: sorted, and each once.
fn amounts([given, parameter]: &[Value; 2]) -> Result<Vec<i64>> {
    let has_unit = |text: &Value| text.as_str().is_some_and(|text| text.parse::<f64>().is_err());
    if parameter == "slots" && given.as_array().is_some_and(|texts| texts.iter().any(has_unit)) {
        return Err(Error::new(format!(
            "slots counts slices, so it takes plain numbers, unlike {}; for sizes or a map, use tt.ram_budget(trace, map, budgets)",
            as_sql(given)
        )));
    }
    let amount =
        |text: &Value| i64::try_from(parse_size::parse_size(text.as_str()?.trim()).ok()?).ok();
    let texts = given.as_array().filter(|texts| !texts.is_empty());
    let mut amounts: Vec<_> = texts.and_then(|texts| texts.iter().map(amount).collect()).ok_or_else(|| {
        let (parameter, given) = (parameter.as_str().unwrap_or_default(), as_sql(given));
        Error::new(format!("{parameter} takes numbers that aren't negative, or sizes like '8 GB', unlike {given}"))
    })?;
    amounts.sort_unstable();
    amounts.dedup();
    Ok(amounts)
}

/// A cell of a CSV as a whole number.
fn whole(arguments: &[Input], output: &mut Output) -> Result<()> {
    let number = |row| {
        let parsed =
            |text| i64::try_from(parse_whole(text)?).map_err(|_| format!("{text} is out of range"));
        arguments[0].text(row).map(parsed).transpose().map_err(|problem| {
            let [column, path] = [1, 2].map(|at| arguments[at].text(row).unwrap_or_default());
            Error::in_file(path, format!("{column} {problem}"))
        })
    };
    output.extend(arguments[0].rows().map(number).collect::<Result<Vec<_>>>()?);
    Ok(())
}

/// `list_unique(flatten(lists))`, but quick on numbers that are nearly in order, as passes are.
fn count_distinct(arguments: &[Input], output: &mut Output) -> Result<()> {
    let mut numbers = Vec::new();
    output.extend(arguments[0].rows().map(|row| {
        let (lists, range) = arguments[0].list(row)?;
        numbers.clear();
        for (items, range) in range.filter_map(|at| lists.list(at)) {
            numbers.extend(range.filter_map(|at| items.integer(at)));
        }
        numbers.sort();
        numbers.dedup();
        Some(numbers.len() as i64)
    }));
    Ok(())
}
