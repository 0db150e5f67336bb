//! Turns a macro's input into safe SQL for `query()`.
//!
//! A path's form is known at once. A table's shows only in its columns, which no function can ask
//! for while a query is being written. So a table goes to every adapter, each behind a test of its
//! columns that DuckDB works out as it binds the query, and all but one drop out of the plan.

mod forms;
mod origin;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::forms::{Columns, Form};
pub use self::origin::reader_for_unknown_table;
use self::origin::{CTE, ORIGIN, Origin};
use super::{each_row, from_sql};
use crate::error::{Error, Result};
use crate::functions::arguments::{self, as_sql, quote};
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};

const ANY: (&str, SqlType) = ("value", SqlType::Any);

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_source",
        parameters: &[ANY, ANY],
        returns: SqlType::Varchar,
        run: |arguments, output| {
            each_row(arguments, output, |[input, request]| match request {
                Value::Null => Ok(origin::body_of_cte(input)),
                _ => source(input, &from_sql(request)?),
            })
        },
    },
    ScalarFunction {
        name: "_tt_adapt",
        parameters: &[ANY, ANY, ANY],
        returns: SqlType::Varchar,
        run: |arguments, output| {
            each_row(arguments, output, |[input, adapters, more]| {
                adapt(Given::of(input, "trace")?, adapters, more)
            })
        },
    },
    ScalarFunction {
        name: "_tt_fits",
        parameters: &[ANY, ("check", SqlType::Varchar)],
        returns: SqlType::Varchar,
        run: fits,
    },
];

/// The parameters that may name a table.
const INPUTS: [&str; 10] = [
    "trace", "map", "before", "after", "test", "baseline", "stacks", "events", "blktrace",
    "extents",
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
    /// For a CTE of the macros' own, the input that it is a copy of.
    stands_for: Value,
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

    /// The form of a run, unless only its columns can tell.
    fn known_form(&self) -> Result<Option<&'static str>> {
        Ok(match self.origin()? {
            _ if !self.stands_for.is_null() => {
                Self::of(&self.stands_for, self.role())?.known_form()?
            }
            Origin::Files(_) | Origin::Nothing => Some("ops"),
            // The macros' own CTEs say so in their names.
            Origin::Table { given, .. } if given.starts_with("_tt_") && given.ends_with("_ops") => {
                Some("ops")
            }
            _ => None,
        })
    }

    fn origin(&self) -> Result<Origin> {
        match self.by_role.values().next().unwrap_or(&Value::Null) {
            Value::Null if self.may_be_null => Ok(Origin::Nothing),
            source => Origin::of(source, self.role()),
        }
    }
}

/// What an adapter wants of its input. Without columns it gets the input as it is.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    form: String,
    required: Vec<String>,
    /// NULL where the input lacks them.
    optional: Vec<String>,
    /// Only checked here, where a wrong one fails even on empty input.
    passes: Value,
    /// Whether an input that is taken as it is gets the column that names its file or table.
    names_runs: bool,
    /// Whether the SQL is for use outside the macro.
    stands_alone: bool,
    /// A faster call for files, with `{}` for their paths, and the further columns that it gives.
    fast_reader: Option<String>,
    fast_columns: Vec<String>,
}

/// Spells out `sources`, the columns that say what an op reads.
fn spelled_out(names: &[String]) -> Vec<String> {
    let of_slot =
        |slot| ["name", "offset", "size", "memory"].map(|field| format!("src{slot}_{field}"));
    let spell = |name: &String| match name.as_str() {
        "sources" => (0..tensor_trace_format::MAX_SOURCES).flat_map(of_slot).collect(),
        _ => vec![name.clone()],
    };
    names.iter().flat_map(spell).collect()
}

fn source(input: &Value, request: &Request) -> Result<String> {
    arguments::pass_kinds(&request.passes)?;
    let form = Form::named(&request.form)?;
    let given = Given::of(input, form.role)?;
    let origin = given.origin()?;
    let relation = match (&origin, &request.fast_reader) {
        (Origin::Files(paths), Some(call)) => call.replace("{}", paths),
        (Origin::Table { quoted, .. }, _) if request.stands_alone && !origin.may_be_folder() => {
            quoted.clone()
        }
        _ => origin.relation(form.reader.or(Some("read_tensor_trace")), given.role()),
    };
    let (required, optional) = (spelled_out(&request.required), spelled_out(&request.optional));
    if required.is_empty() {
        let name = format!("SELECT *, {} AS {ORIGIN} ", origin.name());
        return Ok(format!("{}FROM {relation}", if request.names_runs { &name } else { "" }));
    }
    let types = form.columns();
    let type_of = |name: &str| {
        types.iter().find(|known| known.0 == name).map_or(SqlType::Varchar, |known| known.1)
    };
    let names: Vec<_> =
        required.iter().chain(&optional).flat_map(|name| name.split(" or ")).collect();
    let each = |column: &dyn Fn(&str) -> String| {
        names.iter().map(|name| column(name)).collect::<Vec<_>>().join(", ")
    };
    if let Origin::Files(_) | Origin::Nothing = origin {
        let own = if let Origin::Files(_) = origin { form.reader_columns() } else { Vec::new() };
        let columns = each(&|name| match name {
            _ if own.iter().any(|known| known.0 == name) => name.to_owned(),
            _ if !own.is_empty() && request.fast_columns.iter().any(|known| known == name) => {
                name.to_owned()
            }
            ORIGIN => format!("{} AS {name}", origin.name()),
            _ => format!("NULL::{} AS {name}", type_of(name)),
        });
        return Ok(format!("SELECT {columns} FROM {relation}"));
    }
    let check = Check {
        role: given.role().to_owned(),
        accepted: given.accepted.clone().unwrap_or_else(|| vec![request.form.clone()]),
        form: request.form.clone(),
        required: required.clone(),
    };
    Ok(format!(
        "SELECT {} FROM (SELECT *{} FROM {relation} AS _tt_row \
         WHERE {{fits: true, differs: false}}[_tt_fits(cast_to_type(NULL, _tt_row), {})] \
         UNION ALL BY NAME SELECT {} WHERE false)",
        each(&|name| format!("{name}::{} AS {name}", type_of(name))),
        if given.stands_for.is_null() {
            format!(", {} AS {ORIGIN}", origin.name())
        } else {
            String::new()
        },
        quote(&json!(check).to_string()),
        each(&|name| format!("NULL AS {name}")),
    ))
}

/// Calls the adapter for the input's form. `adapters` names one macro for each form that will do,
/// and perhaps a function for `files` of any. `more` is a struct of their further arguments.
fn adapt(given: Given, adapters: &Value, more: &Value) -> Result<String> {
    let mut adapters: BTreeMap<String, String> = from_sql(adapters)?;
    let more = more.as_object().into_iter().flatten();
    let more: String = more.map(|(name, value)| format!(", {name} := {}", as_sql(value))).collect();
    if let (Some(function), Origin::Files(paths)) = (adapters.remove("files"), given.origin()?) {
        return Ok(format!("FROM {function}({paths}{more})"));
    }
    let known_form = given.known_form()?;
    let is_possible = |form: &String| {
        known_form.is_none_or(|known| known == form)
            && given.served.as_ref().is_none_or(|served| served.contains(form))
    };
    let mut branches = BTreeMap::<_, Vec<_>>::new();
    for (form, adapter) in adapters.iter().filter(|(form, _)| is_possible(form)) {
        branches.entry(adapter).or_default().push(form.clone());
    }
    let accepted = given.accepted.clone().or_else(|| Some(adapters.keys().cloned().collect()));
    let call = |(adapter, served)| {
        let input = Given { accepted: accepted.clone(), served: Some(served), ..given.clone() };
        format!("FROM {adapter}({}{more})", as_sql(&json!(input)))
    };
    Ok(branches.into_iter().map(call).collect::<Vec<_>>().join(" UNION ALL BY NAME "))
}

#[derive(Deserialize, Serialize)]
struct Check {
    role: String,
    form: String,
    accepted: Vec<String>,
    required: Vec<String>,
}

/// Looks at the type of a table's row, never at its values.
fn fits(arguments: &[Input], output: &mut Output) -> Result<()> {
    let table = Columns(arguments[0].field_names().map(str::to_lowercase).collect());
    for row in arguments[1].rows() {
        let check = serde_json::from_str::<Check>(arguments[1].text(row).unwrap_or_default());
        let fits = check.map_err(|error| Error::new(error.to_string()))?.fits(&table)?;
        output.push(if fits { "fits" } else { "differs" });
    }
    Ok(())
}

impl Check {
    /// False for a table that another adapter takes, and an error for one that none does.
    fn fits(&self, table: &Columns) -> Result<bool> {
        let Self { role, form, accepted, required } = self;
        let lacking: Vec<_> =
            required.iter().filter(|name| !table.has(name)).map(String::as_str).collect();
        let own = if Form::named(form)?.is_run() {
            Form::of_run(table)
        } else {
            Some(Form::named(form)?)
        };
        match own {
            Some(own) if own.name == form && lacking.is_empty() => Ok(true),
            Some(own) if own.name == form => Err(Error::new(format!(
                "{role} lacks {}; the required columns are {}{}",
                lacking.join(", "),
                required.join(", "),
                own.reader.map(|reader| format!(", as in {reader}")).unwrap_or_default()
            ))),
            Some(own) if accepted.iter().any(|form| form == own.name) => Ok(false),
            _ => Err(refusal(
                role,
                own.map_or(&format!("the columns {}", table.0.join(", ")), |own| own.holds),
                accepted,
            )),
        }
    }
}

fn refusal(role: &str, holds: &str, accepted: &[String]) -> Error {
    let takes = accepted.iter().rev().filter_map(|form| Some(Form::named(form).ok()?.takes));
    Error::new(format!(
        "{role} has {holds}. This macro takes {}",
        takes.collect::<Vec<_>>().join("; or ")
    ))
}
