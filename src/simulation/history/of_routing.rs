//! A history from routing, with or without a map.

use std::sync::Arc;

use super::{Facts, History, Stack, Stretch, Totals};
use crate::error::{Error, Result};
use crate::formats::trace::PassKind;
use crate::model::by_id::{ById, layer_id};
use crate::model::reads::{self, Chosen, Weights};
use crate::model::routing::{Decision, Part, Parts, Place, Routing, Run, Token};
use crate::task::pause;

/// For each of a run's layers: the map's, and its stacks with how many experts share a slice.
type Layers = ById<(Option<i16>, Vec<(Stack, i32)>)>;

pub fn without_map(run: Run) -> History {
    history(run, None, None)
}

pub async fn with_map(run: Run, weights: &Weights, scores_prompts: bool) -> Result<History> {
    let misfit = |problem| reads::misfit(&run.name, problem);
    let mut sums = Sums::default();
    for parts in WholePasses(run.parts(false)?) {
        each_pass(&parts?, |pass| sums.add(pass, scores_prompts));
        pause().await;
    }
    let given: Vec<_> = sums
        .chosen
        .iter()
        .filter(|(_, own)| own.iter().next().is_some())
        .map(|(layer, _)| layer as i16)
        .collect();
    let (mut layers, mut chosen) = (Layers::default(), Vec::new());
    for (given, layer) in given.iter().zip(weights.line_up(&given).map_err(misfit)?) {
        let (given, layer) = (i32::from(*given), Some(layer));
        let stack = |(id, is_extra, sharing)| (Stack { is_extra, id }, sharing);
        *layers.entry(given) = (layer, weights.stacks(layer).map(stack).collect());
        let experts = sums.chosen.entry(given).iter().filter(|(_, (last, _))| last.is_some());
        chosen.extend(experts.map(|(expert, &(_, passes))| Chosen {
            layer,
            expert,
            passes,
            is_complete: true,
        }));
    }
    let Sums { passes, tokens, lacks_ids, .. } = sums;
    let workload = reads::Workload { chosen, passes: Some(passes), tokens: Some(tokens) };
    let (dense_bytes, uncached_bytes) =
        weights.expected_besides_slices(workload).map_err(misfit)?;
    let totals = Totals {
        passes,
        tokens: (!lacks_ids).then_some(tokens),
        dense_bytes,
        uncached_bytes,
        is_complete: !lacks_ids,
    };
    Ok(history(run, Some(Arc::new(layers)), Some(totals)))
}

fn history(run: Run, layers: Option<Arc<Layers>>, totals: Option<Totals>) -> History {
    History {
        run: run.name.clone(),
        totals,
        read: Box::new(move || {
            let mut stacks =
                layers.clone().map_or_else(|| Stacks::Numbered(ById::default()), Stacks::OfMap);
            Ok(Box::new(WholePasses(run.parts(false)?).map(move |parts| {
                let mut stretch = Stretch::default();
                each_pass(&parts?, |pass| stacks.add_pass(&mut stretch, pass));
                Ok::<_, Error>(Arc::new(stretch))
            })))
        }),
    }
}

/// Joins the parts that a long prompt spans.
struct WholePasses(Parts);

impl Iterator for WholePasses {
    type Item = Result<Vec<Part>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut parts, mut is_open) = (Vec::new(), false);
        for part in self.0.by_ref() {
            match part {
                Ok(part) => {
                    is_open = part.leaves_a_pass_open().unwrap_or(is_open);
                    parts.push(part);
                }
                Err(error) => return Some(Err(error)),
            }
            if !is_open {
                break;
            }
        }
        (!parts.is_empty()).then_some(Ok(parts))
    }
}

struct Pass<'a, 'b> {
    /// Of any of its tokens.
    place: Place,
    /// In the order of reading, and then of tokens.
    choices: &'b [Choice<'a>],
}

#[derive(Clone, Copy)]
struct Choice<'a> {
    routing: &'a Routing,
    token: &'a Token,
    decision: &'a Decision,
}

fn each_pass(parts: &[Part], mut visit: impl FnMut(Pass)) {
    let (mut choices, mut last) = (Vec::<Choice>::new(), Place::default());
    let mut close = |choices: &mut Vec<Choice>, place| {
        if !choices.is_empty() {
            choices.sort_by_key(|choice| (choice.decision.facts.turn, choice.decision.facts.layer));
            visit(Pass { place, choices });
            choices.clear();
        }
    };
    for part in parts {
        for (token, place, decisions) in part.computed() {
            if choices.last().is_some_and(|last| last.token.pass_id != token.pass_id) {
                close(&mut choices, last);
            }
            last = place;
            choices.extend(decisions.iter().map(|decision| Choice {
                routing: &part.routing,
                token,
                decision,
            }));
        }
    }
    close(&mut choices, last);
}

impl Pass<'_, '_> {
    fn is_prompt(&self) -> bool {
        self.choices.iter().map(|choice| choice.token.kind).reduce(PassKind::mixed_with)
            == Some(PassKind::Prompt)
    }
}

impl<'a> Choice<'a> {
    fn ids(&self) -> &'a [i32] {
        self.routing.ids(self.decision)
    }

    fn stacks(&self) -> &'a [i64] {
        self.routing.stacks(self.decision)
    }
}

/// Of the scored passes.
#[derive(Default)]
struct Sums {
    passes: i64,
    tokens: i64,
    lacks_ids: bool,
    /// By layer and expert: the last pass of any kind that chose it, and how many scored ones did.
    chosen: ById<ById<(Option<i32>, i64)>>,
}

impl Sums {
    fn add(&mut self, pass: Pass, scores_prompts: bool) {
        let is_scored = scores_prompts || !pass.is_prompt();
        if is_scored {
            self.passes += 1;
            self.tokens += i64::from(pass.place.pass_tokens);
        }
        for choice in pass.choices {
            self.lacks_ids |= is_scored && !choice.decision.facts.is_complete;
            let (experts, pass_id) =
                (self.chosen.entry(layer_id(choice.decision.facts.layer)), choice.token.pass_id);
            for id in choice.ids() {
                let (last, passes) = experts.entry(*id);
                *passes += i64::from(last.replace(pass_id) != Some(pass_id) && is_scored);
            }
        }
    }
}

enum Stacks {
    /// Inputs number stacks in ways of their own. So they are numbered anew, in the order that each layer
    /// first reads them.
    Numbered(ById<Vec<i64>>),
    OfMap(Arc<Layers>),
}

impl Stacks {
    fn add_pass(&mut self, stretch: &mut Stretch, pass: Pass) {
        let op_of = |choice: &Choice| (choice.decision.facts.turn, choice.decision.facts.layer);
        let is_prompt = pass.is_prompt();
        for alike in pass.choices.chunk_by(|a, b| op_of(a) == op_of(b) && a.stacks() == b.stacks())
        {
            let (Choice { token, decision, .. }, given_stacks) = (alike[0], alike[0].stacks());
            let facts = Facts {
                pass_id: token.pass_id,
                token_id: token.id,
                layer: decision.facts.layer,
                is_prompt,
                is_batch: pass.place.is_in_batch,
                lacks_ids: alike.iter().any(|choice| !choice.decision.facts.is_complete),
            };
            let experts = stretch.add_experts(|all| {
                alike.iter().for_each(|choice| all.extend_from_slice(choice.ids()))
            });
            match self {
                Self::Numbered(_) if given_stacks.is_empty() => {}
                Self::Numbered(known) => {
                    stretch.enter(facts);
                    let known = known.entry(layer_id(facts.layer));
                    for given in given_stacks {
                        let id =
                            known.iter().position(|other| other == given).unwrap_or_else(|| {
                                known.push(*given);
                                known.len() - 1
                            });
                        stretch.ask(
                            Stack { is_extra: !decision.facts.is_choice, id: id as i64 },
                            experts.clone(),
                        );
                    }
                }
                Self::OfMap(layers) => {
                    let Some((layer, stacks)) = layers.get(layer_id(facts.layer)) else { continue };
                    stretch.enter(Facts { layer: *layer, ..facts });
                    for &(stack, sharing) in stacks {
                        let shared = |all: &mut Vec<i32>| {
                            all.extend(alike.iter().flat_map(Choice::ids).map(|id| id / sharing))
                        };
                        let own = if sharing == 1 {
                            experts.clone()
                        } else {
                            stretch.add_experts(shared)
                        };
                        stretch.ask(stack, own);
                    }
                }
            }
        }
    }
}
