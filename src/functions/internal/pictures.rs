//! What the picture macros are built on.

use serde::Deserialize;

use super::{each_row, from_sql};
use crate::error::{Error, Result};
use crate::functions::arguments::{as_sql, hint_for_a_map};
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};
use crate::render::figures::{self, Format};
use crate::render::{flame, report};

const WIDTHS: std::ops::RangeInclusive<u64> = 200..=8192;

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
        name => figure(name, data),
    }
}

fn figure(name: &str, data: &Value) -> Result<Vec<u8>> {
    let (format, width) = (&data["format"], &data["width"]);
    let runs: Option<Vec<String>> = from_sql(&data["runs"])?;
    let format = match format.as_str().map(str::to_lowercase).as_deref() {
        Some("svg") => Format::Svg,
        Some("png") => Format::Png,
        _ => {
            return Err(Error::new(format!(
                "format must be 'svg' or 'png', not {}{}",
                as_sql(format),
                hint_for_a_map(format)
            )));
        }
    };
    let problem = || Error::new(format!("width must be from 200 to 8192, not {}", as_sql(width)));
    let width = width.as_u64().filter(|width| WIDTHS.contains(width)).ok_or_else(problem)?;
    figures::draw(name, &runs.unwrap_or_default(), &data["panels"], format, width as u32)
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
