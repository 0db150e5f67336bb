//! A run's routing, which may be a day's. So it comes in parts, as often as it is asked for.

use std::sync::Arc;

use super::counted::{Census, Label};
use super::{Decision, Place, Routing, Selection, Tally, Token};
use crate::error::Result;

pub type Parts = Box<dyn Iterator<Item = Result<Part>> + Send>;

/// Few enough for a part to stay in the processor's cache.
pub(super) const DECISIONS_IN_A_PART: usize = 4096;

pub struct Run {
    pub name: Arc<str>,
    pub census: Arc<Census>,
    /// What reading its files has shown, and whether that includes lost passes.
    pub findings: Vec<Finding>,
    pub has_losses: bool,
    /// Their tokens are in no part.
    pub tallies: Vec<Tally>,
    /// Is told whether the router's weights are wanted.
    pub(super) read: Box<dyn Fn(bool) -> Result<Parts> + Send + Sync>,
}

/// A row of `tt.diagnose`.
#[derive(Clone)]
pub struct Finding {
    pub severity: &'static str,
    pub code: &'static str,
    pub message: String,
}

/// Some of a run's tokens, in order. A pass may go on in the next part.
#[derive(Clone)]
pub struct Part {
    pub routing: Arc<Routing>,
    /// How many of the run's tokens come before these.
    pub first_token: usize,
    pub census: Arc<Census>,
}

impl Run {
    /// One that is held whole.
    pub fn of(name: &str, routing: Routing, selection: &Selection) -> Self {
        let labels = Vec::from_iter(routing.tokens.iter().map(Label::from));
        let census = Arc::new(Census::of(&labels, selection));
        let whole = Part { routing: Arc::new(routing), first_token: 0, census: census.clone() };
        let read = move |_| -> Result<Parts> { Ok(Box::new(std::iter::once(Ok(whole.clone())))) };
        let (findings, read) = (Vec::new(), Box::new(read));
        Self { name: name.into(), census, findings, has_losses: false, tallies: Vec::new(), read }
    }

    pub fn parts(&self, with_weights: bool) -> Result<Parts> {
        (self.read)(with_weights)
    }
}

impl Part {
    /// Each counted token that has decisions, with those.
    pub fn tokens(&self) -> impl Iterator<Item = (&Token, Place, &[Decision])> {
        self.computed().filter(|(_, place, _)| place.is_counted)
    }

    /// The same with the rejected drafts, whose reads and time are a cost of those tokens.
    pub fn computed(&self) -> impl Iterator<Item = (&Token, Place, &[Decision])> {
        self.routing.decisions.chunk_by(|a, b| a.token == b.token).filter_map(|decisions| {
            Some((self.routing.token(&decisions[0]), self.place(&decisions[0])?, decisions))
        })
    }

    /// Whether its last placed token is in a pass that goes on. `None` if it has no such token.
    pub fn leaves_a_pass_open(&self) -> Option<bool> {
        let mut tokens = (self.first_token..self.first_token + self.routing.tokens.len()).rev();
        tokens.find_map(|token| self.census.place(token)).map(|place| !place.closes_pass)
    }

    pub fn place(&self, decision: &Decision) -> Option<Place> {
        self.census.place(self.first_token + decision.token as usize)
    }
}
