//! `_tt_about(trace)`: what can be told of an input's runs as a query is bound, without reading its rows.

use super::Given;
use super::origin::Origin;
use crate::error::Result;
use crate::files::Files;
use crate::formats::{recording, trace};
use crate::functions::column::Fields;
use crate::host::{Input, Output};

pub struct About {
    form: Option<&'static str>,
    run: String,
}

pub const FIELDS: Fields<About> = fields! { About;
    /// NULL where only a table's columns tell.
    form: &str = |about| about.form,
    /// An empty one too. A name may be a table's, whose runs are others; then none of these has rows.
    run: &str = |about| about.run.as_str(),
};

pub fn about(files: &Files, arguments: &[Input], output: &mut Output) -> Result<()> {
    FIELDS.each_row(arguments[0].rows(), output, |row, all| {
        let given = Given::of(&arguments[0].value(row)?, "trace")?;
        let origin = given.origin(files)?;
        let runs = runs(files, &given, &origin);
        all.extend(runs.into_iter().map(|run| About { form: origin.known_form(), run }));
        Ok(())
    })
}

fn runs(files: &Files, given: &Given, origin: &Origin) -> Vec<String> {
    let names = given.names();
    // The reader has the better message for what fails here.
    let runs = match origin {
        Origin::Files { form: "ops", .. }
        | Origin::Table { is_folder: true, has_recordings: false, .. } => {
            trace::run_names(files, &names).ok()
        }
        Origin::Table { is_folder: false, .. } => None,
        _ => recording::sources(files, &names)
            .ok()
            .map(|all| all.into_iter().map(|own| own.name).collect()),
    };
    runs.unwrap_or(names)
}
