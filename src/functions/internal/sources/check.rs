//! The test of a table's columns that guards each adapter.

use serde::{Deserialize, Serialize};

use super::forms::{Columns, Form};
use crate::error::{Error, Result};
use crate::host::{Input, Output};

#[derive(Deserialize, Serialize)]
pub struct Check {
    pub role: String,
    pub form: String,
    pub accepted: Vec<String>,
    pub required: Vec<String>,
}

/// Looks at the type of a table's row, never at its values.
pub fn fits(arguments: &[Input], output: &mut Output) -> Result<()> {
    let table = Columns::of(arguments[0].field_names());
    for row in arguments[1].rows() {
        let check = serde_json::from_str::<Check>(arguments[1].text(row).unwrap_or_default());
        let fits = check.map_err(|error| Error::new(error.to_string()))?.fits(&table)?;
        output.push(if fits { "fits" } else { "differs" });
    }
    Ok(())
}

impl Check {
    /// False for a table that another adapter takes, and an error for one that none does.
    pub fn fits(&self, table: &Columns) -> Result<bool> {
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
                format_args!(", as in {}", own.reader)
            ))),
            Some(own) if accepted.iter().any(|form| form == own.name) => Ok(false),
            _ => Err(refusal(
                role,
                own.map_or(
                    &format!(
                        "the columns {}",
                        table
                            .0
                            .iter()
                            .filter(|name| *name != "filename")
                            .map(|name| name.chars().take(40).collect::<String>())
                            .collect::<Vec<_>>()
                            .join(", ")
                    ),
                    |own| own.holds,
                ),
                accepted,
            )),
        }
    }
}

pub fn refusal(role: &str, holds: &str, accepted: &[String]) -> Error {
    let takes = accepted.iter().rev().filter_map(|form| Some(Form::named(form).ok()?.takes));
    Error::new(format!(
        "{role} has {holds}. This macro takes {}",
        takes.collect::<Vec<_>>().join("; or ")
    ))
}
