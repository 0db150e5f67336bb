//! What the picture macros are built on.

use serde::Deserialize;

use super::{each_row, from_sql};
use crate::error::Result;
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};
use crate::render::figures::{self, Style};
use crate::render::{flame, report};

const COLUMNS: Fields<String> = fields! { String; packed: &str = |column| column.as_str(), };

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_draw",
        parameters: &[("picture", SqlType::Varchar), ("data", SqlType::Any)],
        returns: SqlType::Blob,
        run: |arguments, output| each_row(arguments, output, draw),
    },
    ScalarFunction {
        name: "_tt_pack",
        parameters: &[("rows", SqlType::List(&SqlType::List(&SqlType::BigInt)))],
        returns: COLUMNS.sql_type,
        run: pack,
    },
    // Not every client has DuckDB's json extension.
    ScalarFunction {
        name: "_tt_json",
        parameters: &[("value", SqlType::Any)],
        returns: SqlType::Varchar,
        run: |arguments, output| each_row(arguments, output, |[value]| Ok(value.to_string())),
    },
];

fn draw([picture, data]: &[Value; 2]) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct FlameGraph {
        stacks: Option<Vec<flame::Stack>>,
        title: Option<String>,
        unit: Option<String>,
    }

    match picture.as_str().unwrap_or_default() {
        "report" => Ok(report::page(data).into_bytes()),
        "flame graph" => {
            let FlameGraph { stacks, title, unit } = from_sql(data)?;
            let [title, unit] = [title, unit].map(Option::unwrap_or_default);
            flame::draw(&stacks.unwrap_or_default(), &title, &unit)
        }
        // A figure's options and the number of its files, before any work is done.
        "check" => {
            let style = Style::new(from_sql(&data["style"])?)?;
            figures::check_run_count(data["runs"].as_array().map_or(0, Vec::len), &style)
                .map(|()| Vec::new())
        }
        name => {
            let runs: Option<Vec<String>> = from_sql(&data["runs"])?;
            figures::draw(
                name,
                &runs.unwrap_or_default(),
                &data["panels"],
                &Style::new(from_sql(&data["style"])?)?,
            )
        }
    }
}

/// Packs rows of numbers by column, since a column is far more regular.
fn pack(arguments: &[Input], output: &mut Output) -> Result<()> {
    COLUMNS.each_row(arguments[0].rows(), output, |row, columns| {
        let Some((lists, range)) = arguments[0].list(row) else { return Ok(()) };
        let rows = || range.clone().filter_map(|at| lists.list(at));
        let column =
            |at| report::pack(rows().map(|(items, mut cells)| items.bigint(cells.nth(at)?)));
        columns.extend((0..rows().next().map_or(0, |(_, cells)| cells.len())).map(column));
        Ok(())
    })
}
