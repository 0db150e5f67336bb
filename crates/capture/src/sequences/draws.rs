//! What the program's draws tell: which drafts it has accepted, and which tokens it can't have generated.
//!
//! It draws from a draft's output only once it has accepted that draft. Where its draws can't be seen,
//! the sequence's next pass shows the same, but an answer's last check has none after it.

use tensor_trace_format::recording::Kind;

use super::{Entry, Sequences, Stored};

/// Of the current round.
#[derive(Default)]
pub struct Draws {
    /// A token's number, and a fingerprint of its output.
    outputs: Vec<(u64, u64)>,
    /// The addresses that the program has read, and the fingerprint of the last.
    addresses: Vec<usize>,
    last: Option<u64>,
    tokens: Vec<i32>,
}

impl Sequences {
    /// Once a pass has run, takes a fingerprint of each output, by its row, that a draft may depend on.
    pub fn note_outputs(&mut self, mut fingerprint: impl FnMut(usize) -> Option<u64>) {
        let own = self.recent.range(self.recent.len().saturating_sub(self.last_pass_tokens)..);
        for (row, token) in own.filter(|token| token.entry.is_output).enumerate() {
            if token.kind == Kind::Draft || (token.kind != Kind::Prompt && token.is_in_batch) {
                self.draws.outputs.extend(fingerprint(row).map(|own| (token.number, own)));
            }
        }
    }

    pub fn awaits_draws(&self) -> bool {
        !self.draws.outputs.is_empty()
    }

    /// The program reads an output at this address. Gives the draft that this shows to be kept.
    pub fn note_draw(&mut self, address: usize, fingerprint: u64) -> Option<u64> {
        if self.draws.addresses.contains(&address) {
            return None;
        }
        self.draws.addresses.push(address);
        let last = self.draws.last.replace(fingerprint)?;
        // Two requests may be at the same text, so its output alone doesn't tell a token.
        let is_next = |at: &usize| {
            let before = self.before(*at).map(|before| &self.recent[before]);
            self.recent[*at].kind == Kind::Draft
                && before.is_some_and(|before| {
                    before.kind != Kind::Draft
                        && self.draws.outputs.contains(&(before.number, last))
                })
        };
        let alike = self.draws.outputs.iter().filter(|(_, own)| *own == fingerprint);
        let at = alike.filter_map(|(number, _)| self.find(*number)).find(is_next)?;
        // A server checks on past the end of a text, and then drops all that.
        let draft = Some(&mut self.recent[at]).filter(|draft| !draft.entry.ends_text)?;
        draft.kind = Kind::Decode;
        Some(draft.number)
    }

    /// The program has drawn this from the output that it read last.
    pub fn note_drawn(&mut self, token: i32) {
        self.draws.tokens.extend(self.has_waited.then_some(token));
    }

    pub(super) fn end_round(&mut self) {
        let tokens = std::mem::take(&mut self.draws).tokens;
        let own = self.recent.iter().rev().take_while(|token| token.round == self.round);
        let outputs = own.filter(|token| token.entry.is_output && token.kind != Kind::Draft);
        if !tokens.is_empty() && tokens.len() >= outputs.count() {
            self.drawn.push_back((self.round, tokens));
        }
        let oldest = self.recent.front().map_or(0, |token| token.round);
        self.drawn.drain(..self.drawn.partition_point(|(round, _)| *round < oldest));
        self.round += 1;
    }

    /// A prompt that adds one token to a cached text looks just like a step of generating, but for this.
    pub(super) fn may_be_drawn(&self, entry: Entry, before: &Stored) -> bool {
        let known = self.drawn.iter().rev().take_while(|(round, _)| *round >= before.round).last();
        let both = known.filter(|(round, _)| *round == before.round).zip(entry.vocab_id);
        both.is_none_or(|((_, drawn), token)| drawn.contains(&token))
    }

    pub(super) fn keep_drafts_before(&mut self, mut at: usize, kept: &mut Vec<u64>) {
        while let Some(before) = self.before(at)
            && let draft = &mut self.recent[before]
            && (draft.kind == Kind::Draft && draft.round < self.round)
        {
            draft.kind = Kind::Decode;
            kept.push(draft.number);
            at = before;
        }
    }
}
