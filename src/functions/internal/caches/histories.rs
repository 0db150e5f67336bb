//! Reads the rows of `tt._histories_of_routing` and `tt._histories_of_reads`.

use foldhash::HashMap;

use crate::error::Result;
use crate::files::Files;
use crate::formats::recording;
use crate::functions::arguments::texts;
use crate::functions::internal::routing::{gathered, selection};
use crate::functions::readers::read_routing::ReadRouting;
use crate::functions::readers::reading::Reader;
use crate::host::{Input, Value};
use crate::model::reads::Weights;
use crate::model::routing::{Run, Selection, of_files};
use crate::simulation::history::{Facts, History, Slice, Totals, of_reads, of_routing};

pub enum Source {
    Files(Vec<String>, Selection),
    Routing(Run),
    Reads(String, Vec<of_reads::Pass>),
}

/// `slices` are the map's, by the ids of their ranges.
pub fn sources(lists: &Input, row: usize, slices: &HashMap<i64, Slice>) -> Result<Vec<Source>> {
    let source = |(rows, at): (&Input, usize)| {
        let value = |name| rows.try_field(name).map_or(Ok(Value::Null), |field| field.value(at));
        let selection =
            Selection { without_weights: true, ..selection(&value("kinds")?, &Value::Null)? };
        let reads = rows.try_field("read_passes").and_then(|passes| passes.list(at));
        Ok(match (texts(&value("paths")?), reads) {
            (Some(paths), _) => Source::Files(paths, selection),
            (_, Some((passes, own))) => {
                let run = rows.field("run").text(at).unwrap_or_default();
                Source::Reads(run.to_owned(), own.map(|at| pass(passes, at, slices)).collect())
            }
            _ => Source::Routing(gathered::run(rows, at, &selection)?),
        })
    };
    lists.items(row).map(source).collect()
}

fn pass(passes: &Input, at: usize, slices: &HashMap<i64, Slice>) -> of_reads::Pass {
    let tokens = passes.field("pass_tokens").integer(at);
    let mut reads = Vec::new();
    if let Some((rows, own)) = passes.field("slices").list(at) {
        let [turns, places, ranges] = ["turn", "place", "range_id"].map(|name| rows.field(name));
        reads.extend(own.map(|at| (turns.bigint(at), places.integer(at), ranges.bigint(at))));
    }
    reads.sort_unstable();
    of_reads::Pass {
        facts: Facts {
            pass_id: passes.field("pass_id").integer(at).unwrap_or(0),
            token_id: passes.field("token_id").integer(at),
            is_prompt: passes.field("is_prompt").boolean(at) == Some(true),
            is_batch: tokens > Some(1),
            ..Facts::default()
        },
        totals: Totals {
            passes: 1,
            tokens: tokens.map(i64::from),
            dense_bytes: passes.field("dense_read").bigint(at).unwrap_or(0),
            uncached_bytes: passes.field("uncached_read").bigint(at).unwrap_or(0),
            is_complete: passes.field("is_complete").boolean(at) != Some(false),
        },
        slices: reads.into_iter().filter_map(|(.., range)| slices.get(&range?).copied()).collect(),
    }
}

/// In the order of their names, and without those that have no counted token.
pub async fn open(
    sources: Vec<Source>,
    files: &Files,
    map: Option<&Weights>,
    scores_prompts: bool,
) -> Result<Vec<History>> {
    let (mut runs, mut histories) = (Vec::new(), Vec::new());
    for source in sources {
        match source {
            Source::Files(paths, selection) => {
                for source in recording::sources(files, &paths)? {
                    let run =
                        of_files::run(source, of_files::Options::default(), selection.clone());
                    runs.push(
                        run.await.map_err(|error| ReadRouting::WANTED.explain(files, error))?,
                    );
                }
            }
            Source::Routing(run) => runs.push(run),
            Source::Reads(run, passes) => {
                histories.push(of_reads::history(&run, passes, scores_prompts))
            }
        }
    }
    for run in runs.into_iter().filter(|run| run.census.token_total > 0) {
        histories.push(match map {
            Some(weights) => of_routing::with_map(run, weights, scores_prompts).await?,
            None => of_routing::without_map(run),
        });
    }
    histories.sort_by(|a, b| a.run.cmp(&b.run));
    Ok(histories)
}

pub fn predictions(lists: &Input, row: usize) -> HashMap<(i32, Option<i16>), Vec<i32>> {
    let guess = |(rows, at): (&Input, usize)| {
        let experts = rows.field("expert_ids").items(at).filter_map(|(ids, at)| ids.integer(at));
        Some((
            (rows.field("token_id").integer(at)?, rows.field("layer_id").smallint(at)),
            experts.collect(),
        ))
    };
    lists.items(row).filter_map(guess).collect()
}
