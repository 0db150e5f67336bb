//! Turns a run's passes into the bytes of a recording. Which files those go to is the caller's affair.

mod privacy;
mod tally;
mod weights;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::{Error, Result};
use tensor_trace_format::recording::{Item, MAGIC, Pass, Setup, Start, VERSION, block};

use self::privacy::Filter;
use crate::model::Model;

pub struct Recording {
    run: u64,
    model: Arc<Model>,
    setup: Setup,
    passes: u64,
    tokens: u64,
    /// `None` if everything is kept.
    filter: Option<Filter>,
}

impl Recording {
    pub fn new(model: Arc<Model>, setup: Setup, keeps_text: bool) -> Self {
        // A forked process has its parent's random keys.
        let run = RandomState::new().hash_one(std::process::id());
        Self {
            run,
            model,
            setup,
            passes: 0,
            tokens: 0,
            filter: (!keeps_text).then(Filter::default),
        }
    }

    /// The number of the next token.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// What makes a file complete in itself, for the passes from the next on.
    pub fn opening(&self, span: Option<[i64; 2]>) -> Vec<u8> {
        let start = Start { first_pass: self.passes, keeps_text: self.filter.is_none(), span };
        let model = Item::Model(self.model.shards().to_vec());
        let items =
            self.blocks([Item::Start(start), model, Item::Setup(self.setup.clone().into())]);
        [MAGIC, &[VERSION], &items].concat()
    }

    pub fn set_up(&mut self, setup: Setup) -> Vec<u8> {
        self.setup = setup;
        self.blocks([Item::Setup(self.setup.clone().into())])
    }

    /// Takes a pass with all its detail.
    pub fn pass(&mut self, mut pass: Pass) -> Result<Vec<u8>> {
        (pass.number, pass.first_token) = (self.passes, self.tokens);
        self.passes += 1;
        self.tokens += pass.token_count();
        let items = match &mut self.filter {
            Some(filter) => filter.items_for(&pass).map_err(Error::msg)?,
            None => vec![Item::Pass(pass.into())],
        };
        Ok(self.blocks(items))
    }

    /// Takes the numbers of drafts that the program has accepted.
    pub fn kept(&mut self, drafts: &[u64]) -> Vec<u8> {
        if let Some(filter) = &mut self.filter {
            drafts.iter().for_each(|draft| filter.keep(*draft));
        }
        self.blocks(drafts.iter().copied().map(Item::Kept))
    }

    /// What was held back for want of more tokens, as far as it may be written.
    pub fn closing(&mut self) -> Vec<u8> {
        let weights = self.filter.as_mut().map(|filter| filter.weights_so_far(self.tokens));
        self.blocks(weights.unwrap_or_default())
    }

    fn blocks(&self, items: impl IntoIterator<Item = Item>) -> Vec<u8> {
        let mut bytes = Vec::new();
        items.into_iter().for_each(|item| block::append(&mut bytes, self.run, &item));
        bytes
    }
}
