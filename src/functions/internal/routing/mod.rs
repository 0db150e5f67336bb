//! Each view of routing is two functions: `_tt_VIEW(run, passes, spread)` takes a table's gathered rows,
//! and `_tt_scan_VIEW(paths, ...)` reads files.

pub mod gathered;
mod scan;
mod views;

use self::scan::ScanView;
use super::from_sql;
use crate::error::Result;
use crate::functions::arguments;
use crate::functions::column::Fields;
use crate::host::{Input, Output, RawConnection, ScalarFunction, SqlType, Value};
use crate::model::routing::Selection;
use crate::model::views::{View, Viewing, counts, decisions, layers, passes, reuses};

trait Listed: View {
    /// Of the scalar function, and of the table function.
    const NAMES: [&'static str; 2];
    const FIELDS: Fields<Self::Row>;
}

pub fn register(connection: &RawConnection) -> Result<()> {
    register_view::<decisions::Decisions>(connection)?;
    register_view::<counts::Counts>(connection)?;
    register_view::<passes::Passes>(connection)?;
    register_view::<reuses::Reuses>(connection)?;
    register_view::<layers::Layers>(connection)
}

fn register_view<V: Listed>(connection: &RawConnection) -> Result<()> {
    connection.register_table::<ScanView<V>>()?;
    connection.register_scalar(
        &const {
            ScalarFunction {
                name: V::NAMES[0],
                parameters: &[
                    ("run", SqlType::Any),
                    ("passes", SqlType::Any),
                    ("spread", SqlType::Any),
                ],
                returns: V::FIELDS.sql_type,
                run: of_table::<V>,
            }
        },
    )
}

pub fn selection(passes: &Value, sample: &Value) -> Result<Selection> {
    Ok(Selection {
        sample: from_sql(sample)?,
        ..Selection::of_kinds(arguments::pass_kinds(passes)?)
    })
}

fn of_table<V: Listed>(arguments: &[Input], output: &mut Output) -> Result<()> {
    let [runs, passes, sample] = arguments else { unreachable!("it takes three") };
    V::FIELDS.each_row(runs.rows(), output, |at, rows| {
        let run = gathered::run(runs, at, &selection(&passes.value(at)?, &sample.value(at)?)?)?;
        Viewing::<V>::of(&run, &|_| true)?
            .try_for_each(|ready| ready.map(|ready| rows.extend(ready)))
    })
}
