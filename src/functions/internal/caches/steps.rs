//! Puts the rows of requests, which come in any order, into each run's steps.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::host::Input;
use crate::simulation::history::{Slice, Step};

/// With a map, stacks are its tensors. Without, inputs number them in ways of their own, so they
/// are numbered anew in the order that each layer first reads them.
pub fn by_run(lists: &Input, row: usize, has_map: bool) -> BTreeMap<i64, Vec<Step>> {
    let mut runs = BTreeMap::<_, Vec<Step>>::new();
    let Some((rows, positions)) = lists.list(row) else { return runs };
    let [
        run_numbers,
        passes,
        tokens,
        pass_tokens,
        are_prompts,
        turns,
        places,
        layers,
        are_choices,
        stacks,
        ids,
    ] = [
        "run_number",
        "pass_id",
        "token_id",
        "pass_tokens",
        "is_prompt",
        "turn",
        "place",
        "layer_id",
        "is_choice",
        "stacks",
        "expert_ids",
    ]
    .map(|name| rows.field(name));
    let op_of =
        |at| (run_numbers.bigint(at), passes.integer(at), turns.bigint(at), layers.smallint(at));
    let stacks_of = |at| stacks.items(at).filter_map(|(stacks, at)| stacks.bigint(at));
    let mut sorted: Vec<_> = positions.map(|at| (op_of(at), places.integer(at), at)).collect();
    sorted.sort_unstable();
    let mut known = HashMap::<_, Vec<i64>>::default();
    for tokens_of_op in sorted.chunk_by(|a, b| a.0 == b.0 && stacks_of(a.2).eq(stacks_of(b.2))) {
        let ((run, pass_id, _, layer), _, first) = tokens_of_op[0];
        let (steps, pass_id) = (runs.entry(run.unwrap_or(0)).or_default(), pass_id.unwrap_or(0));
        if steps.last().is_none_or(|open| (open.pass_id, open.layer) != (pass_id, layer)) {
            let is_batch = pass_tokens.integer(first) > Some(1);
            steps.push(Step {
                pass_id,
                token_id: tokens.integer(first),
                layer,
                is_batch,
                ..Step::default()
            });
        }
        let Some(step) = steps.last_mut() else { continue };
        step.is_prompt |=
            tokens_of_op.iter().any(|(.., at)| are_prompts.boolean(*at) == Some(true));
        let (is_extra, known) =
            (are_choices.boolean(first) == Some(false), known.entry((run, layer)).or_default());
        for given in stacks_of(first) {
            let mut renumbered = || {
                known.iter().position(|other| *other == given).unwrap_or_else(|| {
                    known.push(given);
                    known.len() - 1
                })
            };
            let stack = if has_map { given } else { renumbered() as i64 };
            let experts = tokens_of_op
                .iter()
                .flat_map(|(.., at)| ids.items(*at))
                .filter_map(|(ids, at)| ids.integer(at));
            step.slices.extend(experts.map(|expert| Slice { layer, is_extra, expert, stack }));
        }
    }
    runs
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
