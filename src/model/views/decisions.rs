//! The routing itself: a row for each counted token in each layer.

use std::sync::Arc;

use super::View;
use crate::model::routing::{Decision, Part, Place, Routing, Run, Token};

pub struct Decisions {
    run: Arc<str>,
    with_weights: bool,
}

pub struct Row {
    of: Arc<(Arc<str>, Part)>,
    at: usize,
    pub place: Place,
}

impl Row {
    pub fn run(&self) -> &str {
        &self.of.0
    }

    pub fn routing(&self) -> &Routing {
        &self.of.1.routing
    }

    pub fn decision(&self) -> &Decision {
        &self.routing().decisions[self.at]
    }

    pub fn token(&self) -> &Token {
        self.routing().token(self.decision())
    }

    /// How many of the run's tokens come before its own.
    pub fn step(&self) -> usize {
        self.of.1.first_token + self.decision().token as usize
    }
}

impl View for Decisions {
    type Row = Row;

    fn new(run: &Run, wants: &dyn Fn(&str) -> bool) -> Self {
        Self { run: run.name.clone(), with_weights: wants("weights") }
    }

    fn needs_weights(&self) -> bool {
        self.with_weights
    }

    fn add(&mut self, part: &Part, rows: &mut Vec<Row>) {
        let of = Arc::new((self.run.clone(), part.clone()));
        rows.extend(part.routing.decisions.iter().enumerate().filter_map(|(at, decision)| {
            Some(Row { place: part.place(decision)?, of: of.clone(), at })
        }));
    }

    fn finish(self, _: &mut Vec<Row>) {}
}
