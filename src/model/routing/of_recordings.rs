//! Routing from a recording. It is never held whole: it is read for its census, and then in parts.

use std::sync::Arc;

use tensor_trace_format::recording::{self, Kind, Pass, Ranked, Router};

use super::counted::{Census, Label};
use super::run::DECISIONS_IN_A_PART;
use super::{Facts, Opener, Part, Parts, PassCost, Repeats, Routing, Run, Selection, Token};
use crate::error::{Error, Result};
use crate::formats::recording::Passes;
use crate::formats::trace::PassKind;
use crate::task::pause;

const PASSES_BETWEEN_PAUSES: i32 = 256;

pub async fn run(path: &str, open: Opener, selection: &Selection) -> Result<Run> {
    let (mut labels, mut pass_id) = (Vec::new(), 0);
    for pass in Passes::open(path, open()?)?.0 {
        let label = |token: &recording::Token| Label {
            pass_id,
            kind: kind_of(token),
            sequence: token.sequence,
        };
        labels.extend(pass?.tokens.iter().map(label));
        pass_id += 1;
        Census::check_size(path, labels.len().max(pass_id as usize))?;
        if pass_id % PASSES_BETWEEN_PAUSES == 0 {
            pause().await;
        }
    }
    let (name, census) = (Arc::<str>::from(path), Arc::new(Census::of(&labels, selection)));
    Ok(Run {
        name: name.clone(),
        census: census.clone(),
        read: Box::new(move |with_weights| -> Result<Parts> {
            Ok(Box::new(Reading {
                passes: Passes::open(&name, open()?)?.0,
                path: name.clone(),
                census: census.clone(),
                with_weights,
                routers: Vec::new(),
                pass_ids: 0..pass_id,
                tokens_read: 0,
                repeats: Repeats::default(),
            }))
        }),
    })
}

struct Reading {
    path: Arc<str>,
    passes: Passes,
    census: Arc<Census>,
    with_weights: bool,
    routers: Vec<Router>,
    /// The numbers of the passes that are left. The file may have grown since the census.
    pass_ids: std::ops::Range<i32>,
    tokens_read: usize,
    repeats: Repeats,
}

impl Reading {
    fn next_part(&mut self) -> Result<Part> {
        let (mut routing, first_token) = (Routing::for_a_part(), self.tokens_read);
        while routing.decisions.len().max(routing.tokens.len()) < DECISIONS_IN_A_PART
            && let Some(pass_id) = self.pass_ids.next()
        {
            let offset = self.passes.offset;
            let pass =
                self.passes.next().unwrap_or_else(|| Err(Error::file_changed(&self.path)))?;
            self.add(&mut routing, pass_id, pass)
                .map_err(|problem| self.passes.damaged(offset, problem))?;
        }
        Ok(Part { routing: Arc::new(routing), first_token, census: self.census.clone() })
    }

    fn add(
        &mut self,
        routing: &mut Routing,
        pass_id: i32,
        mut pass: Pass,
    ) -> Result<(), &'static str> {
        if let Some(routers) = pass.routers.take() {
            if routers.iter().any(|router| router.top_k == 0 || router.layer < 0) {
                return Err("a router has no layer, or chooses no expert");
            }
            self.routers = routers;
        }
        let mut choices = pass
            .choices(&self.routers)
            .ok_or("a pass has more or fewer ids than its tokens take")?;
        let signed = |number: u64| i64::try_from(number).ok().filter(|number| *number < 1 << 62);
        let cost = PassCost {
            start_ns: signed(pass.cost.start_ns),
            duration_ns: signed(pass.cost.duration_ns),
            major_faults: pass.cost.major_faults.and_then(signed),
            disk_bytes: pass.cost.disk_bytes.and_then(signed),
        };
        for token in &pass.tokens {
            let recording::Token { sequence, position, vocab_id, .. } = *token;
            let (id, kind, text) =
                (Some(self.tokens_read as i32), kind_of(token), token.text.clone());
            routing.tokens.push(Token {
                pass_id,
                kind,
                id,
                sequence,
                position,
                vocab_id,
                text,
                cost,
            });
            let is_counted = self.census.place(self.tokens_read).is_some();
            self.tokens_read += 1;
            for own in choices.iter_mut().filter(|own| own.router.routes(token)) {
                let ranked = own.next_token();
                if is_counted {
                    self.add_decision(routing, own.router, ranked)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn add_decision(
        &mut self,
        routing: &mut Routing,
        router: Router,
        ranked: Ranked,
    ) -> Result<(), &'static str> {
        let first = routing.ids.len();
        ranked.add_ids_to(&mut routing.ids);
        if self.with_weights {
            routing.weights.extend(ranked.weights().map(f64::from));
        }
        if !self.repeats.are_distinct_and_below(&routing.ids[first..], router.experts.into()) {
            if routing.ids[first..].iter().any(|id| *id >= router.experts.into()) {
                return Err("an id is past its layer's experts");
            }
            merge_repeats(routing, first);
        }
        routing.close_choice(Facts::of_choice(router.layer), first, router.stacks);
        Ok(())
    }
}

/// A router that goes by a table may name an expert twice, and then its weights add up.
#[cold]
fn merge_repeats(Routing { ids, weights, .. }: &mut Routing, first: usize) {
    let mut given_weights = weights.split_off(first.min(weights.len())).into_iter();
    for id in ids.split_off(first) {
        match (ids[first..].iter().position(|known| *known == id), given_weights.next()) {
            (Some(at), Some(weight)) => weights[first + at] += weight,
            (Some(_), None) => {}
            (None, weight) => {
                ids.push(id);
                weights.extend(weight);
            }
        }
    }
}

impl Iterator for Reading {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        (!self.pass_ids.is_empty()).then(|| self.next_part())
    }
}

fn kind_of(token: &recording::Token) -> PassKind {
    match token.kind {
        Kind::Warmup => PassKind::Warmup,
        Kind::Prompt => PassKind::Prompt,
        Kind::Decode => PassKind::Decode,
    }
}
