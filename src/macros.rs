//! Embeds the macros of `sql/`, and creates them in an in-memory catalog of their own.
//!
//! A file starts with a comment that names its topic. Each macro follows a comment: a description,
//! then for a public one a `- columns: meaning` line for each column and an `Example:`.

use crate::error::{Error, Result};
use crate::help::{Help, one_line};
use crate::host::Connection;

/// A macro comes after those that it calls.
const FILES: &[&str] = &[
    include_str!("../sql/sources.sql"),
    include_str!("../sql/timing.sql"),
    include_str!("../sql/selections.sql"),
    include_str!("../sql/accesses.sql"),
    include_str!("../sql/hotness.sql"),
    include_str!("../sql/routing.sql"),
    include_str!("../sql/caches.sql"),
    include_str!("../sql/comparisons.sql"),
    include_str!("../sql/seeks.sql"),
    include_str!("../sql/disk.sql"),
    include_str!("../sql/diagnose.sql"),
    include_str!("../sql/buffers.sql"),
    include_str!("../sql/health.sql"),
    include_str!("../sql/help.sql"),
    include_str!("../sql/workspace.sql"),
    include_str!("../sql/pictures.sql"),
    include_str!("../sql/flame_graphs.sql"),
    include_str!("../sql/report.sql"),
];

/// The second name is for users whose own database is called `tt`.
const CATALOGS: [&str; 2] = ["tt", "tt_macros"];
const CREATE: &str = "CREATE MACRO tt.main.";

struct Macro {
    topic: &'static str,
    comment: &'static str,
    statement: &'static str,
}

fn all() -> impl Iterator<Item = Macro> {
    FILES.iter().flat_map(|file| {
        let (title, rest) = file.split_once("\n\n").unwrap_or_default();
        let topic = title.lines().next().unwrap_or_default().trim_start_matches("-- ");
        rest.split_inclusive(";\n\n").filter_map(move |piece| {
            let (comment, statement) = piece.split_at(piece.find(CREATE)?);
            Some(Macro { topic, comment, statement })
        })
    })
}

pub fn register(connection: &Connection) -> Result<()> {
    let catalog = free_catalog(connection)?;
    connection.execute(&format!("ATTACH ':memory:' AS {catalog} (READ_WRITE); BEGIN"))?;
    // One at a time: before 2.0, window names must differ across all statements of one call.
    for definition in all() {
        connection
            .execute(&definition.statement.replace("tt.main.", &format!("{catalog}.main.")))?;
    }
    let comment = |Help { name, description, .. }: Help| {
        let name = name.replace("tt.", &format!("{catalog}.main."));
        format!("COMMENT ON MACRO TABLE {name} IS '{}';", description.replace('\'', "''"))
    };
    connection.execute(&format!("{} COMMIT", help().map(comment).collect::<String>()))
}

fn free_catalog(connection: &Connection) -> Result<&'static str> {
    for name in CATALOGS {
        let sql =
            format!("FROM system.main.duckdb_databases() WHERE lower(database_name) = '{name}'");
        if connection.count_rows(&sql)? == 0 {
            return Ok(name);
        }
    }
    Err(Error::new(
        "tensor_trace needs the name tt or tt_macros for its macros; detach one of them",
    ))
}

pub fn help() -> impl Iterator<Item = Help> {
    all().filter_map(|definition| definition.help())
}

impl Macro {
    /// `None` for helpers, whose names start with an underscore.
    fn help(&self) -> Option<Help> {
        let signature = self.statement[CREATE.len()..].split_once(") AS")?.0;
        let name = signature.split_once('(').filter(|(name, _)| !name.starts_with('_'))?.0;
        let lines = self.comment.lines().map(|line| line.trim_start_matches("--"));
        let comment = lines.collect::<Vec<_>>().join("\n");
        let (comment, example) = comment.split_once("\n Example:")?;
        let mut parts = comment.split("\n - ");
        let description = one_line(parts.next()?);
        let columns = parts.filter_map(|column| column.split_once(": "));
        Some(Help {
            topic: self.topic.to_owned(),
            name: format!("tt.{name}"),
            signature: format!("tt.{})", one_line(signature).replace("( ", "(")),
            description,
            example: one_line(example),
            columns: columns.map(|(name, meaning)| (one_line(name), one_line(meaning))).collect(),
        })
    }
}
