//! What advice starts from, for the runs of an input that llama.cpp was set up alike for.

use serde_json::json;
use tensor_trace_format::recording::{Home, Setup};

use super::Given;
use crate::error::Result;
use crate::files::Files;
use crate::formats::recording::{self, Description, Source};
use crate::functions::arguments::as_sql;
use crate::functions::column::Fields;
use crate::host::{Input, List, Output, Value};

#[derive(Clone, Default)]
pub struct Group {
    paths: Vec<String>,
    first_run: usize,
    own_map: Option<String>,
    free_ram: Option<i64>,
    /// As [`Description::model`] has it.
    known_model: Option<(String, u64)>,
    has_other_models: bool,
    facts: Facts,
}

#[derive(Clone, Default, PartialEq)]
struct Facts {
    model: Option<(String, u64)>,
    /// Without what makes no difference to advice.
    setup: Setup,
    repacked_bytes: Option<i64>,
    copied_bytes: Option<i64>,
    device_weights: String,
    sums_prompts: bool,
}

pub const FIELDS: Fields<Group> = fields! { Group;
    /// A recording that can serve as the map.
    own_map: &str = |group| group.own_map.as_deref(),
    has_other_models: bool = |group| group.has_other_models,
    free_ram: i64 = |group| group.free_ram,
    context_tokens: i64 = |group| group.facts.setup.context.map(i64::from),
    slots: i64 = |group| group.facts.setup.sequences.map(i64::from),
    batch: i64 = |group| group.facts.setup.micro_batch.map(i64::from),
    cache_type: String = |group| kv_type(&group.facts.setup),
    disk_read_ahead: String = |group| group.facts.setup.read_ahead_bytes.map(|bytes| format!("{}KiB", bytes >> 10)),
    sums_prompts: bool = |group| group.facts.sums_prompts,
    repacked_bytes: i64 = |group| group.facts.repacked_bytes,
    copied_bytes: i64 = |group| group.facts.copied_bytes,
    /// A line for each.
    device_weights: &str = |group| group.facts.device_weights.as_str(),
    device_caches: List<[i32; 0]> = |group| {
        let buffers = group.facts.setup.buffers_in(Home::Device);
        List(buffers.flat_map(|buffer| &buffer.cached_layers).map(|layer| i32::from(*layer)))
    },
};

/// `_tt_setup(trace)`: a list of one, for the latest run of the first run's model.
pub fn setup(files: &Files, arguments: &[Input], output: &mut Output) -> Result<()> {
    FIELDS.each_row(arguments[0].rows(), output, |row, all| {
        let groups = groups(files, &arguments[0].value(row)?).unwrap_or_default();
        let of_models = || groups.iter().filter(|group| group.own_map.is_some());
        let first = of_models().min_by_key(|group| group.first_run).map(|group| &group.facts.model);
        let latest = of_models().rfind(|own| Some(&own.facts.model) == first).cloned();
        let models =
            foldhash::HashSet::from_iter(groups.iter().filter_map(|own| own.known_model.as_ref()));
        all.push(Group { has_other_models: models.len() > 1, ..latest.unwrap_or_default() });
        Ok(())
    })
}

/// `_tt_for_each_setup(trace, query)`: the union of `query` for each group, with that in place of its first `{}`.
pub fn for_each(files: &Files, trace: &Value, query: &str) -> String {
    let groups = groups(files, trace).ok().filter(|groups| groups.len() > 1);
    let traces =
        groups.map_or(vec![trace.clone()], |all| all.iter().map(|own| json!(own.paths)).collect());
    Vec::from_iter(traces.iter().map(|trace| query.replacen("{}", &as_sql(trace), 1)))
        .join(" UNION ALL ")
}

/// In the order of their last runs. Where this fails, the reader will too, with a better message.
fn groups(files: &Files, trace: &Value) -> Result<Vec<Group>> {
    let given = Given::of(trace, "trace")?;
    if given.origin(files)?.known_form() != Some("routing") {
        return Ok(Vec::new());
    }
    let mut groups = Vec::<Group>::new();
    for (place, source) in recording::sources(files, &given.names())?.iter().enumerate() {
        let mut group = Group::of(source, place)?;
        if let Some(at) = groups.iter().position(|known| known.facts == group.facts) {
            let earlier = groups.remove(at);
            (group.paths, group.first_run) =
                ([earlier.paths, group.paths].concat(), earlier.first_run);
        }
        groups.push(group);
    }
    Ok(groups)
}

impl Group {
    fn of(source: &Source, first_run: usize) -> Result<Self> {
        let (about, own) = (Description::of(source)?, source.members.concat());
        let paths = if own.is_empty() { vec![source.name.clone()] } else { own };
        let setup = about.setup.clone().unwrap_or_default();
        let model = about.layout.as_ref().map(|(_, shards)| &shards[0]);
        Ok(Self {
            paths: paths.into_iter().map(|path| path + &source.choice.ending).collect(),
            first_run,
            known_model: about.model(),
            has_other_models: false,
            own_map: about.layout.as_ref().map(|(path, _)| path.clone()),
            free_ram: setup.available_ram_bytes.and_then(|bytes| bytes.try_into().ok()),
            facts: Facts {
                model: model.map(|first| (first.file_name.clone(), first.file_bytes)),
                sums_prompts: about.keeps_text == Some(false),
                repacked_bytes: about.bytes_in(Home::Repacked),
                copied_bytes: about.bytes_in(Home::Copied),
                device_weights: Vec::from_iter(about.weights_in(Home::Device).cloned()).join("\n"),
                setup: Setup { available_ram_bytes: None, ram_bytes: None, build: None, ..setup },
            },
        })
    }
}

fn kv_type(setup: &Setup) -> Option<String> {
    let keys = setup.key_type.as_ref()?;
    let other = setup.value_type.as_ref().filter(|values| *values != keys);
    Some(other.map_or_else(|| keys.clone(), |values| format!("{keys}/{values}")))
}
