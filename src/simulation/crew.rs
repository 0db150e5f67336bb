//! Shares work among threads.

use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use crate::task::{SPELL, pause};

/// Threads wait for each other at a pause, so those are further apart than a task's usual ones.
const SPELLS_IN_A_ROUND: u32 = 5;

pub type Chore<'a> = Box<dyn FnOnce() + Send + 'a>;

pub async fn share(chores: Vec<Chore<'_>>, threads: usize) {
    let (helpers, left) =
        (threads.min(chores.len()).saturating_sub(1), Mutex::new(chores.into_iter()));
    let left = || left.lock().unwrap_or_else(PoisonError::into_inner);
    while left().len() > 0 {
        let end = Instant::now() + SPELLS_IN_A_ROUND * SPELL;
        let next = || (Instant::now() < end).then(|| left().next()).flatten();
        let round = || std::iter::from_fn(next).for_each(|chore| chore());
        thread::scope(|scope| {
            (0..helpers).for_each(|_| drop(scope.spawn(round)));
            round();
        });
        pause().await;
    }
}
