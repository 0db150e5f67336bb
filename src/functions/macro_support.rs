//! What the macros need and SQL can't say well: turning an argument into safe SQL for `query()`.

use std::cell::Cell;
use std::path::Path;

use super::arguments::{as_sql, texts};
use super::scalar::each_row;
use crate::error::{Error, Result};
use crate::files;
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};

const PASS_KINDS: [&str; 3] = ["warmup", "prompt", "decode"];
const FILE_ENDINGS: [&str; 11] =
    ["bin", "json", "jsonl", "zst", "zstd", "gz", "gguf", "csv", "tsv", "txt", "parquet"];

const SOURCE_PARAMETERS: &[(&str, SqlType)] =
    &[("source", SqlType::Any), ("role", SqlType::Varchar), ("reader", SqlType::Varchar)];

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_source",
        parameters: SOURCE_PARAMETERS,
        returns: SqlType::Varchar,
        run: |arguments, output| each_row(arguments, output, source_sql),
    },
    ScalarFunction {
        name: "_tt_optional_source",
        parameters: SOURCE_PARAMETERS,
        returns: SqlType::Varchar,
        run: |arguments, output| {
            each_row(arguments, output, |row| match row {
                [Value::Null, _, reader] => Ok(no_rows_of(reader.as_str().unwrap_or_default())),
                _ => source_sql(row),
            })
        },
    },
    ScalarFunction {
        name: "_tt_literal",
        parameters: &[("value", SqlType::Any)],
        returns: SqlType::Varchar,
        run: |arguments, output| each_row(arguments, output, |[value]| Ok(as_sql(value))),
    },
    ScalarFunction {
        name: "_tt_check_passes",
        parameters: &[("passes", SqlType::Any)],
        returns: SqlType::Varchar,
        run: |arguments, output| each_row(arguments, output, |[passes]| check_passes(passes)),
    },
    ScalarFunction {
        name: "_tt_require",
        parameters: &[("holds", SqlType::Boolean), ("message", SqlType::Varchar)],
        returns: SqlType::Varchar,
        run: |arguments, output| {
            each_row(arguments, output, |[holds, message]| match holds.as_bool() {
                Some(true) => Ok(String::new()),
                _ => Err(Error::new(message.as_str().unwrap_or("an argument is NULL"))),
            })
        },
    },
    ScalarFunction {
        name: "_tt_count_distinct",
        parameters: &[("lists", SqlType::List(&SqlType::List(&SqlType::Integer)))],
        returns: SqlType::BigInt,
        run: count_distinct,
    },
    ScalarFunction {
        name: "_tt_may_open_pass",
        parameters: &[("run", SqlType::Varchar), ("pass_id", SqlType::Integer)],
        returns: SqlType::Boolean,
        run: may_open_pass,
    },
];

/// True for at least one row of every pass and for few others, so that a filter can drop most ops
/// before an aggregate and still leave each pass to be counted.
fn may_open_pass(arguments: &[Input], output: &mut Output) -> Result<()> {
    let (runs, passes) = (&arguments[0], &arguments[1]);
    let differs =
        |row| passes.integer(row) != passes.integer(row - 1) || !runs.is_same_text(row, row - 1);
    output.extend(runs.rows().map(|row| row == 0 || differs(row)));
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

/// A query for a macro's input: files through `reader`, Parquet, or a table, view or CTE.
fn source_sql([source, role, reader]: &[Value; 3]) -> Result<String> {
    let [role, reader] = [role, reader].map(|text| text.as_str().unwrap_or_default());
    let Some(names) = texts(source) else {
        let takes = "a path, a list of paths, or the name of a table, view or CTE";
        return Err(Error::new(format!("{role} must be {takes}, not {}", as_sql(source))));
    };
    if let Some(table) = source.as_str().and_then(table_name) {
        let reader = super::TABLES.iter().map(|table| table.name).find(|name| *name == reader);
        BEING_BOUND.set(reader.map(|reader| (names[0].clone(), reader)));
        return Ok(format!("FROM {table}"));
    }
    let is_parquet = names.iter().all(|name| name.to_lowercase().ends_with(".parquet"));
    Ok(format!("FROM {}({})", if is_parquet { "read_parquet" } else { reader }, as_sql(source)))
}

fn no_rows_of(reader: &str) -> String {
    let columns = super::TABLES
        .iter()
        .filter(|table| table.name == reader)
        .flat_map(|table| (table.columns)());
    let nulls: Vec<_> =
        columns.map(|(name, sql_type)| format!("NULL::{sql_type} AS {name}")).collect();
    format!("SELECT {} WHERE false", nulls.join(", "))
}

/// The quoted name, unless `text` is a path. A bare folder name counts as a table's: the catalog
/// has the first say, and [`reader_for_unknown_table`] the second.
fn table_name(text: &str) -> Option<String> {
    let ending = text.rsplit_once('.').map(|(_, ending)| ending.to_lowercase());
    let is_path = text.contains(['/', '*', '?', '['])
        || text.starts_with(['~', '.'])
        || ending.is_some_and(|ending| {
            FILE_ENDINGS.contains(&ending.as_str()) || files::is_folder(text)
        })
        || Path::new(text).is_file();
    let (mut parts, mut is_quoted) = (vec![String::new()], false);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if !(is_quoted && characters.next_if_eq(&'"').is_some()) => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(String::new()),
            _ => parts.last_mut()?.push(character),
        }
    }
    let is_name = !is_quoted && parts.len() <= 3 && parts.iter().all(|part| !part.is_empty());
    let quoted = parts.iter().map(|part| format!("\"{}\"", part.replace('"', "\"\"")));
    (is_name && (!is_path || text.ends_with('"'))).then(|| quoted.collect::<Vec<_>>().join("."))
}

thread_local! {
    /// The table name that a macro was last given, and the reader of its role. DuckDB looks that
    /// name up right after asking for the query, on the same thread.
    static BEING_BOUND: Cell<Option<(String, &'static str)>> = const { Cell::new(None) };
}

pub fn reader_for_unknown_table(name: &str) -> Option<&'static str> {
    let (given, reader) = BEING_BOUND.take()?;
    (given == name && files::is_folder(name)).then_some(reader)
}

/// Gives an empty text, to be appended to a `query()` argument: that fails even on empty input.
fn check_passes(passes: &Value) -> Result<String> {
    let is_known = |kind: &String| PASS_KINDS.contains(&kind.as_str());
    if passes.is_null() || texts(passes).is_some_and(|kinds| kinds.iter().all(is_known)) {
        return Ok(String::new());
    }
    let cure = "list any of 'warmup', 'prompt' and 'decode'";
    Err(Error::new(format!("unknown pass kind in passes := {}; {cure}", as_sql(passes))))
}
