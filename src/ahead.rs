//! Works out an iterator's items on another thread, a few before they are asked for.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

const ITEMS_AHEAD: usize = 8;

pub struct Ahead<T> {
    items: Option<Receiver<T>>,
    helper: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Ahead<T> {
    pub fn of(mut items: impl Iterator<Item = T> + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel(ITEMS_AHEAD);
        let helper = thread::spawn(move || drop(items.try_for_each(|item| sender.send(item))));
        Self { items: Some(receiver), helper: Some(helper) }
    }
}

impl<T> Iterator for Ahead<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.items.as_ref()?.recv().ok().or_else(|| {
            // A panic must not pass for the end.
            self.helper.take()?.join().unwrap_or_else(|panic| resume_unwind(panic));
            None
        })
    }
}

/// The helper may be reading through the host, so it must not outlive the query.
impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        self.items = None;
        let _ = self.helper.take().map(JoinHandle::join);
    }
}
