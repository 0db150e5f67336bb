//! How many choices come at each distance from the same expert's last.

use std::sync::Arc;

use super::View;
use super::recall::Recall;
use crate::model::by_id::layer_id;
use crate::model::routing::{Part, Run};

pub struct Reuses {
    run: Arc<str>,
    recall: Recall,
    by_distance: Vec<i64>,
    is_complete: bool,
    has_sums: bool,
}

pub struct Reuse {
    pub run: Arc<str>,
    /// `None` in the only row of a run whose tokens are summed.
    pub distance: Option<i64>,
    pub count: i64,
    /// Of the whole run.
    pub is_complete: bool,
}

impl View for Reuses {
    type Row = Reuse;

    fn new(run: &Run, _: &dyn Fn(&str) -> bool) -> Self {
        let (run, recall, by_distance) = (run.name.clone(), Recall::default(), Vec::new());
        Self { run, recall, by_distance, is_complete: true, has_sums: false }
    }

    fn add(&mut self, part: &Part, _: &mut Vec<Reuse>) {
        for (_, place, decisions) in part.tokens() {
            self.has_sums |= decisions[0].facts.summed.is_some();
            if self.has_sums {
                return;
            }
            let farthest = (place.number - place.opening) as usize;
            self.by_distance.resize(self.by_distance.len().max(farthest + 1), 0);
            self.recall.with(place, |memory| {
                for decision in decisions.iter().filter(|decision| decision.facts.is_choice) {
                    self.is_complete &= decision.facts.is_complete;
                    let lasts = memory.entry(layer_id(decision.facts.layer));
                    for id in part.routing.ids(decision) {
                        self.by_distance[lasts.entry(*id).renew(place) as usize] += 1;
                    }
                }
            });
        }
    }

    fn finish(self, rows: &mut Vec<Reuse>) {
        let Self { run, by_distance, is_complete, has_sums, .. } = self;
        if has_sums {
            return rows.push(Reuse { run, distance: None, count: 0, is_complete });
        }
        let seen = (0..).zip(by_distance).skip(1).filter(|(_, count)| *count > 0);
        rows.extend(seen.map(|(distance, count)| Reuse {
            run: run.clone(),
            distance: Some(distance),
            count,
            is_complete,
        }));
    }
}
