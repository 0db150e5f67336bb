//! Counts the ids of passes of one token as they lie in the file, where nothing but counts is wanted.

use tensor_trace_format::recording::{Pass, Router};

use super::reading::UNKNOWN_EXPERT;
use crate::model::routing::Tally;

/// A model with more experts than this in all is read the slow way.
const MAX_SLOTS: usize = 1 << 20;

/// Of passes that are laid out alike.
#[derive(Default)]
pub struct Tallies {
    first: Option<Pass>,
    routers: Vec<Router>,
    /// For each router a slot for each expert, and one for any id past them.
    slots: Vec<u32>,
    tokens: u32,
}

fn slots_of(router: &Router) -> usize {
    usize::from(router.experts) + 1
}

impl Tallies {
    /// False for a pass that it doesn't take.
    #[inline]
    pub fn add(&mut self, pass: &Pass) -> Result<bool, &'static str> {
        let is_plain =
            matches!(&pass.tokens[..], [only] if only.is_output && only.summed.is_none());
        if !is_plain || pass.may_repeat || pass.sum.is_some() {
            return Ok(false);
        }
        if self.first.is_none() {
            self.routers = pass.choices()?.iter().map(|choices| choices.router).collect();
            let slots = self.routers.iter().map(slots_of).sum();
            if slots > MAX_SLOTS {
                return Ok(false);
            }
            (self.first, self.slots) = (Some(pass.clone()), vec![0; slots]);
        }
        if !self.first.as_ref().is_some_and(|first| first.is_laid_out_like(pass)) {
            return Ok(false);
        }
        let mut slots = &mut self.slots[..];
        for choices in pass.lone_choices(&self.routers) {
            let own = slots.split_off_mut(..slots_of(&choices.router)).unwrap_or_default();
            let past = own.len() - 1;
            choices.for_each_id(|id| own[usize::from(id).min(past)] += 1);
        }
        self.tokens += 1;
        Ok(true)
    }

    pub fn finish(self) -> Result<Vec<Tally>, &'static str> {
        let mut slots = &self.slots[..];
        let tally = |router: &Router| match slots.split_off(..slots_of(router)) {
            Some([by_expert @ .., 0]) => Ok(Tally {
                layer: router.layer,
                stacks: router.stacks,
                tokens: self.tokens,
                by_expert: by_expert.to_vec(),
            }),
            _ => Err(UNKNOWN_EXPERT),
        };
        self.routers.iter().filter(|_| self.tokens > 0).map(tally).collect()
    }
}
