//! Routing from a recording. It may be a day's, so it is read twice and never held whole: first for
//! its census, and then in parts.

use std::sync::Arc;

use tensor_trace_format::recording::{self, Kind, Pass, Router};

use super::counted::{Census, Label};
use super::{Counted, PassCost, Routing, Token};
use crate::error::{Error, Result};
use crate::files::Stream;
use crate::formats::recording::Passes;
use crate::formats::trace::PassKind;

const DECISIONS_IN_A_PART: usize = 8192;
/// Their census is held in memory.
const MAX_TOKENS: usize = 50_000_000;

pub struct Parts {
    run: String,
    passes: Passes,
    census: Arc<Census>,
    routers: Vec<Router>,
    /// The numbers of the passes that are left. The file may have grown since the census.
    pass_ids: std::ops::Range<i32>,
    tokens_read: usize,
}

impl Parts {
    pub fn open(
        path: &str,
        stream: impl Fn() -> Result<Stream>,
        kinds: Option<&[PassKind]>,
    ) -> Result<Self> {
        let (mut labels, mut pass_id) = (Vec::new(), 0);
        for pass in Passes::open(path, stream()?)?.0 {
            labels.extend(pass?.tokens.iter().map(|token| Label {
                pass_id,
                kind: kind_of(token),
                sequence: token.sequence,
            }));
            pass_id += 1;
            if labels.len().max(pass_id as usize) > MAX_TOKENS {
                return Err(Error::in_file(
                    path,
                    format!(
                        "more tokens than the limit of {MAX_TOKENS}; restart the program now and then"
                    ),
                ));
            }
        }
        Ok(Self {
            run: path.to_owned(),
            passes: Passes::open(path, stream()?)?.0,
            census: Arc::new(Census::of(&labels, kinds)),
            routers: Vec::new(),
            pass_ids: 0..pass_id,
            tokens_read: 0,
        })
    }

    fn next_part(&mut self) -> Result<Counted> {
        let (mut routing, first_token) = (Routing::new(&self.run), self.tokens_read);
        while routing.decisions.len().max(routing.tokens.len()) < DECISIONS_IN_A_PART
            && let Some(pass_id) = self.pass_ids.next()
        {
            let offset = self.passes.offset;
            let pass = self.passes.next().unwrap_or_else(|| Err(Error::file_changed(&self.run)))?;
            self.add(&mut routing, pass_id, pass)
                .map_err(|problem| self.passes.damaged(offset, problem))?;
        }
        Ok(Counted { routing, first_token, census: Arc::clone(&self.census) })
    }

    fn add(
        &mut self,
        routing: &mut Routing,
        pass_id: i32,
        mut pass: Pass,
    ) -> Result<(), &'static str> {
        if let Some(routers) = pass.routers.take() {
            self.routers = routers;
        }
        if self.routers.iter().any(|router| router.top_k == 0 || router.layer < 0) {
            return Err("a router has no layer, or chooses no expert");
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
        let mut chosen: Vec<(i32, Option<f64>)> = Vec::new();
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
                let (router, ranked) = (own.router, own.next_token());
                if !is_counted {
                    continue;
                }
                chosen.clear();
                for (id, weight) in ranked {
                    // A router that goes by a table may name an expert twice.
                    match chosen.iter_mut().find(|known| known.0 == i32::from(id)) {
                        _ if id >= router.experts => {
                            return Err("an id is past its layer's experts");
                        }
                        Some((_, sum)) => *sum = sum.map(|sum| sum + f64::from(weight)),
                        None => chosen.push((id.into(), Some(weight.into()))),
                    }
                }
                routing.push_choice(
                    router.layer,
                    router.stacks.into(),
                    true,
                    true,
                    chosen.iter().copied(),
                );
            }
        }
        Ok(())
    }
}

impl Iterator for Parts {
    type Item = Result<Counted>;

    fn next(&mut self) -> Option<Result<Counted>> {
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
