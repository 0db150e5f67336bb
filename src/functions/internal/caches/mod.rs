//! What the cache macros are built on. `sql/analyses/simulation.sql` says what these functions take.

mod histories;
mod jobs;
mod settings;

use std::sync::Arc;

use foldhash::HashMap;

pub use self::jobs::Ticket;
use self::settings::Settings;
use super::{each_row, from_sql};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::functions::arguments::keys;
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType};
use crate::model::reads::Weights;
use crate::simulation::experiment::Experiment;
use crate::simulation::history::{Slice, Totals};
use crate::simulation::outcome::Outcome;
use crate::simulation::pinning::{self, Span};
use crate::simulation::prefetch::Predictor;
use crate::simulation::workload::Placed;
use crate::task::Task;

const JOB: &[(&str, SqlType)] = &[("job", SqlType::BigInt)];

pub const ALL: &[ScalarFunction] = &[
    ScalarFunction {
        name: "_tt_are_settings",
        parameters: &[("settings", SqlType::Any)],
        returns: SqlType::Boolean,
        run: |arguments, output| {
            each_row(arguments, output, |[given]| {
                from_sql::<Settings>(given)?.experiment().map(|_| true)
            })
        },
    },
    ScalarFunction {
        name: "_tt_simulate",
        parameters: &[
            ("ticket", SqlType::BigInt),
            ("settings", SqlType::Any),
            ("sizes", SqlType::List(&SqlType::BigInt)),
            ("histories", SqlType::Any),
            ("train", SqlType::Any),
            ("predictions", SqlType::Any),
            ("slices", SqlType::Any),
            ("packed_map", SqlType::Varchar),
            ("pins", SqlType::Any),
        ],
        returns: SqlType::BigInt,
        run: |arguments, output| {
            let begin = |row| {
                jobs::begin(arguments[0].bigint(row).unwrap_or(0), |files| {
                    simulation(&arguments[1..], row, files)
                })
            };
            arguments[0].rows().try_for_each(|row| begin(row).map(|job| output.push(job)))
        },
    },
    ScalarFunction {
        name: "_tt_resume",
        parameters: JOB,
        returns: SqlType::Boolean,
        run: |arguments, output| {
            each_row(arguments, output, |[job]| jobs::resume(job.as_i64().unwrap_or(0)))
        },
    },
    ScalarFunction { name: "_tt_outcomes", parameters: JOB, returns: ROWS.sql_type, run: outcomes },
];

#[derive(Clone)]
pub struct Row {
    run: Arc<str>,
    policy: String,
    pinned_bytes: u64,
    totals: Option<Totals>,
    of: Outcome,
}

impl Row {
    /// NULL without a predictor.
    fn guessed<T>(&self, figure: T) -> Option<T> {
        self.of.recall.map(|_| figure)
    }
}

const ROWS: Fields<Row> = fields! { Row;
    run: &str = |row| &*row.run,
    policy: &str = |row| row.policy.as_str(),
    cache_size: i64 = |row| row.of.size as i64,
    slot_count: i64 = |row| row.of.slots as i64,
    pinned_bytes: i64 = |row| row.pinned_bytes as i64,
    accesses: i64 = |row| row.of.tally.accesses as i64,
    hits: i64 = |row| row.of.tally.hits as i64,
    first_uses: i64 = |row| row.of.tally.first_uses as i64,
    missed_bytes: f64 = |row| row.of.tally.missed_bytes,
    first_use_bytes: f64 = |row| row.of.tally.first_use_bytes,
    recall: f64 = |row| row.of.recall,
    prefetch_hits: i64 = |row| row.guessed(row.of.tally.prefetch_hits as i64),
    wasted_prefetches: i64 = |row| row.guessed(row.of.tally.wasted as i64),
    wasted_bytes: f64 = |row| row.guessed(row.of.tally.wasted_bytes),
    wait_saved: f64 = |row| row.guessed(row.of.tally.wait_saved),
    fold: i32 = |row| row.of.fold.map(|fold| fold as i32),
    mean_hit_rate: f64 = |row| row.of.over_folds.map(|(mean, _)| mean),
    hit_rate_spread: f64 = |row| row.of.over_folds.map(|(_, spread)| spread),
    experts_complete: bool = |row| row.totals.map_or(!row.of.lacks_ids, |totals| totals.is_complete),
    pass_count: i64 = |row| row.totals.map(|totals| totals.passes),
    token_total: i64 = |row| row.totals.and_then(|totals| totals.tokens),
    all_dense_read: i64 = |row| row.totals.map(|totals| totals.dense_bytes),
    all_uncached_read: i64 = |row| row.totals.map(|totals| totals.uncached_bytes),
};

fn outcomes(arguments: &[Input], output: &mut Output) -> Result<()> {
    ROWS.each_row(arguments[0].rows(), output, |row, rows| {
        jobs::rows(arguments[0].bigint(row).unwrap_or(0)).map(|own| rows.extend(own))
    })
}

fn simulation(arguments: &[Input], row: usize, files: Files) -> Result<Task<Vec<Row>>> {
    let [settings, sizes, runs, train, predictions, slices, packed_map, pins] = arguments else {
        unreachable!("it takes nine")
    };
    let settings: Settings = from_sql(&settings.value(row)?)?;
    let (names, mut experiment) = settings.experiment()?;
    let map = map(slices, pins, row)?;
    let by_range: HashMap<_, _> =
        map.iter().map(|(range, placed)| (*range, placed.slice)).collect();
    let (runs, train) =
        (histories::sources(runs, row, &by_range)?, histories::sources(train, row, &by_range)?);
    let weights = settings
        .has_map
        .then(|| Weights::unpack(packed_map.text(row).unwrap_or("null")))
        .transpose()?;
    let sizes: Option<Vec<_>> = keys(sizes, row)?;
    experiment.sizes =
        sizes.map(|sizes| sizes.into_iter().map(|size| size.max(0) as u64).collect());
    experiment.sizes.iter_mut().for_each(|sizes| sizes.sort_unstable());
    experiment.map = settings.has_map.then(|| map.into_iter().map(|(_, placed)| placed).collect());
    if settings.has_predictions {
        experiment.predictor = Some(Predictor::Given(histories::predictions(predictions, row)));
    }
    Ok(Task::new(async move {
        let open =
            |sources| histories::open(sources, &files, weights.as_ref(), !experiment.after_prompt);
        let (runs, train) = (open(runs).await?, open(train).await?);
        settings.check_runs(runs.len())?;
        let experiment = Experiment { train: settings.has_train.then_some(train), ..experiment };
        let (outcomes, pinned_bytes) = (experiment.run(&runs).await?, experiment.pinned_bytes());
        let row = |of: Outcome| Row {
            run: runs[of.run].run.clone(),
            policy: names[of.policy].clone(),
            pinned_bytes,
            totals: runs[of.run].totals,
            of,
        };
        Ok(outcomes.into_iter().map(row).collect())
    }))
}

/// Each slice, with the id of its range.
fn map(slices: &Input, pins: &Input, row: usize) -> Result<Vec<(i64, Placed)>> {
    let plan: Option<Vec<Span>> = from_sql(&pins.value(row)?)
        .map_err(|_| Error::new("a row of pin lacks its shard, offset_start or offset_end"))?;
    let plan = pinning::merged(plan.unwrap_or_default());
    let placed = |(rows, at): (&Input, usize)| {
        let number = |name| rows.field(name).bigint(at).unwrap_or(0);
        let flag = |name| rows.field(name).boolean(at) == Some(true);
        let span = Span {
            shard: number("shard"),
            offset_start: number("offset_start"),
            offset_end: number("offset_end"),
        };
        let slice = Slice {
            layer: rows.field("layer_id").smallint(at),
            is_extra: flag("is_extra"),
            expert: number("expert_id") as i32,
            stack: number("tensor_id"),
        };
        (
            number("range_id"),
            Placed { slice, span, is_pinned: span.is_within(&plan), is_unused: flag("is_unused") },
        )
    };
    Ok(slices.items(row).map(placed).collect())
}
