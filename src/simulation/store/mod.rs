//! The kinds of memory that serve requests.

mod bounded;
mod fixed;
mod page_cache;

pub use self::bounded::Bounded;
pub use self::fixed::Fixed;
pub use self::page_cache::PageCache;
use super::eviction::Key;
use super::workload::Item;

pub trait Store {
    fn holds(&self, key: Key) -> bool;
    /// Gives the bytes that are read from disk for it. `may_go` says which keys may make room.
    fn request(&mut self, key: Key, may_go: impl Fn(Key) -> bool) -> u64;
}

#[derive(Clone, Copy, Debug)]
pub enum Capacity {
    /// Of one key each, whatever its size.
    Slots(u64),
    Bytes(u64),
}

impl Capacity {
    fn amount(self) -> u64 {
        let (Self::Slots(amount) | Self::Bytes(amount)) = self;
        amount
    }

    fn taken_by(self, item: &Item) -> u64 {
        if let Self::Bytes(_) = self { item.bytes } else { 1 }
    }
}
