//! Version 1: a CBOR sequence of the magic, the version, the model's shards, and then passes.

use std::collections::HashMap;

use minicbor::Decode;

use super::{Cost, Item, Kind, Router, Token};

pub const VERSION: u8 = 1;

#[derive(Decode)]
pub struct Pass {
    #[n(0)]
    cost: Cost,
    #[n(1)]
    tokens: Vec<Token>,
    #[cbor(n(2), with = "minicbor::bytes")]
    ids: Vec<u8>,
    #[cbor(n(3), with = "minicbor::bytes")]
    weights: Vec<u8>,
    /// Left out where they are those of the pass before.
    #[n(4)]
    routers: Option<Vec<Router>>,
}

/// Turns a file's passes, in their order, into today's items.
#[derive(Default)]
pub struct Upgrade {
    /// The next pass, as far as it follows from those before.
    next: super::Pass,
    /// For each sequence, the position and number of each draft in its last pass.
    drafts: HashMap<Option<i32>, Vec<(Option<i32>, u64)>>,
}

impl Upgrade {
    pub fn of(&mut self, Pass { cost, mut tokens, ids, weights, routers }: Pass) -> Vec<Item> {
        let (next, mut items) = (&mut self.next, Vec::new());
        if let Some(routers) = routers {
            let (number, first_token) = (next.number, next.first_token);
            *next = super::Pass::default();
            (next.number, next.first_token) = (number, first_token);
            routers.into_iter().for_each(|router| next.add_router(router));
        }
        // Version 1 took drafts for generated tokens. They follow a token of their own sequence and pass,
        // and were kept as far as that sequence's next pass doesn't go back over them.
        let mut own = HashMap::<_, Vec<_>>::new();
        for (number, token) in (next.first_token..).zip(&mut tokens) {
            token.summed = None;
            match own.get_mut(&token.sequence) {
                Some(drafts) if token.kind == Kind::Decode => {
                    token.kind = Kind::Draft;
                    drafts.push((token.position, number));
                }
                Some(_) => {}
                None => {
                    let earlier = self.drafts.remove(&token.sequence).into_iter().flatten();
                    let kept = earlier.filter(|(position, _)| *position < token.position);
                    items.extend(kept.map(|(_, number)| Item::Kept(number)));
                    own.insert(token.sequence, Vec::new());
                }
            }
        }
        self.drafts.extend(own.into_iter().filter(|(_, drafts)| !drafts.is_empty()));
        let mut pass = next.with_tokens(tokens);
        (pass.cost, pass.ids, pass.weights, pass.may_repeat) = (cost, ids, weights, true);
        next.number += 1;
        next.first_token += pass.token_count();
        items.push(Item::Pass(pass.into()));
        items
    }
}
