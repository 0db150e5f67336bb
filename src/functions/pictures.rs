//! What the picture macros are built on.

use super::arguments::as_sql;
use super::scalar::{each_row, from_sql};
use crate::error::{Error, Result};
use crate::host::{Input, Output, ScalarFunction, SqlType, Value};
use crate::render::figures::{self, Format};
use crate::render::{flame, report};

const WIDTHS: std::ops::RangeInclusive<u64> = 200..=8192;

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_figure",
        parameters: &[
            ("name", SqlType::Varchar),
            ("panels", SqlType::Any),
            ("format", SqlType::Varchar),
            ("width", SqlType::BigInt),
        ],
        returns: SqlType::Blob,
        run: |arguments, output| each_row(arguments, output, figure),
    },
    ScalarFunction {
        name: "_tt_flamegraph",
        parameters: &[
            ("stacks", SqlType::Any),
            ("title", SqlType::Varchar),
            ("unit", SqlType::Varchar),
        ],
        returns: SqlType::Blob,
        run: |arguments, output| {
            each_row(arguments, output, |[stacks, title, unit]| {
                let stacks: Option<Vec<_>> = from_sql(stacks)?;
                flame::draw(
                    &stacks.unwrap_or_default(),
                    title.as_str().unwrap_or(""),
                    unit.as_str().unwrap_or(""),
                )
            })
        },
    },
    ScalarFunction {
        name: "_tt_report",
        parameters: &[("data", SqlType::Any)],
        returns: SqlType::Blob,
        run: |arguments, output| {
            each_row(arguments, output, |[data]| Ok(report::page(data).into_bytes()))
        },
    },
    ScalarFunction {
        name: "_tt_pack",
        parameters: &[("rows", SqlType::List(&SqlType::List(&SqlType::BigInt)))],
        returns: SqlType::Varchar,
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

fn figure([name, panels, format, width]: &[Value; 4]) -> Result<Vec<u8>> {
    let format = match format.as_str().map(str::to_lowercase).as_deref() {
        Some("svg") => Format::Svg,
        Some("png") => Format::Png,
        _ => {
            return Err(Error::new(format!(
                "format must be 'svg' or 'png', not {}",
                as_sql(format)
            )));
        }
    };
    let problem = || Error::new(format!("width must be from 200 to 8192, not {}", as_sql(width)));
    let width = width.as_u64().filter(|width| WIDTHS.contains(width)).ok_or_else(problem)?;
    figures::draw(name.as_str().unwrap_or_default(), panels, format, width as u32)
}

/// Packs rows of numbers by column, since a column is far more regular. NULL becomes -1.
fn pack(arguments: &[Input], output: &mut Output) -> Result<()> {
    for row in arguments[0].rows() {
        let rows = || {
            arguments[0]
                .list(row)
                .into_iter()
                .flat_map(|(lists, range)| range.filter_map(|at| lists.list(at)))
        };
        let column = |at| {
            report::pack(rows().map(|(items, mut range)| {
                range.nth(at).and_then(|at| items.bigint(at)).unwrap_or(-1)
            }))
        };
        output.push(
            (0..rows().next().map_or(0, |(_, range)| range.len()))
                .map(column)
                .collect::<Vec<_>>()
                .join(" "),
        );
    }
    Ok(())
}
