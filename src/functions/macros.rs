//! Embeds the macros of `sql/`, and creates them in an in-memory catalog of their own.
//!
//! A file starts with a comment that names its topic and, after `Needs:`, the files whose macros it
//! calls. Each macro follows a comment: a description, then for a public one a `- columns: meaning`
//! line for each column and an `Example:`.

use std::panic::resume_unwind;
use std::thread;

use duckdb::Connection;

use super::help::{Help, one_line};
use crate::error::{Error, Result};

macro_rules! files {
    ($($path:literal,)*) => { &[$(include_str!(concat!("../../sql/", $path, ".sql"))),*] };
}

/// From the lowest layer up, and within one in the order of the reference.
const FILES: &[&str] = files![
    "base/parameters",
    "inputs/maps",
    "inputs/setups",
    "inputs/ops",
    "inputs/op_reads",
    "inputs/routing_tables",
    "inputs/count_tables",
    "model/routing",
    "model/passes",
    "model/counts",
    "model/reads",
    "model/pool",
    "analyses/timing",
    "analyses/hotness",
    "analyses/heatmaps",
    "analyses/importance",
    "analyses/affinity",
    "analyses/reuse",
    "analyses/memory",
    "analyses/simulation",
    "analyses/caches",
    "analyses/budgets",
    "analyses/pins",
    "analyses/speed",
    "analyses/advice",
    "analyses/comparisons",
    "analyses/seeks",
    "analyses/disk",
    "analyses/op_findings",
    "analyses/routing_findings",
    "analyses/diagnose",
    "analyses/buffers",
    "analyses/health",
    "analyses/summary",
    "pictures/figures",
    "pictures/flame_graphs",
    "pictures/report",
    "guide/help",
    "guide/workspace",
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

/// Parsing the macros is nearly all of `LOAD`, so a few threads share it.
pub fn register(connection: &Connection) -> Result<()> {
    const MAX_THREADS: usize = 4;
    let catalog = attach_catalog(connection)?;
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    // DuckDB looks up what a macro calls as it creates it, so those come first, and in order.
    let (called, others): (Vec<_>, Vec<_>) = all().partition(Macro::is_called);
    create(connection, catalog, called.iter())?;
    thread::scope(|scope| {
        let start = |first| {
            let (own, share) =
                (connection.try_clone()?, others.iter().skip(first).step_by(threads));
            Ok(scope.spawn(move || create(&own, catalog, share)))
        };
        let helpers = (1..threads).map(start).collect::<Result<Vec<_>>>()?;
        create(connection, catalog, others.iter().step_by(threads))?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn create<'a>(
    connection: &Connection,
    catalog: &str,
    macros: impl Iterator<Item = &'a Macro>,
) -> Result<()> {
    // The parser bakes this setting into each `/`. Changing it for this connection may be forbidden,
    // so that is tried only where it is on.
    if connection.execute_batch("SELECT error('') WHERE 1 / 2 = 0").is_err() {
        connection.execute_batch("SET SESSION integer_division = false")?;
    }
    connection.execute_batch("BEGIN")?;
    // One at a time: before 2.0, window names must differ across all statements of one call.
    for definition in macros {
        let mut statements = definition.with_inputs_bound();
        if let Some(Help { name, description, .. }) = definition.help() {
            let (name, text) = (name.replace("tt.", "tt.main."), description.replace('\'', "''"));
            statements += &format!("; COMMENT ON MACRO TABLE {name} IS '{text}'");
        }
        connection.execute_batch(&statements.replace("tt.main.", &format!("{catalog}.main.")))?;
    }
    Ok(connection.execute_batch("COMMIT")?)
}

fn attach_catalog(connection: &Connection) -> Result<&'static str> {
    let attach = |name| {
        connection
            .execute_batch(&format!("ATTACH ':memory:' AS {name} (READ_WRITE)"))
            .map(|()| name)
    };
    attach(CATALOGS[0]).or_else(|_| attach(CATALOGS[1])).map_err(|error| {
        Error::new(format!("tensor_trace needs the name tt or tt_macros for its macros: {error}"))
    })
}

pub fn help() -> impl Iterator<Item = Help> {
    all().filter_map(|definition| definition.help())
}

impl Macro {
    fn is_called(&self) -> bool {
        let name = self.statement[CREATE.len()..].split('(').next().unwrap_or_default();
        let call = format!("tt.main.{name}(");
        FILES.iter().flat_map(|file| file.matches(&call)).nth(1).is_some()
    }

    /// DuckDB 2.0 takes it for recursion when a macro meets itself inside a view, as a private one
    /// would in a view of `tt.routing`. So a public macro names its inputs in CTEs of its own, which
    /// are bound outside all that it calls.
    fn with_inputs_bound(&self) -> String {
        let Some((head, body)) = self.statement.split_once(") AS TABLE") else {
            return self.statement.to_owned();
        };
        let (name, parameters) = head[CREATE.len()..].split_once('(').unwrap_or_default();
        let parameters =
            parameters.split(',').filter_map(|parameter| parameter.split_whitespace().next());
        let ctes: Vec<_> = parameters.filter_map(super::internal::input_cte).collect();
        match ctes.is_empty() || name.starts_with('_') {
            true => self.statement.to_owned(),
            false => format!(
                "{head}) AS TABLE WITH {} FROM ({})",
                ctes.join(", "),
                body.trim_end().trim_end_matches(';')
            ),
        }
    }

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
