//! The rows of `tt._routing`, from files and from tables.

mod of_files;
mod of_tables;

use std::sync::Arc;

pub use self::of_files::ScanRouting;
pub use self::of_tables::ALL;
use crate::functions::column::Fields;
use crate::host::List;
use crate::model::routing::{Counted, Decision, Place, Token};

pub struct Row {
    run: Arc<Counted>,
    at: usize,
    place: Place,
}

impl Row {
    fn all_of(run: Counted) -> impl Iterator<Item = Self> + Send {
        let run = Arc::new(run);
        (0..run.routing.decisions.len()).filter_map(move |at| {
            Some(Self { place: run.place(&run.routing.decisions[at])?, run: Arc::clone(&run), at })
        })
    }

    fn decision(&self) -> &Decision {
        &self.run.routing.decisions[self.at]
    }

    fn token(&self) -> &Token {
        &self.run.routing.tokens[self.decision().token]
    }
}

/// `sql/model/routing.sql` says what they mean.
const FIELDS: Fields<Row> = fields! { Row;
    run: &str = |row| row.run.routing.run.as_str(),
    pass_id: i32 = |row| row.token().pass_id,
    pass_kind: &str = |row| row.token().kind.name(),
    token_id: i32 = |row| row.token().id,
    sequence_id: i32 = |row| row.token().sequence,
    position: i32 = |row| row.token().position,
    vocab_id: i32 = |row| row.token().vocab_id,
    token_text: &str = |row| row.token().text.as_deref(),
    layer_id: i16 = |row| row.decision().facts.layer,
    expert_ids: List<[i32; 0]> = |row| List(row.run.routing.ids(row.decision()).iter().copied()),
    weights: List<[f64; 0]> = |row| row.run.routing.weights(row.decision()).map(|all| List(all.iter().copied())),
    experts_complete: bool = |row| row.decision().facts.is_complete,
    ranked_count: i32 = |row| row.decision().facts.ranked,
    is_choice: bool = |row| row.decision().facts.is_choice,
    step: i32 = |row| row.decision().token as i32,
    turn: i32 = |row| row.decision().facts.turn,
    stacks: List<[i64; 0]> = |row| List(row.run.routing.stacks(row.decision()).iter().copied()),
    token_number: i32 = |row| row.place.number,
    opens_sequence: bool = |row| row.place.opens_sequence,
    pass_tokens: i32 = |row| row.place.pass_tokens,
    token_total: i64 = |row| row.run.token_total,
    pass_total: i64 = |row| row.run.pass_total,
};
