//! Takes out of a pass all that sizing and caching don't need, since ranks and weights give a text away.

use std::collections::BTreeMap;

use tensor_trace_format::recording::{Choices, Item, Kind, Pass, Sum, Token};

use super::tally::Tally;
use super::weights::Windows;

/// The counts of fewer would be those tokens' own choices. So they wait for a longer prompt, or until
/// this many have gathered.
const FEWEST_SUMMED: u32 = 3;
const FEWEST_GATHERED: u32 = 16;

pub struct Filter {
    unsummed: Tally,
    prompts: Windows,
    answers: Windows,
    /// By their numbers. Their weights count only once they are kept.
    drafts: BTreeMap<u64, Tally>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            unsummed: Tally::default(),
            prompts: Windows::of(Kind::Prompt),
            answers: Windows::of(Kind::Decode),
            drafts: BTreeMap::new(),
        }
    }
}

impl Filter {
    /// The pass as it is stored, after any weights that are due.
    pub fn items_for(&mut self, full: &Pass) -> Result<Vec<Item>, &'static str> {
        let mut items = Vec::new();
        if !full.joins_last {
            self.drafts.clear();
            let windows = [&mut self.prompts, &mut self.answers];
            let due = windows.map(|windows| windows.advance(full.first_token));
            items.extend(due.into_iter().flatten().map(Item::Weights));
        }
        let choices = full.choices()?;
        let mut pass = full.with_tokens(with_prompts_joined(&full.tokens));
        add_sets(&mut pass, &full.tokens, &choices);
        pass.sum = self.add_up(full, choices);
        items.push(Item::Pass(pass.into()));
        Ok(items)
    }

    /// Gives the prompts' sum, if one is due.
    fn add_up(&mut self, pass: &Pass, mut choices: Vec<Choices>) -> Option<Sum> {
        let (waiting, mut own) = (self.unsummed.tokens, Vec::new());
        for (number, token) in (pass.first_token..).zip(&pass.tokens) {
            let routers = choices.iter_mut().filter(|choices| choices.router.routes(token));
            own.clear();
            own.extend(routers.map(Choices::next_token));
            match token.kind {
                Kind::Prompt => self.unsummed.add_token(&own, pass.may_repeat),
                Kind::Decode => self.answers.latest().add_token(&own, pass.may_repeat),
                Kind::Draft => {
                    self.drafts.entry(number).or_default().add_token(&own, pass.may_repeat)
                }
                Kind::Warmup | Kind::Repeat => {}
            }
        }
        let all = self.unsummed.tokens;
        (all - waiting >= FEWEST_SUMMED || all >= FEWEST_GATHERED).then(|| {
            let tally = std::mem::take(&mut self.unsummed);
            // Windows hold whole sums, or the difference of the two would show a few tokens.
            self.prompts.latest().add(&tally);
            tally.sum()
        })
    }

    pub fn keep(&mut self, draft: u64) {
        if let Some(tally) = self.drafts.remove(&draft) {
            self.answers.latest().add(&tally);
        }
    }

    pub fn weights_so_far(&mut self, next_token: u64) -> Vec<Item> {
        let left = [&mut self.prompts, &mut self.answers].map(|windows| windows.flush(next_token));
        left.into_iter().flatten().map(Item::Weights).collect()
    }
}

/// Without ids and texts, and with one entry for each stretch of a prompt.
fn with_prompts_joined(tokens: &[Token]) -> Vec<Token> {
    let are_joined = |a: &Token, b: &Token| {
        (a.kind, b.kind) == (Kind::Prompt, Kind::Prompt)
            && (a.sequence, a.is_output) == (b.sequence, b.is_output)
            && a.position.map(|position| position + 1) == b.position
    };
    let entry = |stretch: &[Token]| {
        let Token { kind, is_output, sequence, position, .. } = stretch[0];
        let summed = (kind == Kind::Prompt).then_some(stretch.len() as u32);
        Token { kind, is_output, sequence, position, summed, vocab_id: None, text: None }
    };
    tokens.chunk_by(are_joined).map(entry).collect()
}

/// Adds the ids of the tokens that aren't a prompt's, each token's in ascending order.
fn add_sets(pass: &mut Pass, tokens: &[Token], choices: &[Choices]) {
    let (mut given, mut sorted) = (Vec::new(), Vec::new());
    for mut choices in choices.iter().copied() {
        let router = choices.router;
        for token in tokens.iter().filter(|token| router.routes(token)) {
            let own = choices.next_token();
            if token.kind != Kind::Prompt {
                given.clear();
                own.for_each_id(|id| given.push(id));
                sort_into(&mut sorted, &given, pass.may_repeat);
                pass.add_ids(router, &sorted);
            }
        }
    }
}

/// A few distinct ids are placed by counting the lower ones, which takes no branch that could be mispredicted.
fn sort_into(sorted: &mut Vec<u16>, ids: &[u16], may_repeat: bool) {
    sorted.clear();
    sorted.extend_from_slice(ids);
    if may_repeat || ids.len() > 32 {
        return sorted.sort_unstable();
    }
    for id in ids {
        sorted[ids.iter().map(|other| u16::from(other < id)).sum::<u16>() as usize] = *id;
    }
}
