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
}

pub struct Reuse {
    pub run: Arc<str>,
    pub distance: i64,
    pub count: i64,
    /// Of the whole run.
    pub is_complete: bool,
}

impl View for Reuses {
    type Row = Reuse;

    fn new(run: &Run, _: &dyn Fn(&str) -> bool) -> Self {
        let by_distance = vec![0; run.census.token_total as usize + 1];
        Self { run: run.name.clone(), recall: Recall::default(), by_distance, is_complete: true }
    }

    fn add(&mut self, part: &Part, _: &mut Vec<Reuse>) {
        for (_, place, decisions) in part.tokens() {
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
        let Self { run, by_distance, is_complete, .. } = self;
        let seen = (0..).zip(by_distance).skip(1).filter(|(_, count)| *count > 0);
        rows.extend(seen.map(|(distance, count)| Reuse {
            run: run.clone(),
            distance,
            count,
            is_complete,
        }));
    }
}
