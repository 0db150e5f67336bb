//! `_tt_simulate(...)`: what the cache macros are built on. `sql/analyses/simulation.sql` says what it takes.

mod settings;
mod steps;

use foldhash::HashSet;

use self::settings::Settings;
use super::from_sql;
use crate::error::{Error, Result};
use crate::functions::arguments::keys;
use crate::functions::column::Fields;
use crate::host::{Input, Output, ScalarFunction, SqlType};
use crate::simulation::experiment::{Experiment, Outcome};
use crate::simulation::history::Slice;
use crate::simulation::pinning::{self, Span};
use crate::simulation::prefetch::Predictor;
use crate::simulation::workload::Placed;

pub const ALL: &[ScalarFunction] = &[ScalarFunction {
    name: "_tt_simulate",
    parameters: &[
        ("settings", SqlType::Any),
        ("sizes", SqlType::List(&SqlType::BigInt)),
        ("runs", SqlType::List(&SqlType::BigInt)),
        ("requests", SqlType::Any),
        ("train", SqlType::Any),
        ("predictions", SqlType::Any),
        ("slices", SqlType::Any),
        ("pins", SqlType::Any),
    ],
    returns: ROWS.sql_type,
    run: simulate,
}];

struct Row {
    run_number: i64,
    policy: String,
    pinned_bytes: u64,
    of: Outcome,
}

impl Row {
    /// NULL without a predictor.
    fn guessed<T>(&self, figure: T) -> Option<T> {
        self.of.recall.map(|_| figure)
    }
}

const ROWS: Fields<Row> = fields! { Row;
    run_number: i64 = |row| row.run_number,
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
};

fn simulate(arguments: &[Input], output: &mut Output) -> Result<()> {
    let [settings, sizes, runs, requests, train, predictions, slices, pins] = arguments else {
        unreachable!("it takes eight")
    };
    ROWS.each_row(settings.rows(), output, |row, rows| {
        let settings: Settings = from_sql(&settings.value(row)?)?;
        let (names, policies) = settings.policies()?;
        let run_numbers: Vec<i64> = keys(runs, row)?.unwrap_or_default();
        let by_run = |lists| steps::by_run(lists, row, settings.has_map);
        let experiment = Experiment {
            policies,
            sizes: keys::<Vec<_>>(sizes, row)?
                .map(|sizes| sizes.into_iter().map(|size| size.max(0) as u64).collect()),
            map: settings.has_map.then(|| map(slices, pins, row)).transpose()?,
            train: by_run(train).into_values().flatten().collect(),
            predictor: match settings.has_predictions {
                true => Some(Predictor::Given(steps::predictions(predictions, row))),
                false => settings.predictor()?,
            },
            ..settings.experiment(run_numbers.len())?
        };
        let mut steps = by_run(requests);
        let runs: Vec<_> =
            run_numbers.iter().map(|number| steps.remove(number).unwrap_or_default()).collect();
        let trained: HashSet<_> = experiment.train.iter().map(|step| step.layer).collect();
        if let Some(step) = runs.iter().flatten().find(|step| settings.has_train && !trained.contains(&step.layer)) {
            let layer = step.layer.unwrap_or_default();
            return Err(Error::new(format!("train has no routing for layer {layer}; pass a run of the same model, with its layers numbered alike")));
        }
        let pinned_bytes = experiment.pinned_bytes();
        rows.extend(experiment.run(&runs).into_iter().map(|of| Row {
            run_number: run_numbers[of.run],
            policy: names[of.policy].clone(),
            pinned_bytes,
            of,
        }));
        Ok(())
    })
}

fn map(slices: &Input, pins: &Input, row: usize) -> Result<Vec<Placed>> {
    let plan: Option<Vec<Span>> = from_sql(&pins.value(row)?)
        .map_err(|_| Error::new("a row of pin lacks its shard, offset_start or offset_end"))?;
    let plan = pinning::merged(plan.unwrap_or_default());
    let placed = |(rows, at): (&Input, usize)| {
        let number = |name| rows.field(name).bigint(at).unwrap_or(0);
        let span = Span {
            shard: number("shard"),
            offset_start: number("offset_start"),
            offset_end: number("offset_end"),
        };
        let slice = Slice {
            layer: rows.field("layer_id").smallint(at),
            is_extra: rows.field("is_choice").boolean(at) == Some(false),
            expert: number("expert_id") as i32,
            stack: number("tensor_id"),
        };
        Placed { slice, span, is_pinned: span.is_within(&plan) }
    };
    let mut all: Vec<_> = slices.items(row).map(placed).collect();
    all.sort_unstable_by_key(|placed| placed.slice);
    Ok(all)
}
