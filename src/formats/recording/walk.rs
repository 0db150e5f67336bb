//! Goes through a source's files as if they were one, with each pass once and numbered for SQL.

use std::ops::Range;
use std::sync::Arc;

use tensor_trace_format::recording::{Item, Pass, Weights};

use super::{Found, Items, Source};
use crate::error::{Error, Result};
use crate::files::Stream;

/// Opens a file anew.
pub type Opener = Arc<dyn Fn(&str) -> Result<Stream> + Send + Sync>;

/// A run's numbers may outgrow an INTEGER, so they count from the last multiple of this before its first.
const NUMBERS: u64 = 1 << 30;

pub enum Step {
    /// Its numbers and those of its tokens fit an `i32`.
    Pass(Box<Pass>),
    Kept(u64),
    Weights(Weights),
    Damage {
        path: String,
        bytes: Range<usize>,
    },
    CutOff {
        path: String,
        offset: usize,
    },
    /// A pass that comes after later ones, and is left out.
    Late {
        path: String,
    },
    /// So many passes are lacking before this place.
    Gap {
        path: String,
        passes: u64,
    },
}

pub struct Walk {
    source: Source,
    member: usize,
    next_file: usize,
    items: Option<Items>,
    waiting: Option<Box<Pass>>,
    /// For each member so far, the number after its last pass's.
    pub ends: Vec<u64>,
    /// The member's passes so far that no file has had.
    skipped: Vec<Range<u64>>,
    /// Those of an earlier walk, past which the files have grown since.
    limits: Option<Vec<u64>>,
    /// What is added to the member's numbers, from its first pass that is taken.
    shift: Option<Numbers>,
    next: Numbers,
}

#[derive(Clone, Copy, Default)]
struct Numbers {
    pass: u64,
    token: u64,
    sequence: i32,
    start_ns: u64,
}

impl Walk {
    pub(super) fn of(source: Source) -> Self {
        let (ends, next) = (vec![0; source.members.len()], Numbers::default());
        let (items, waiting, limits, shift) = (None, None, None, None);
        Self {
            source,
            member: 0,
            next_file: 0,
            items,
            waiting,
            ends,
            skipped: Vec::new(),
            limits,
            shift,
            next,
        }
    }

    pub fn up_to(self, ends: Vec<u64>) -> Self {
        Self { limits: Some(ends), ..self }
    }

    /// The file that the last step is from.
    pub fn file(&self) -> &Items {
        self.items.as_ref().expect("a step has been taken")
    }

    fn step(&mut self) -> Result<Option<Step>> {
        loop {
            let found = match self.waiting.take() {
                Some(pass) => Found::Item(Item::Pass(pass)),
                None => match self.found()? {
                    Some(found) => found,
                    None => return Ok(None),
                },
            };
            let path = || self.file().path().to_owned();
            let token = |number: u64| Some(number.wrapping_add(self.shift?.token));
            let step = match found {
                Found::Damage(bytes) => Some(Step::Damage { path: path(), bytes }),
                Found::CutOff(offset) => Some(Step::CutOff { path: path(), offset }),
                Found::Item(Item::Pass(pass)) => self.pass(pass)?,
                Found::Item(Item::Kept(number)) => token(number).map(Step::Kept),
                Found::Item(Item::Weights(weights)) => {
                    let ends = token(weights.tokens.start).zip(token(weights.tokens.end));
                    // A window may begin before the first number that is given out.
                    let tokens =
                        ends.map(|(start, end)| if start < end { start..end } else { 0..end });
                    tokens.map(|tokens| Step::Weights(Weights { tokens, ..weights }))
                }
                Found::Item(_) => None,
            };
            if step.is_some() {
                return Ok(step);
            }
        }
    }

    fn found(&mut self) -> Result<Option<Found>> {
        while let Some(paths) = self.source.members.get(self.member) {
            let is_done =
                self.limits.as_ref().is_some_and(|at| at[self.member] <= self.ends[self.member]);
            if let Some(found) = self.items.as_mut().filter(|_| !is_done).and_then(Items::next) {
                return found.map(Some);
            }
            self.items = None;
            match paths.get(self.next_file).filter(|_| !is_done) {
                Some(path) => {
                    self.items = Some(Items::open(path, (self.source.open)(path)?)?);
                    self.next_file += 1;
                }
                None => {
                    (self.member, self.next_file, self.shift) = (self.member + 1, 0, None);
                    self.skipped.clear();
                }
            }
        }
        Ok(None)
    }

    fn pass(&mut self, pass: Box<Pass>) -> Result<Option<Step>> {
        let end = &mut self.ends[self.member];
        let is_taken = self.source.choice.takes(pass.time_us);
        let Some(missing) = pass.number.checked_sub(*end) else {
            // Otherwise it is from a copy of a file.
            let gap = self.skipped.get(self.skipped.partition_point(|gap| gap.end <= pass.number));
            let is_new = is_taken && gap.is_some_and(|gap| gap.contains(&pass.number));
            return Ok(is_new.then(|| Step::Late { path: self.file().path().to_owned() }));
        };
        self.skipped.extend((missing > 0).then_some(*end..pass.number));
        if missing > 0 && is_taken && *end > 0 {
            *end = pass.number;
            self.waiting = Some(pass);
            return Ok(Some(Step::Gap { path: self.file().path().to_owned(), passes: missing }));
        }
        *end = pass.number.saturating_add(1);
        is_taken.then(|| self.renumbered(pass).map(Step::Pass)).transpose()
    }

    /// A pool's runs follow each other, with a pass's number skipped between two.
    fn renumbered(&mut self, mut pass: Box<Pass>) -> Result<Box<Pass>> {
        let next = &mut self.next;
        let shift = *self.shift.get_or_insert_with(|| match next.pass {
            0 => Numbers {
                pass: (pass.number / NUMBERS * NUMBERS).wrapping_neg(),
                token: (pass.first_token / NUMBERS * NUMBERS).wrapping_neg(),
                ..Numbers::default()
            },
            _ => Numbers {
                pass: (next.pass + 1).wrapping_sub(pass.number),
                token: next.token.wrapping_sub(pass.first_token),
                sequence: next.sequence,
                start_ns: next.start_ns.wrapping_sub(pass.cost.start_ns),
            },
        });
        pass.number = pass.number.wrapping_add(shift.pass);
        pass.first_token = pass.first_token.wrapping_add(shift.token);
        pass.cost.start_ns = pass.cost.start_ns.wrapping_add(shift.start_ns);
        for sequence in pass.tokens.iter_mut().filter_map(|token| token.sequence.as_mut()) {
            *sequence = sequence.saturating_add(shift.sequence);
            next.sequence = next.sequence.max(sequence.saturating_add(1));
        }
        let goes_back = pass.first_token < next.token;
        next.pass = pass.number.saturating_add(1);
        next.token = pass.first_token.saturating_add(pass.token_count());
        next.start_ns = pass.cost.start_ns.saturating_add(pass.cost.duration_ns);
        if next.pass.max(next.token) > i32::MAX as u64 {
            let problem = "it has more tokens than an INTEGER can number; choose a stretch with since and until";
            return Err(Error::in_file(&self.source.name, problem));
        }
        if goes_back { Err(self.file().refusal("its tokens' numbers go back")) } else { Ok(pass) }
    }
}

impl Iterator for Walk {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Result<Step>> {
        self.step().transpose()
    }
}
