use super::*;

/// A unified cache, where each cell has its slots and position.
#[derive(Default)]
struct Cache {
    cells: Vec<(Vec<u8>, i32)>,
    batch: Vec<usize>,
    sequences: Sequences,
    hides_positions: bool,
    /// Each token so far, as it was given.
    words: Vec<String>,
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
    /// prompt, position 3; and then the drafts that they show to be kept. The program waits for the
    /// outputs before, unless the batch starts with `+`.
    fn run(&mut self, batch: &str) -> String {
        let batch = batch.strip_prefix("+ ").unwrap_or_else(|| {
            self.sequences.note_wait();
            batch
        });
        let first = self.words.len();
        self.words.extend(batch.split(' ').map(str::to_owned));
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
            ends_text: position == END,
        };
        let entries: Vec<_> = batch.iter().map(entry).collect();
        let mut sequences = std::mem::take(&mut self.sequences);
        let Placed { tokens, kept, .. } = sequences.place(first as u64, &entries, self);
        let outputs: Vec<_> = self.words[first..].iter().filter(|w| w.ends_with('!')).collect();
        sequences.note_outputs(|row| Some(fingerprint(outputs[row])));
        self.sequences = sequences;
        let word = |token: &Token| {
            let kind = ['w', 'p', 'd', '?', 'r'][token.kind as usize];
            format!("{}{kind}{}", token.sequence.unwrap(), token.position.unwrap())
        };
        let kept = kept.iter().map(|number| format!("kept:{}", self.words[*number as usize]));
        tokens.iter().map(word).chain(kept).collect::<Vec<_>>().join(" ")
    }

    /// Reads the outputs of these tokens, and gives the drafts that are thereby kept.
    fn draw(&mut self, words: &str) -> String {
        let mut draw = |word: &str| {
            let address = self.words.iter().rposition(|known| known == word).unwrap();
            let kept = self.sequences.note_draw(address, fingerprint(word))?;
            Some(self.words[kept as usize].clone())
        };
        words.split(' ').filter_map(&mut draw).collect::<Vec<_>>().join(" ")
    }
}

/// The position at which each text ends.
const END: i32 = 20;

/// All slots hold the same text, and so have the same outputs.
fn fingerprint(word: &str) -> u64 {
    word[1..].trim_end_matches('!').parse().unwrap()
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
fn the_next_pass_shows_which_drafts_were_kept() {
    check(&[
        ("a0 a1!", "0p0 0p1"),
        ("a2! a3! a4!", "0d2 0?3 0?4"),
        ("a3! a4!", "0d3 0?4"),
        ("+ a5! a6!", "0?5 0?6"),
        ("a6!", "0d6 kept:a5! kept:a4!"),
    ]);
}

#[test]
fn so_do_the_draws_of_two_requests_that_are_alike() {
    let mut cache = Cache::default();
    cache.run("a0 a1! b0 b1!");
    assert_eq!(cache.run("a2! b2!"), "0d2 1d2");
    assert_eq!(cache.run("+ a3! a4! b3! b4!"), "0?3 0?4 1?3 1?4");
    assert_eq!(cache.draw("a2! a3! a3! b2! b3!"), "a3! b3!");
    assert_eq!(cache.run("a4! b4!"), "0d4 1d4");
}

#[test]
fn another_texts_pass_may_come_in_the_middle_of_a_check() {
    check(&[
        ("a0 a1! b0 b1!", "0p0 0p1 1p0 1p1"),
        ("a2! a3!", "0d2 0?3"),
        ("+ b2!", "1d2"),
        ("+ a4!", "0?4"),
    ]);
}

#[test]
fn drafts_after_the_end_of_a_text_are_not_kept() {
    let mut cache = Cache::default();
    cache.run("a17!");
    cache.run("a18! a19! a20! a21!");
    assert_eq!(cache.draw("a18! a19! a20! a21!"), "a19!");
}

#[test]
fn tokens_that_are_run_again_from_a_checkpoint_count_once() {
    let mut cache = Cache::default();
    cache.run("a0 a1!");
    cache.run("a2! a3! a4! a5!");
    assert_eq!(cache.draw("a2! a3!"), "a3!");
    assert_eq!(cache.run("a2! a3! a4!"), "0r2 0r3 0d4");
    assert_eq!(cache.run("a5!"), "0d5");
}

#[test]
fn a_prompt_that_is_fed_by_the_token_is_a_prompt() {
    check(&[("a0!", "0p0"), ("+ a1!", "0p1"), ("a2!", "0d2"), ("a3!", "0d3"), ("+ a4!", "0p4")]);
}

#[test]
fn a_text_that_is_scored_is_a_prompt() {
    check(&[("a0! a1!", "0p0 0p1"), ("a2! a3!", "0p2 0p3")]);
    check(&[("a0 a1!", "0p0 0p1"), ("+ a2! a3!", "0p2 0p3")]);
    for (first, second, expected) in [("a0 a1!", "a2! a3!", "0p2 0p3"), ("a0!", "a1!", "0p1")] {
        let mut cache = Cache::default();
        cache.run(first);
        cache.sequences.note_reading(true);
        assert_eq!(cache.run(second), expected);
    }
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
