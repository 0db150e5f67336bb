//! Where a macro's input comes from: our readers, DuckDB's, or the catalog.

use std::cell::Cell;
use std::path::Path;

use crate::error::{Error, Result};
use crate::files;
use crate::functions::arguments::{as_sql, quote, texts};
use crate::host::Value;

const FILE_ENDINGS: [&str; 11] =
    ["bin", "json", "jsonl", "zst", "zstd", "gz", "gguf", "csv", "tsv", "txt", "parquet"];

/// The column that names each row's file or table.
pub const ORIGIN: &str = "_tt_origin";

/// With a parameter's name, the CTE that stands for the table which it names.
pub const CTE: &str = "_tt_given_";

pub enum Origin {
    /// An input that was left out.
    Nothing,
    /// Paths for one of our readers, as SQL.
    Files(String),
    Parquet(String),
    Table {
        given: String,
        quoted: String,
    },
}

impl Origin {
    pub fn of(source: &Value, role: &str) -> Result<Self> {
        let Some(names) = texts(source) else {
            let takes = "a path, a list of paths, or the name of a table, view or CTE";
            return Err(Error::new(format!("{role} must be {takes}, not {}", as_sql(source))));
        };
        let is_parquet = names.iter().all(|name| name.to_lowercase().ends_with(".parquet"));
        Ok(match source.as_str().and_then(table_name) {
            Some(quoted) => Self::Table { given: names[0].clone(), quoted },
            None if is_parquet => Self::Parquet(as_sql(source)),
            None => Self::Files(as_sql(source)),
        })
    }

    /// What follows `FROM`. `reader` also takes a folder whose name no table has.
    pub fn relation(&self, reader: Option<&'static str>, role: &str) -> String {
        match self {
            Self::Nothing => "(SELECT NULL WHERE false)".to_owned(),
            Self::Files(paths) => format!("{}({paths})", reader.unwrap_or_default()),
            Self::Parquet(paths) => format!("read_parquet({paths})"),
            Self::Table { .. } if self.is_users_table() => format!("{CTE}{role}"),
            Self::Table { given, quoted } => {
                BEING_BOUND.set(reader.map(|reader| (given.clone(), reader)));
                quoted.clone()
            }
        }
    }

    pub fn may_be_folder(&self) -> bool {
        matches!(self, Self::Table { given, .. } if files::is_folder(given))
    }

    fn is_users_table(&self) -> bool {
        matches!(self, Self::Table { given, .. } if !given.starts_with("_tt_"))
            && !self.may_be_folder()
    }

    /// The value of [`ORIGIN`], in a query of [`Self::relation`].
    pub fn name(&self) -> String {
        match self {
            Self::Nothing => "NULL".to_owned(),
            Self::Files(_) => "run".to_owned(),
            Self::Parquet(_) => "filename".to_owned(),
            Self::Table { given, .. } => quote(given),
        }
    }
}

pub fn body_of_cte(source: &Value) -> String {
    match Origin::of(source, "") {
        Ok(ref origin @ Origin::Table { ref quoted, .. }) if origin.is_users_table() => {
            format!("FROM {quoted}")
        }
        _ => "SELECT NULL".to_owned(),
    }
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
