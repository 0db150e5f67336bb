//! Turns a macro's input into safe SQL for `query()`.
//!
//! A file's form is known at once. A table's shows only in its columns, which no function can ask
//! for while a query is being written. So a table goes to every adapter, each behind a test of its
//! columns that DuckDB works out as it binds the query, and all but one drop out of the plan.

mod about;
mod check;
mod delimited;
mod forms;
mod origin;
mod select;
mod setups;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::origin::reader_for_unknown_table;
use self::origin::{CTE, Origin};
use super::{each_row, from_sql};
use crate::error::Result;
use crate::files::Files;
use crate::functions::arguments::{as_sql, texts};
use crate::host::{RunOnFiles, ScalarFunction, SqlType, Value};

const ANY: (&str, SqlType) = ("value", SqlType::Any);

pub const ALL: &[ScalarFunction] = &[ScalarFunction {
    name: "_tt_fits",
    parameters: &[ANY, ("check", SqlType::Varchar)],
    returns: SqlType::Varchar,
    run: check::fits,
}];

pub const ON_FILES: &[ScalarFunction<RunOnFiles>] = &[
    ScalarFunction {
        name: "_tt_source",
        parameters: &[ANY, ANY],
        returns: SqlType::Varchar,
        run: |files, arguments, output| {
            each_row(arguments, output, |[input, request]| match request {
                Value::Null => Ok(origin::body_of_cte(files, input)),
                _ => select::source(files, input, &from_sql(request)?),
            })
        },
    },
    ScalarFunction {
        name: "_tt_about",
        parameters: &[ANY],
        returns: about::FIELDS.sql_type,
        run: about::about,
    },
    ScalarFunction {
        name: "_tt_setup",
        parameters: &[ANY],
        returns: setups::FIELDS.sql_type,
        run: setups::setup,
    },
    ScalarFunction {
        name: "_tt_for_each_setup",
        parameters: &[ANY, ("query", SqlType::Varchar)],
        returns: SqlType::Varchar,
        run: |files, arguments, output| {
            each_row(arguments, output, |[trace, query]| {
                Ok(setups::for_each(files, trace, query.as_str().unwrap_or_default()))
            })
        },
    },
    ScalarFunction {
        name: "_tt_adapt",
        parameters: &[ANY, ANY, ANY],
        returns: SqlType::Varchar,
        run: |files, arguments, output| {
            each_row(arguments, output, |[input, adapters, more]| {
                adapt(files, &Given::of(input, "trace")?, from_sql(adapters)?, more)
            })
        },
    },
];

/// The parameters that may name a table.
const INPUTS: [&str; 14] = [
    "trace",
    "map",
    "before",
    "after",
    "test",
    "baseline",
    "stacks",
    "events",
    "blktrace",
    "extents",
    "train",
    "predictions",
    "pin",
    "predicted",
];

/// The CTE through which a public macro's helpers reach this parameter, if it is an input.
pub fn input_cte(parameter: &str) -> Option<String> {
    INPUTS
        .contains(&parameter)
        .then(|| format!("{CTE}{parameter} AS (FROM query(_tt_source({parameter}, NULL)))"))
}

/// An input: just what the user gave, or a struct with that under its parameter's name, and what
/// the macros know about it.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct Given {
    #[serde(flatten)]
    by_role: BTreeMap<String, Value>,
    may_be_null: bool,
    /// With these, a run of any other form counts as one with no rows.
    forms: Option<Vec<String>>,
    /// The forms that the user's macro takes, and those of them that this branch is for.
    accepted: Option<Vec<String>>,
    served: Option<Vec<String>>,
}

impl Given {
    fn of(value: &Value, usual_role: &str) -> Result<Self> {
        match value {
            Value::Object(_) => from_sql(value),
            _ => from_sql(&json!({ usual_role: value })),
        }
    }

    fn role(&self) -> &str {
        self.by_role.keys().next().map_or("", String::as_str)
    }

    fn names(&self) -> Vec<String> {
        self.by_role.values().next().and_then(texts).unwrap_or_default()
    }

    fn origin(&self, files: &Files) -> Result<Origin> {
        let origin = match self.by_role.values().next().unwrap_or(&Value::Null) {
            Value::Null if self.may_be_null => Origin::Nothing,
            source => Origin::of(files, source, self.role())?,
        };
        Ok(if origin.known_form().is_none_or(|form| self.wants(form)) {
            origin
        } else {
            Origin::Nothing
        })
    }

    fn wants(&self, form: &str) -> bool {
        self.forms.as_ref().is_none_or(|forms| forms.iter().any(|wanted| wanted == form))
    }

    /// The forms that are no error, if a macro has adapters for `own`.
    fn accepted<'a>(&self, own: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        match (&self.accepted, &self.forms) {
            (Some(accepted), _) => accepted.clone(),
            (None, Some(_)) => forms::of_runs().map(str::to_owned).collect(),
            (None, None) => own.into_iter().cloned().collect(),
        }
    }
}

/// Calls the adapter for the input's form. `adapters` names a macro for each form that will do, and
/// perhaps, as `ops_files`, a query for its files with `{}` for their paths. `more` is a struct of the
/// macros' further arguments.
fn adapt(
    files: &Files,
    given: &Given,
    mut adapters: BTreeMap<String, String>,
    more: &Value,
) -> Result<String> {
    let more = more.as_object().into_iter().flatten();
    let more: String = more.map(|(name, value)| format!(", {name} := {}", as_sql(value))).collect();
    let origin = given.origin(files)?;
    let known_form = origin.known_form();
    let for_files = known_form.and_then(|form| adapters.get(&format!("{form}_files")));
    if let Some(scan) = for_files.and_then(|query| origin.scan(query)) {
        return Ok(scan);
    }
    adapters.retain(|form, _| !form.ends_with("_files"));
    let accepted = given.accepted(adapters.keys());
    let is_possible = |form: &String| {
        known_form.map_or(given.wants(form), |known| known == form)
            && given.served.as_ref().is_none_or(|served| served.contains(form))
    };
    let mut branches = BTreeMap::<_, Vec<_>>::new();
    for (form, adapter) in adapters.iter().filter(|(form, _)| is_possible(form)) {
        branches.entry(adapter).or_default().push(form.clone());
    }
    if let (true, Some(known)) = (branches.is_empty(), known_form) {
        return Err(check::refusal(given.role(), forms::Form::named(known)?.holds, &accepted));
    }
    let call = |(adapter, served)| {
        let input =
            Given { accepted: Some(accepted.clone()), served: Some(served), ..given.clone() };
        format!("FROM {adapter}({}{more})", as_sql(&json!(input)))
    };
    Ok(branches.into_iter().map(call).collect::<Vec<_>>().join(" UNION ALL BY NAME "))
}
