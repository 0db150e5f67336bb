//! From trace files to ops.
//!
//! Every format becomes [`Block`]s of 1024-byte records. A query that needs more than the records'
//! headers has each block surveyed, and one that needs passes has the surveys joined into an index.

mod block;
mod damage;
mod export;
mod find;
mod fold;
mod index;
mod kept;
mod op;
mod passes;
#[cfg(test)]
mod properties;
mod run;
mod scan;
mod snapshot;
mod sniff;
mod streamed;
mod survey;

pub use self::block::{Block, Layout};
pub use self::find::Format;
pub use self::fold::{Fold, Folder};
pub use self::op::Op;
pub use self::passes::PassKind;
pub use self::scan::{Depth, Scan, TILE_OPS, Worker, estimate_rows};
pub use self::sniff::{Sniffed, sniff};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Skip damaged records, where the default is to fail.
    pub ignore_errors: bool,
    /// `None` tells it from the content.
    pub format: Option<Format>,
    /// Whether the first pass is a warm-up; `None` guesses.
    pub warmup: Option<bool>,
    pub needs: Needs,
}

/// Which ops a caller has a use for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Needs {
    #[default]
    Everything,
    /// For this and the next, a scan may leave out the others, but never a whole pass.
    Experts,
    Weights,
    /// A scan of [`Depth::Passes`] gives no others.
    Stats,
}
