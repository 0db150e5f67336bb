//! What a run's routing sums up to, in one pass over its parts and in little memory.

pub mod counts;
pub mod decisions;
pub mod layers;
pub mod passes;
mod recall;
pub mod reuses;

use super::routing::{Part, Parts, Run};
use crate::ahead::Ahead;
use crate::error::Result;

pub trait View: Sized + Send + 'static {
    type Row: Send + 'static;

    /// `wants` says whether a row's field will be read, which spares the work for the others.
    fn new(run: &Run, wants: &dyn Fn(&str) -> bool) -> Self;

    fn needs_weights(_wants: &dyn Fn(&str) -> bool) -> bool {
        false
    }

    /// See [`super::routing::Selection::only_counts`].
    fn needs_only_counts(_wants: &dyn Fn(&str) -> bool) -> bool {
        false
    }

    /// Adds the rows that are ready.
    fn add(&mut self, part: &Part, rows: &mut Vec<Self::Row>);

    fn finish(self, rows: &mut Vec<Self::Row>);
}

/// Gives the rows that each part makes ready, which are often none, and then the rest.
pub struct Viewing<V> {
    view: Option<V>,
    parts: Parts,
}

impl<V: View> Viewing<V> {
    pub fn of(run: &Run, wants: &dyn Fn(&str) -> bool) -> Result<Self> {
        Ok(Self { parts: run.parts(V::needs_weights(wants))?, view: Some(V::new(run, wants)) })
    }

    /// Leaves the reading to a second thread.
    pub fn reading_ahead(self) -> Self {
        Self { parts: Box::new(Ahead::of(self.parts)), ..self }
    }
}

impl<V: View> Iterator for Viewing<V> {
    type Item = Result<Vec<V::Row>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (view, mut rows) = (self.view.as_mut()?, Vec::new());
        match self.parts.next() {
            Some(Ok(part)) => view.add(&part, &mut rows),
            Some(Err(error)) => return Some(Err(error)),
            None => self.view.take()?.finish(&mut rows),
        }
        Some(Ok(rows))
    }
}
