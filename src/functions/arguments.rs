//! Checks of what users pass.

use crate::error::{Error, Result};
use crate::formats::trace::PassKind;
use crate::host::{Input, Value};

pub const PASS_KINDS: &str = "use any of 'warmup', 'prompt', 'decode' and 'rejected'";

/// One text, or a list of at least one.
pub fn texts(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    match value {
        Value::Array(items) if !items.is_empty() => items.iter().map(text).collect(),
        _ => Some(vec![text(value)?]),
    }
}

pub fn paths(function: &str, value: &Value) -> Result<Vec<String>> {
    let problem = || format!("{function} needs a path or a list of paths, not {}", as_sql(value));
    texts(value).ok_or_else(|| Error::new(problem()))
}

/// `None` where `passes` is left out.
pub fn pass_kinds(passes: &Value) -> Result<Option<Vec<PassKind>>> {
    match texts(passes).and_then(|names| names.iter().map(|name| PassKind::named(name)).collect()) {
        None if !passes.is_null() => Err(Error::new(format!(
            "unknown pass kind in passes := {}; {PASS_KINDS}{}",
            as_sql(passes),
            hint_for_a_map(passes)
        ))),
        kinds => Ok(kinds),
    }
}

/// For a path that has landed in another parameter by its position.
pub fn hint_for_a_map(value: &Value) -> &'static str {
    match value.as_str().is_some_and(|text| text.contains(['.', '/'])) {
        true => ". If that is a map, leave it out: this macro takes none in that place",
        false => "",
    }
}

pub fn keys<T: FromIterator<i64>>(lists: &Input, row: usize) -> Result<Option<T>> {
    let Some((items, range)) = lists.list(row) else { return Ok(None) };
    let numbers = range.map(|at| items.bigint(at)).collect::<Option<_>>();
    numbers.map(Some).ok_or_else(|| Error::new("a cache key is NULL; filter those out of the list"))
}

pub fn slot_count(slots: i64) -> Result<u64> {
    u64::try_from(slots).map_err(|_| Error::new(format!("slots is {slots}; it can't be negative")))
}

/// A value as the user would have typed it.
pub fn as_sql(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => quote(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(as_sql).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let fields =
                fields.iter().map(|(name, field)| format!("{}: {}", quote(name), as_sql(field)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
