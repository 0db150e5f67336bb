//! `_tt_about(trace)`: what can be told of an input's runs as a query is bound, without reading its rows.

use super::Given;
use super::origin::Origin;
use crate::error::Result;
use crate::files::Files;
use crate::formats::{recording, trace};
use crate::functions::arguments;
use crate::functions::column::Fields;
use crate::host::{Input, Output};

pub struct About {
    form: Option<&'static str>,
    run: String,
    own_map: Option<String>,
}

pub const FIELDS: Fields<About> = fields! { About;
    /// NULL where only a table's columns tell.
    form: &str = |about| about.form,
    /// An empty one too. A name may be a table's, whose runs are others; then none of these has rows.
    run: &str = |about| about.run.as_str(),
    /// The first run, if it is a recording that can serve as the map.
    own_map: &str = |about| about.own_map.as_deref(),
};

pub fn about(files: &Files, arguments: &[Input], output: &mut Output) -> Result<()> {
    FIELDS.each_row(arguments[0].rows(), output, |row, all| {
        let given = Given::of(&arguments[0].value(row)?, "trace")?;
        let origin = given.origin(files)?;
        let runs = runs(files, &given, &origin);
        let has_layout = |path: &&String| {
            files.stream(path).is_ok_and(|stream| recording::shards(path, stream).is_ok())
        };
        let form = origin.known_form();
        let own_map = runs.first().filter(|_| form == Some("routing")).filter(has_layout).cloned();
        all.extend(runs.into_iter().map(|run| About { form, run, own_map: own_map.clone() }));
        Ok(())
    })
}

fn runs(files: &Files, given: &Given, origin: &Origin) -> Vec<String> {
    let names = given.by_role.values().next().and_then(arguments::texts).unwrap_or_default();
    // The reader has the better message for what fails here.
    let runs = match origin {
        Origin::Files { form: "ops", .. }
        | Origin::Table { is_folder: true, has_recordings: false, .. } => {
            trace::run_names(files, &names).ok()
        }
        Origin::Table { is_folder: false, .. } => None,
        _ => recording::expand(files, &names).ok(),
    };
    runs.unwrap_or(names)
}
