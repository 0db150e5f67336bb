//! Where a macro's input comes from: our readers, DuckDB's, or the catalog.

use std::cell::Cell;
use std::path::{MAIN_SEPARATOR, Path};

use super::delimited;
use super::forms::{Columns, Form};
use crate::error::{Error, Result};
use crate::files::{self, Files};
use crate::formats::kind::Kind;
use crate::formats::{parquet, recording};
use crate::functions::arguments::{as_sql, quote, texts};
use crate::host::{SqlType, Value};

const FILE_ENDINGS: [&str; 14] = [
    "bin", "json", "jsonl", "zst", "zstd", "gz", "gguf", "csv", "tsv", "txt", "parquet", "npy",
    "npz", "dat",
];

/// The column that names each row's file or table.
pub const ORIGIN: &str = "_tt_origin";
/// With a parameter's name, the CTE that stands for the table which it names.
pub const CTE: &str = "_tt_given_";

pub enum Origin {
    /// An input that was left out.
    Nothing,
    /// Paths for one of our readers, as SQL, and their form if they are a run.
    Files {
        paths: String,
        form: &'static str,
    },
    /// With the columns that DuckDB will give, where one file's footer tells them.
    Parquet {
        paths: String,
        columns: Option<Columns>,
    },
    /// Text, with the query that parses it as a table.
    Text {
        paths: String,
        relation: String,
    },
    Table {
        given: String,
        quoted: String,
        is_folder: bool,
        has_recordings: bool,
    },
}

impl Origin {
    pub fn of(files: &Files, source: &Value, role: &str) -> Result<Self> {
        let Some(names) = texts(source) else {
            let takes = "a path, a list of paths, or the name of a table, view or CTE";
            return Err(Error::new(format!("{role} must be {takes}, not {}", as_sql(source))));
        };
        if recording::without_choice(&names) != names {
            return Ok(Self::Files { paths: as_sql(source), form: "routing" });
        }
        if let Some(table) = Self::table(files, source) {
            return Ok(table);
        }
        let paths = as_sql(source);
        // What can't be looked at is left to the reader, which says why.
        let found = files.expand(&names).unwrap_or_default();
        if names.iter().all(|name| name.to_lowercase().ends_with(".parquet")) {
            return Ok(Self::parquet(files, paths, &found));
        }
        let kind = found.first().and_then(|first| {
            if recording::has_our_name(first) || !recording::in_folder(files, first).is_empty() {
                return Some(Kind::Recording);
            }
            Some(Kind::of(&files.stream(first).ok()?.head()))
        });
        let may_be_run = !["map", "stacks", "events", "blktrace", "extents"].contains(&role);
        Ok(match kind {
            Some(Kind::Parquet) => Self::parquet(files, paths, &found),
            Some(Kind::Text) if may_be_run => {
                Self::Text { paths, relation: delimited::relation(files, &found)? }
            }
            Some(Kind::Recording | Kind::Routing) => Self::Files { paths, form: "routing" },
            Some(Kind::Imatrix) => Self::Files { paths, form: "counts" },
            _ => Self::Files { paths, form: "ops" },
        })
    }

    fn parquet(files: &Files, paths: String, found: &[String]) -> Self {
        let names = |path: &String| parquet::column_names(files.open_local(path).ok()?);
        // Folders like `run=a` add columns. DuckDB may sort a glob in another way than we do.
        let is_plain = matches!(found, [only] if !only.contains('='));
        Self::Parquet {
            paths,
            columns: is_plain.then(|| names(&found[0])).flatten().map(Columns::of),
        }
    }

    /// A bare folder name counts as a table's: the catalog has the first say, and
    /// [`reader_for_unknown_table`] the second.
    fn table(files: &Files, source: &Value) -> Option<Self> {
        let given = source.as_str()?;
        let on_disk = files.locate(given).swap_remove(0);
        let (is_file, is_folder) = (Path::new(&on_disk).is_file(), files::is_folder(&on_disk));
        let ending = given.rsplit_once('.').map(|(_, ending)| ending.to_lowercase());
        let is_path = is_file
            || given.contains(['/', MAIN_SEPARATOR, '*', '?', '['])
            || recording::without_choice(&[given.to_owned()])[0] != given
            || given.starts_with(['~', '.'])
            || ending.is_some_and(|ending| is_folder || FILE_ENDINGS.contains(&ending.as_str()));
        let quoted = quoted_name(given).filter(|_| !is_path || given.ends_with('"'))?;
        let has_recordings = !recording::in_folder(files, &on_disk).is_empty();
        Some(Self::Table { given: given.to_owned(), quoted, is_folder, has_recordings })
    }

    /// The form of a run, unless only binding the query can tell.
    pub fn known_form(&self) -> Option<&'static str> {
        match self {
            Self::Files { form, .. } => Some(form),
            Self::Parquet { columns, .. } => Some(Form::of_run(columns.as_ref()?)?.name),
            Self::Nothing => Some("ops"),
            Self::Table { has_recordings: true, .. } => Some("routing"),
            // The macros' own CTEs say so in their names.
            Self::Table { given, .. } => {
                let last_word = given.strip_prefix("_tt_")?.rsplit('_').next()?;
                Form::named(last_word).ok().filter(|form| form.is_run()).map(|form| form.name)
            }
            Self::Text { .. } => None,
        }
    }

    /// What follows `FROM`.
    pub fn relation(&self, form: &Form, role: &str) -> String {
        match self {
            Self::Nothing => "(SELECT NULL WHERE false)".to_owned(),
            Self::Files { paths, .. } => format!("{}({paths})", form.reader),
            Self::Text { paths, .. } if !form.is_run() && !form.reader_columns().is_empty() => {
                format!("{}({paths})", form.reader)
            }
            Self::Text { relation, .. } => relation.clone(),
            Self::Parquet { paths, .. } => format!("read_parquet({paths})"),
            Self::Table { .. } if self.is_users_table() => format!("{CTE}{role}"),
            Self::Table { given, quoted, is_folder, .. } => {
                let reader = self.folders_reader(form);
                BEING_BOUND.set(is_folder.then(|| (given.clone(), Some(reader.to_owned()))));
                quoted.clone()
            }
        }
    }

    /// For a name that may be a folder's.
    pub fn folders_reader(&self, form: &Form) -> &'static str {
        match self {
            _ if !form.is_run() => form.reader,
            Self::Table { has_recordings: true, .. } => "read_routing",
            _ => "read_tensor_trace",
        }
    }

    /// `query` with the paths in place of its first `{}`, if they are known to be files of its form.
    pub fn scan(&self, query: &str) -> Option<String> {
        match self {
            Self::Files { paths, .. } => Some(query.replacen("{}", paths, 1)),
            // The name leads to our function, and so to a column of its own, unless the catalog has it.
            Self::Table { given, quoted, has_recordings: true, .. } => {
                BEING_BOUND.set(Some((given.clone(), Some("_tt_scan_layers".to_owned()))));
                let is_folder = format!(
                    "contains(typeof((SELECT _tt_row FROM {quoted} AS _tt_row)), 'decode_choices')"
                );
                let problem = format!(
                    "\"{given}\" names both a table and a folder of recordings; rename the table, or write './{given}' for the folder"
                );
                Some(format!(
                    "FROM ({}) WHERE CASE WHEN {is_folder} THEN true ELSE error({}) END",
                    query.replacen("{}", &quote(given), 1),
                    quote(&problem)
                ))
            }
            _ => None,
        }
    }

    fn is_users_table(&self) -> bool {
        matches!(self, Self::Table { given, is_folder: false, .. } if !given.starts_with("_tt_"))
    }

    /// The value of [`ORIGIN`], in a query of [`Self::relation`].
    pub fn name(&self) -> String {
        match self {
            Self::Nothing | Self::Files { .. } => "NULL".to_owned(),
            Self::Parquet { .. } | Self::Text { .. } => "filename".to_owned(),
            Self::Table { given, .. } => quote(given),
        }
    }

    pub fn cast(&self, column: &str, sql_type: SqlType) -> String {
        match self {
            Self::Text { .. } => delimited::cast(column, sql_type),
            // A cast would round a share that was passed as a count.
            _ if ["token_count", "count"].contains(&column) => format!(
                "if({column}::DOUBLE % 1 = 0 OR {column} IS NULL, {column}::{sql_type}, error('{column} must be whole numbers'))"
            ),
            _ => format!("{column}::{sql_type}"),
        }
    }
}

pub fn body_of_cte(files: &Files, source: &Value) -> String {
    match Origin::table(files, source).filter(Origin::is_users_table) {
        Some(Origin::Table { given, quoted, .. }) => {
            BEING_BOUND.set(Some((given, None)));
            format!("FROM {quoted}")
        }
        _ => "SELECT NULL".to_owned(),
    }
}

/// `None` unless `text` is a name of up to three parts.
fn quoted_name(text: &str) -> Option<String> {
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
    is_name.then(|| quoted.collect::<Vec<_>>().join("."))
}

thread_local! {
    /// The table name that a macro was last given and, if a folder has it too, the reader for that.
    /// DuckDB looks the name up right after asking for the query, on the same thread.
    static BEING_BOUND: Cell<Option<(String, Option<String>)>> = const { Cell::new(None) };
}

pub fn reader_for_unknown_table(name: &str) -> Result<Option<String>> {
    match BEING_BOUND.take().filter(|(given, _)| given == name) {
        Some((_, None)) => Err(Error::in_file(
            name,
            format!(
                "no table, view or CTE has this name, and no file or folder ({})",
                files::where_relative_paths_start()
            ),
        )),
        found => Ok(found.and_then(|(_, reader)| reader)),
    }
}
