//! Works out which text each token belongs to, and whether it was generated.
//!
//! No input of a graph holds that. But each token is stored in a cell of the KV cache, and attends
//! to just the cells of its own text. The latest of those is the token before it.

use std::collections::VecDeque;

use tensor_trace_format::recording::{Kind, Token};

/// A text that has been idle for more tokens than this goes on as a new sequence.
const REMEMBERED_TOKENS: usize = 8192;

/// A token as a graph's inputs give it.
#[derive(Clone, Copy)]
pub struct Entry {
    pub vocab_id: Option<i32>,
    pub position: Option<i32>,
    pub is_output: bool,
}

pub trait Attention {
    fn cell(&self, token: usize) -> usize;
    fn sees(&self, token: usize, cell: usize) -> bool;
    /// Its own included. That gives its position, in a model that has no input for those.
    fn cells_seen(&self, token: usize) -> Option<usize>;
}

/// For a graph whose mask isn't understood, positions alone must tell texts apart.
pub struct ByPosition<'a>(pub &'a [Entry]);

impl Attention for ByPosition<'_> {
    fn cell(&self, token: usize) -> usize {
        self.0[token].position.map_or(token, |position| position as usize)
    }

    fn sees(&self, token: usize, cell: usize) -> bool {
        cell + 1 == self.cell(token)
    }

    fn cells_seen(&self, _: usize) -> Option<usize> {
        None
    }
}

#[derive(Default)]
pub struct Sequences {
    pass: u64,
    recent: VecDeque<Stored>,
    /// For each sequence, the pass and cell of its last token.
    ends: Vec<(u64, usize)>,
}

#[derive(Clone, Copy)]
struct Stored {
    pass: u64,
    cell: usize,
    sequence: usize,
    position: Option<i32>,
    is_output: bool,
    /// Whether the program draws the next token from its output.
    is_drawn_from: bool,
}

/// A sequence's tokens in one pass.
struct Stretch {
    sequence: usize,
    follows_a_draw: bool,
    tokens: usize,
    outputs: usize,
}

impl Stretch {
    /// Speculative decoding checks several tokens at once, and needs the output of each.
    fn is_generated(&self) -> bool {
        self.follows_a_draw && self.outputs == self.tokens
    }
}

impl Sequences {
    /// The tokens of the next pass, without their ids and texts.
    pub fn place(&mut self, entries: &[Entry], attention: &dyn Attention) -> Vec<Token> {
        self.pass += 1;
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED_TOKENS));
        let (first, mut stretches) = (self.recent.len(), Vec::<Stretch>::new());
        for (token, entry) in entries.iter().enumerate() {
            let (sequence, follows_a_draw) = self.store(token, *entry, attention);
            let at = stretches.iter().rposition(|known| known.sequence == sequence).unwrap_or_else(
                || {
                    stretches.push(Stretch { sequence, follows_a_draw, tokens: 0, outputs: 0 });
                    stretches.len() - 1
                },
            );
            stretches[at].tokens += 1;
            stretches[at].outputs += usize::from(entry.is_output);
        }
        let token = |stored: &mut Stored| {
            let own = stretches.iter().find(|known| known.sequence == stored.sequence);
            let is_generated = own.is_some_and(Stretch::is_generated);
            // A prompt with many outputs is being scored, as for a perplexity.
            stored.is_drawn_from =
                stored.is_output && (is_generated || own.is_some_and(|own| own.outputs == 1));
            Token {
                kind: if is_generated { Kind::Decode } else { Kind::Prompt },
                is_output: stored.is_output,
                sequence: i32::try_from(stored.sequence).ok(),
                position: stored.position,
                ..Token::default()
            }
        };
        self.recent.range_mut(first..).map(token).collect()
    }

    /// Gives the token's sequence, and whether the token before it is drawn from.
    fn store(&mut self, token: usize, entry: Entry, attention: &dyn Attention) -> (usize, bool) {
        let (pass, cell) = (self.pass, attention.cell(token));
        let is_seen = |stored: &&Stored| stored.cell != cell && attention.sees(token, stored.cell);
        let seen = self.recent.iter().rfind(is_seen).copied();
        let next_position = seen.and_then(|before| before.position).map(|position| position + 1);
        let position = entry.position.or_else(|| match seen {
            Some(before) if before.pass == pass => next_position,
            _ => attention.cells_seen(token).map(|cells| cells as i32 - 1),
        });
        // A server may fill cells from a saved state, which no graph shows.
        let before = seen.filter(|before| before.pass == pass || position == next_position);
        // Dropping a draft's last tokens leaves the text the same. Going back further starts another.
        let is_continued = |before: &Stored| {
            let (last_pass, last_cell) = self.ends[before.sequence];
            before.pass == last_pass && (before.cell == last_cell || before.is_drawn_from)
        };
        let sequence =
            before.filter(is_continued).map_or(self.ends.len(), |before| before.sequence);
        self.ends.resize(self.ends.len().max(sequence + 1), (0, 0));
        self.ends[sequence] = (pass, cell);
        self.recent.push_back(Stored {
            pass,
            cell,
            sequence,
            position,
            is_output: entry.is_output,
            is_drawn_from: false,
        });
        (sequence, before.is_some_and(|before| before.is_drawn_from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A unified cache, where each cell has its slots and position.
    #[derive(Default)]
    struct Cache {
        cells: Vec<(Vec<u8>, i32)>,
        batch: Vec<usize>,
        sequences: Sequences,
        hides_positions: bool,
    }

    impl Attention for Cache {
        fn cell(&self, token: usize) -> usize {
            self.batch[token]
        }

        fn sees(&self, token: usize, cell: usize) -> bool {
            let (own, other) = (&self.cells[self.batch[token]], &self.cells[cell]);
            other.0.contains(&own.0[0]) && other.1 <= own.1
        }

        fn cells_seen(&self, token: usize) -> Option<usize> {
            Some((0..self.cells.len()).filter(|cell| self.sees(token, *cell)).count())
        }
    }

    impl Cache {
        /// Takes tokens like `a3!`: slot a, position 3, an output. Gives them like `0p3`: sequence 0,
        /// prompt, position 3.
        fn run(&mut self, batch: &str) -> String {
            let parse = |word: &str| {
                (
                    word.as_bytes()[0],
                    word[1..].trim_end_matches('!').parse::<i32>().unwrap(),
                    word.ends_with('!'),
                )
            };
            let batch: Vec<_> = batch.split(' ').map(parse).collect();
            for (slot, first, _) in &batch {
                let later = self.cells.iter_mut().filter(|(_, position)| position >= first);
                later.for_each(|(slots, _)| slots.retain(|other| other != slot));
            }
            self.batch.clear();
            for &(slot, position, _) in &batch {
                self.cells.push((Vec::new(), 0));
                let free = self.cells.iter().position(|(slots, _)| slots.is_empty()).unwrap();
                self.cells[free] = (vec![slot], position);
                self.batch.push(free);
            }
            let entry = |&(_, position, is_output): &(u8, i32, bool)| Entry {
                vocab_id: None,
                position: Some(position).filter(|_| !self.hides_positions),
                is_output,
            };
            let entries: Vec<_> = batch.iter().map(entry).collect();
            let mut sequences = std::mem::take(&mut self.sequences);
            let tokens = sequences.place(&entries, self);
            self.sequences = sequences;
            let word = |token: &Token| {
                let kind = if token.kind == Kind::Decode { 'd' } else { 'p' };
                format!("{}{kind}{}", token.sequence.unwrap(), token.position.unwrap())
            };
            tokens.iter().map(word).collect::<Vec<_>>().join(" ")
        }
    }

    fn check(passes: &[(&str, &str)]) {
        for hides_positions in [false, true] {
            let mut cache = Cache { hides_positions, ..Cache::default() };
            passes.iter().for_each(|(batch, expected)| assert_eq!(cache.run(batch), *expected));
        }
    }

    #[test]
    fn requests_at_the_same_positions_stay_apart() {
        check(&[
            ("a0 a1!", "0p0 0p1"),
            ("a2! b0 b1", "0d2 1p0 1p1"),
            ("b2!", "1p2"),
            ("b3! a3!", "1d3 0d3"),
            ("a4! b4!", "0d4 1d4"),
        ]);
    }

    #[test]
    fn a_request_on_a_cached_prefix_is_a_new_sequence_and_a_further_turn_is_not() {
        check(&[
            ("a0 a1 a2!", "0p0 0p1 0p2"),
            ("a3!", "0d3"),
            ("a4 a5!", "0p4 0p5"),
            ("a2!", "1p2"),
            ("a3!", "1d3"),
        ]);
    }

    #[test]
    fn a_rejected_draft_leaves_the_sequence_as_it_is() {
        check(&[("a0 a1!", "0p0 0p1"), ("a2! a3! a4!", "0d2 0d3 0d4"), ("a3! a4!", "0d3 0d4")]);
    }

    #[test]
    fn a_text_that_is_scored_is_a_prompt() {
        check(&[("a0! a1!", "0p0 0p1"), ("a2! a3!", "0p2 0p3")]);
    }

    #[test]
    fn answers_to_a_shared_prompt_are_sequences_of_their_own() {
        let mut cache = Cache::default();
        cache.run("a0 a1!");
        cache
            .cells
            .iter_mut()
            .filter(|(slots, _)| !slots.is_empty())
            .for_each(|(slots, _)| slots.push(b'b'));
        assert_eq!(cache.run("a2! b2!"), "0d2 1d2");
        assert_eq!(cache.run("a3! b3!"), "0d3 1d3");
    }
}
