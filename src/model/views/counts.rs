//! How often each expert was chosen. `sql/model/counts.sql` says what the figures mean.

use std::sync::Arc;

use super::View;
use super::recall::{Last, Recall};
use crate::model::by_id::{ById, layer_id};
use crate::model::routing::{Decision, Part, Place, Routing, Run};

pub struct Counts {
    totals: Arc<Totals>,
    layers: ById<Layer>,
    with_weights: bool,
    recall: Option<Recall>,
    /// For an id in any layer.
    ids: Option<ById<Distinct>>,
}

pub struct Totals {
    pub run: Arc<str>,
    pub tokens: i64,
    pub passes: i64,
}

pub struct Count {
    pub totals: Arc<Totals>,
    pub layer: Option<i16>,
    pub expert: i32,
    pub tokens: i64,
    pub passes: i64,
    pub accesses: i64,
    pub is_complete: bool,
    pub weight_sum: Option<f64>,
    pub layer_tokens: i64,
    pub id_tokens: i64,
    pub recurrence: Recurrence,
}

#[derive(Clone, Copy, Default)]
pub struct Recurrence {
    pub repeated: u32,
    pub repeatable: u32,
    pub longest_streak: u32,
}

#[derive(Default)]
struct Layer {
    layer: Option<i16>,
    tokens: i64,
    groups: Vec<Group>,
    /// In passes of several tokens: the choices, and the passes that made them.
    in_batches: ById<(u32, Distinct)>,
    weights: ById<Option<f64>>,
    recurrences: ById<Recurrence>,
}

/// Decisions that are alike but for their ids, as nearly all of a layer's are. So a choice costs one addition.
struct Group {
    stacks: usize,
    is_complete: bool,
    tokens: ById<u32>,
}

/// Counts numbers of which the equal ones come together.
#[derive(Clone, Copy, Default)]
struct Distinct {
    last: Option<i32>,
    count: u32,
}

impl Distinct {
    fn add(&mut self, number: i32) {
        self.count += u32::from(self.last.replace(number) != Some(number));
    }
}

impl View for Counts {
    type Row = Count;

    fn new(Run { name, census, .. }: &Run, wants: &dyn Fn(&str) -> bool) -> Self {
        let (run, tokens, passes) = (name.clone(), census.token_total, census.pass_total);
        let wants_order = ["repeated", "repeatable", "longest_streak"].into_iter().any(wants);
        Self {
            totals: Arc::new(Totals { run, tokens, passes }),
            layers: ById::default(),
            with_weights: wants("weight_sum"),
            recall: wants_order.then(Recall::default),
            ids: wants("id_tokens").then(ById::default),
        }
    }

    fn needs_weights(&self) -> bool {
        self.with_weights
    }

    fn add(&mut self, part: &Part, _: &mut Vec<Count>) {
        let routing = &*part.routing;
        for (token, place, decisions) in part.tokens() {
            let choices = || decisions.iter().filter(|decision| decision.facts.is_choice);
            let batch = (place.pass_tokens > 1).then_some(token.pass_id);
            for choice in choices() {
                self.layers.entry(layer_id(choice.facts.layer)).add(routing, choice, batch);
            }
            if let Some(ids) = &mut self.ids {
                let chosen = choices().flat_map(|choice| routing.ids(choice));
                chosen.for_each(|id| ids.entry(*id).add(place.number));
            }
            if let Some(recall) = &mut self.recall {
                recall.with(place, |memory| {
                    for choice in choices() {
                        let (layer, ids) = (layer_id(choice.facts.layer), routing.ids(choice));
                        self.layers.entry(layer).add_order(ids, place, memory.entry(layer));
                    }
                });
            }
        }
    }

    fn finish(self, rows: &mut Vec<Count>) {
        for (_, layer) in self.layers.iter() {
            // Tokens, their stacks, and whether any was logged in part.
            let mut sums = ById::<(i64, i64, bool)>::default();
            for group in &layer.groups {
                for (expert, &tokens) in group.tokens.iter().filter(|(_, tokens)| **tokens > 0) {
                    let (sum, tokens) = (sums.entry(expert), i64::from(tokens));
                    let stacks = tokens * group.stacks as i64;
                    *sum = (sum.0 + tokens, sum.1 + stacks, sum.2 || !group.is_complete);
                }
            }
            for (expert, &(tokens, stacks, lacks)) in sums.iter().filter(|(_, sum)| sum.0 > 0) {
                let (batched, batches) = layer.in_batches.get(expert).copied().unwrap_or_default();
                let passes = tokens - i64::from(batched - batches.count);
                let of_id = self.ids.as_ref().and_then(|ids| ids.get(expert));
                rows.push(Count {
                    totals: self.totals.clone(),
                    layer: layer.layer,
                    expert,
                    tokens,
                    passes,
                    accesses: (stacks as f64 / tokens as f64 * passes as f64).round() as i64,
                    is_complete: !lacks,
                    weight_sum: layer.weights.get(expert).copied().flatten(),
                    layer_tokens: layer.tokens,
                    id_tokens: of_id.map_or(0, |tokens| tokens.count.into()),
                    recurrence: layer.recurrences.get(expert).copied().unwrap_or_default(),
                });
            }
        }
    }
}

impl Layer {
    #[inline]
    fn add(&mut self, routing: &Routing, choice: &Decision, batch: Option<i32>) {
        let (ids, stacks, facts) =
            (routing.ids(choice), routing.stacks(choice).len(), choice.facts);
        (self.layer, self.tokens) = (facts.layer, self.tokens + 1);
        let is_own =
            |group: &Group| (group.stacks, group.is_complete) == (stacks, facts.is_complete);
        let at = self.groups.iter().position(is_own).unwrap_or_else(|| {
            self.groups.push(Group {
                stacks,
                is_complete: facts.is_complete,
                tokens: ById::default(),
            });
            self.groups.len() - 1
        });
        let tokens = &mut self.groups[at].tokens;
        ids.iter().for_each(|id| *tokens.entry(*id) += 1);
        if let Some(pass_id) = batch {
            for id in ids {
                let (choices, passes) = self.in_batches.entry(*id);
                *choices += 1;
                passes.add(pass_id);
            }
        }
        for (id, weight) in ids.iter().zip(routing.weights(choice).unwrap_or_default()) {
            *self.weights.entry(*id).get_or_insert(0.0) += weight;
        }
    }

    fn add_order(&mut self, ids: &[i32], place: Place, lasts: &mut ById<Last>) {
        for id in ids {
            let (last, recurrence) = (lasts.entry(*id), self.recurrences.entry(*id));
            recurrence.repeated += u32::from(last.renew(place) == 1);
            recurrence.repeatable += u32::from(place.number != place.opening);
            recurrence.longest_streak = recurrence.longest_streak.max(last.streak);
        }
    }
}
