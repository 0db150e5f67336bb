//! Checks of what users pass.

use crate::error::{Error, Result};
use crate::host::Value;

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

/// A value as the user would have typed it.
pub fn as_sql(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => quote(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(as_sql).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
