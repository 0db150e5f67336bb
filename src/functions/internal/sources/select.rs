//! The `SELECT` that gives an adapter the columns that it asks for, typed and checked.

use serde::Deserialize;
use serde_json::json;

use super::Given;
use super::check::{self, Check};
use super::forms::Form;
use super::origin::{ORIGIN, Origin};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::functions::arguments::{self, quote};
use crate::host::{SqlType, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Request {
    form: String,
    /// Without any, the input comes as it is, in whatever form, with the optional columns added.
    required: Vec<String>,
    /// NULL where the input lacks them.
    optional: Vec<String>,
    /// Only checked here, where a wrong one fails even on empty input.
    passes: Value,
    /// Whether the SQL is for use outside the macro.
    stands_alone: bool,
    /// A faster call for files, with `{}` for their paths, and the further columns that it gives.
    fast_reader: Option<String>,
    fast_columns: Vec<String>,
}

pub fn source(files: &Files, input: &Value, request: &Request) -> Result<String> {
    arguments::pass_kinds(&request.passes)?;
    let form = Form::named(&request.form)?;
    let given = Given::of(input, form.role)?;
    let origin = given.origin(files)?;
    let (required, optional) = (spelled_out(&request.required), spelled_out(&request.optional));
    let names: Vec<_> =
        required.iter().chain(&optional).flat_map(|name| name.split(" or ")).collect();
    let each = |column: &dyn Fn(&str) -> String| {
        names.iter().map(|name| column(name)).collect::<Vec<_>>().join(", ")
    };
    let own_form = match &origin {
        Origin::Files { form: own, .. } if form.is_run() => Form::named(own)?,
        _ => form,
    };
    let accepted = given.accepted([&request.form]);
    if own_form.name != form.name && !required.is_empty() {
        return Err(check::refusal(given.role(), own_form.holds, &accepted));
    }
    if let Origin::Files { paths, .. } = &origin
        && form.reader_columns().is_empty()
    {
        let cure = format!("save the result of {} as CSV or Parquet", form.reader);
        return Err(Error::new(format!("{paths} is empty or holds no table; {cure}")));
    }
    let relation = match (&origin, &request.fast_reader) {
        (Origin::Files { paths, .. }, Some(call)) => call.replace("{}", paths),
        (Origin::Table { quoted, is_folder: false, .. }, _) if request.stands_alone => {
            quoted.clone()
        }
        (Origin::Table { given, .. }, _) if request.stands_alone => {
            format!("{}({})", origin.folders_reader(own_form), quote(given))
        }
        _ => origin.relation(own_form, given.role()),
    };
    let types = form.columns();
    let type_of = |name: &str| {
        types.iter().find(|known| known.0 == name).map_or(SqlType::Varchar, |known| known.1)
    };
    let named = match names.contains(&ORIGIN) {
        true => format!(", {} AS {ORIGIN}", origin.name()),
        false => String::new(),
    };
    let padded = |condition: &str| {
        let nulls = each(&|name| format!("NULL AS {name}"));
        format!(
            "(SELECT *{named} FROM {relation} AS _tt_row{condition} UNION ALL BY NAME SELECT {nulls} WHERE false)"
        )
    };
    let typed = each(&|name| format!("{} AS {name}", origin.cast(name, type_of(name))));
    let check = Check {
        role: given.role().to_owned(),
        accepted,
        form: request.form.clone(),
        required: required.clone(),
    };
    Ok(match &origin {
        _ if names.is_empty() => format!("FROM {relation}"),
        _ if required.is_empty() => format!("SELECT * REPLACE ({typed}) FROM {}", padded("")),
        Origin::Files { .. } | Origin::Nothing => {
            let own =
                if let Origin::Files { .. } = origin { form.reader_columns() } else { Vec::new() };
            let is_fast = |name: &str| {
                !own.is_empty() && request.fast_columns.iter().any(|known| known == name)
            };
            let columns = each(&|name| match name {
                _ if own.iter().any(|known| known.0 == name) || is_fast(name) => name.to_owned(),
                _ => format!("NULL::{} AS {name}", type_of(name)),
            });
            format!("SELECT {columns} FROM {relation}")
        }
        Origin::Parquet { columns: Some(own), .. } if check.fits(own)? => {
            let columns = each(&|name| match name {
                ORIGIN => format!("{} AS {ORIGIN}", origin.name()),
                _ if own.has(name) => format!("{} AS {name}", origin.cast(name, type_of(name))),
                _ => format!("NULL::{} AS {name}", type_of(name)),
            });
            format!("SELECT {columns} FROM {relation}")
        }
        Origin::Table { is_folder: false, .. } if origin.known_form() == Some(form.name) => {
            match optional.is_empty() {
                true => format!("SELECT {} FROM {relation}", names.join(", ")),
                false => format!("SELECT {typed} FROM {}", padded("")),
            }
        }
        _ => {
            let fits = format!(
                "_tt_fits(cast_to_type(NULL, _tt_row), {})",
                quote(&json!(check).to_string())
            );
            format!(
                "SELECT {typed} FROM {}",
                padded(&format!(" WHERE {{fits: true, differs: false}}[{fits}]"))
            )
        }
    })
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
