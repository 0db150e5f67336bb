//! Averages the routers' weights over windows of tokens, each too long to show one token's.

use tensor_trace_format::recording::{Kind, Weights};

use super::tally::Tally;

const FEWEST_TOKENS: u32 = 32;
/// A window is as long as all before it, within these. So a short run has weights too.
const LENGTHS: [u32; 2] = [64, 4096];

pub struct Windows {
    kind: Kind,
    tokens_written: u32,
    first_token: u64,
    open: Tally,
    /// With its first token. A full window waits until this one is long enough to stand alone, so that
    /// a run's last few tokens can join it.
    next: Option<(u64, Tally)>,
}

impl Windows {
    pub fn of(kind: Kind) -> Self {
        Self { kind, tokens_written: 0, first_token: 0, open: Tally::default(), next: None }
    }

    pub fn latest(&mut self) -> &mut Tally {
        self.next.as_mut().map_or(&mut self.open, |(_, tally)| tally)
    }

    /// Gives a window that is done. All tokens before `next_token` must have been added.
    pub fn advance(&mut self, next_token: u64) -> Option<Weights> {
        if self.open.tokens >= self.tokens_written.clamp(LENGTHS[0], LENGTHS[1]) {
            self.next.get_or_insert_with(|| (next_token, Tally::default()));
        }
        let (end, next) = self.next.take_if(|(_, tally)| tally.tokens >= FEWEST_TOKENS)?;
        Some(self.replace(end, next))
    }

    /// Gives all that is left, if that is enough tokens.
    pub fn flush(&mut self, next_token: u64) -> Option<Weights> {
        if let Some((_, next)) = self.next.take() {
            self.open.add(&next);
        }
        (self.open.tokens >= FEWEST_TOKENS).then(|| self.replace(next_token, Tally::default()))
    }

    fn replace(&mut self, end: u64, next: Tally) -> Weights {
        let tally = std::mem::replace(&mut self.open, next);
        self.tokens_written = self.tokens_written.saturating_add(tally.tokens);
        let tokens = std::mem::replace(&mut self.first_token, end)..end;
        Weights { kind: self.kind, tokens, layers: tally.means(FEWEST_TOKENS) }
    }
}
