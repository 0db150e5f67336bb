//! When a sequence last chose each expert. A server runs several sequences at once.

use foldhash::HashMap;

use crate::model::by_id::ById;
use crate::model::routing::Place;

/// By layer, and then by expert.
pub type Memory = ById<ById<Last>>;

#[derive(Clone, Copy, Default)]
pub struct Last {
    number: i32,
    /// The tokens in a row that chose it, up to that one.
    pub streak: u32,
}

impl Last {
    /// Notes a choice, and gives the tokens since the one before in its sequence, or 0 for none.
    #[inline]
    pub fn renew(&mut self, Place { number, opening, .. }: Place) -> u32 {
        let distance = number.wrapping_sub(self.number) as u32;
        let distance = if distance <= (number - opening) as u32 { distance } else { 0 };
        *self = Self { number, streak: 1 + self.streak * u32::from(distance == 1) };
        distance
    }
}

#[derive(Default)]
pub struct Recall {
    open: HashMap<i32, Memory>,
    /// These need no clearing, since another sequence's numbers aren't taken for one's own.
    spare: Vec<Memory>,
}

impl Recall {
    pub fn with(&mut self, place: Place, work: impl FnOnce(&mut Memory)) {
        work(
            self.open.entry(place.opening).or_insert_with(|| self.spare.pop().unwrap_or_default()),
        );
        if place.closes_sequence {
            self.spare.extend(self.open.remove(&place.opening));
        }
    }
}
