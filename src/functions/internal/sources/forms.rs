//! The forms that a macro's input can have: their columns, and how a table shows which it has.

use crate::error::{Error, Result};
use crate::functions::readers;
use crate::host::SqlType::{self, *};

pub struct Form {
    pub name: &'static str,
    /// What the macros call such an input.
    pub role: &'static str,
    /// The function that gives files this form, and its columns their types.
    pub reader: &'static str,
    more_columns: &'static [(&'static str, SqlType)],
    /// Whether a table with these columns is a run in this form; `None` for what is no run.
    is_shown_by: Option<fn(&Columns) -> bool>,
    /// What it holds, and what a table needs for that.
    pub holds: &'static str,
    pub takes: &'static str,
}

const fn not_a_run(name: &'static str, role: &'static str, reader: &'static str) -> Form {
    Form { name, role, reader, more_columns: &[], is_shown_by: None, holds: "", takes: "" }
}

/// A run has the first form that its columns show, so the richest comes first.
const FORMS: &[Form] = &[
    Form {
        more_columns: &[
            ("sequence_id", Integer),
            ("pass_ids", List(&Integer)),
            ("is_slice", Boolean),
        ],
        is_shown_by: Some(|table| {
            table.has("operation_type") || (table.has("timestamp_ns") && table.has("duration_ns"))
        }),
        holds: "ops",
        takes: "a tensor trace, or a table with the columns of read_tensor_trace (a recording made with --ops has one in its folder's ops/)",
        ..not_a_run("ops", "trace", "read_tensor_trace")
    },
    Form {
        name: "routing",
        role: "trace",
        reader: "read_routing",
        more_columns: &[("expert_id", Integer), ("rank", Integer), ("weight", Double)],
        is_shown_by: Some(|table| table.has("token_id") && !table.has("token_count or count")),
        holds: "routing, but no ops",
        takes: "routing, whose required columns are token_id, layer_id, and expert_ids or expert_id, as a trace or read_routing has it",
    },
    Form {
        name: "counts",
        role: "trace",
        reader: "read_imatrix",
        more_columns: &[
            ("pass_kind", Varchar),
            ("sequence_id", Integer),
            ("expert_ids", List(&Integer)),
            ("count", BigInt),
            ("weight", Double),
            ("experts_complete", Boolean),
        ],
        is_shown_by: Some(|table| table.has("layer_id") && table.has("expert_id or expert_ids")),
        holds: "counts, but no tokens and so no order",
        takes: "counts, whose required columns are layer_id, expert_id, and token_count or count, as an imatrix has them",
    },
    Form {
        more_columns: &[("traced_offset", BigInt)],
        ..not_a_run("map", "map", "read_memory_map")
    },
    Form {
        more_columns: &[
            ("shard", BigInt),
            ("offset_start", BigInt),
            ("offset_end", BigInt),
            ("shard_end", BigInt),
        ],
        ..not_a_run("plan", "pin", "tt.pin_plan")
    },
    Form {
        more_columns: &[("tokens_per_second", Double), ("disk_bytes_per_token", Double)],
        ..not_a_run("prediction", "predicted", "tt.predict_speed")
    },
    not_a_run("statistics", "trace", "read_activation_stats"),
    not_a_run("events", "events", "read_buffer_events"),
    not_a_run("blktrace", "blktrace", "read_blktrace"),
    not_a_run("extents", "extents", "read_file_extents"),
    not_a_run("stacks", "stacks", "read_perf_stacks"),
];

/// The poorest first.
pub fn of_runs() -> impl Iterator<Item = &'static str> {
    FORMS.iter().rev().filter(|form| form.is_run()).map(|form| form.name)
}

/// A table's column names, in lower case.
pub struct Columns(pub Vec<String>);

impl Columns {
    pub fn of(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(names.into_iter().map(|name| name.as_ref().to_lowercase()).collect())
    }

    /// `wanted` may be a choice, as in `expert_ids or expert_id`.
    pub fn has(&self, wanted: &str) -> bool {
        wanted.split(" or ").any(|name| self.0.iter().any(|own| own == name))
    }
}

impl Form {
    pub fn named(name: &str) -> Result<&'static Self> {
        let found = FORMS.iter().find(|form| form.name == name);
        found.ok_or_else(|| Error::new(format!("no form of input is called {name}")))
    }

    pub fn of_run(table: &Columns) -> Option<&'static Self> {
        FORMS.iter().find(|form| form.is_shown_by.is_some_and(|is_shown_by| is_shown_by(table)))
    }

    pub fn is_run(&self) -> bool {
        self.is_shown_by.is_some()
    }

    pub fn reader_columns(&self) -> Vec<(&'static str, SqlType)> {
        let reader = readers::ALL.iter().find(|reader| reader.name == self.reader);
        reader.map_or_else(Vec::new, |reader| (reader.columns)())
    }

    pub fn columns(&self) -> Vec<(&'static str, SqlType)> {
        [&self.reader_columns(), self.more_columns].concat()
    }
}
