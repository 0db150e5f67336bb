//! Tells which drafts the program has accepted.
//!
//! It draws from a draft's output only once it has accepted that draft. Where its draws can't be seen,
//! the sequence's next pass shows the same, but an answer's last check has none after it.

use tensor_trace_format::recording::Kind;

use super::Sequences;

/// Of the current round.
#[derive(Default)]
pub struct Draws {
    /// A token's number, and a fingerprint of its output.
    outputs: Vec<(u64, u64)>,
    /// The addresses that the program has read, and the fingerprint of the last.
    addresses: Vec<usize>,
    last: Option<u64>,
}

impl Sequences {
    /// Once a pass has run, takes a fingerprint of each output, by its row, that a draft may depend on.
    pub fn note_outputs(&mut self, mut fingerprint: impl FnMut(usize) -> Option<u64>) {
        let own = self.recent.range(self.recent.len().saturating_sub(self.last_pass_tokens)..);
        for (row, token) in own.filter(|token| token.entry.is_output).enumerate() {
            if token.kind == Kind::Draft
                || (token.kind != Kind::Prompt && self.last_pass_tokens > 1)
            {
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
