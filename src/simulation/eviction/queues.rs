//! Numbered queues of keys, from any of which a key can be taken in constant time.

use super::Key;

const NONE: u32 = u32::MAX;

/// A key is in at most one queue.
pub struct Queues {
    nodes: Vec<Node>,
    queues: Vec<Queue>,
}

#[derive(Clone, Copy)]
struct Node {
    queue: u32,
    older: Key,
    newer: Key,
}

#[derive(Clone, Copy)]
struct Queue {
    oldest: Key,
    newest: Key,
    len: u32,
}

const EMPTY: Queue = Queue { oldest: NONE, newest: NONE, len: 0 };

impl Queues {
    pub fn new(keys: usize) -> Self {
        Self {
            nodes: vec![Node { queue: NONE, older: NONE, newer: NONE }; keys],
            queues: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn queue_of(&self, key: Key) -> Option<usize> {
        let queue = self.nodes[key as usize].queue;
        (queue != NONE).then_some(queue as usize)
    }

    #[inline(always)]
    pub fn len(&self, queue: usize) -> usize {
        self.queues.get(queue).map_or(0, |queue| queue.len as usize)
    }

    /// The oldest key of the queue that fits.
    #[inline(always)]
    pub fn oldest(&self, queue: usize, fits: impl Fn(Key) -> bool) -> Option<Key> {
        let mut key = self.queues.get(queue)?.oldest;
        while key != NONE && !fits(key) {
            key = self.nodes[key as usize].newer;
        }
        (key != NONE).then_some(key)
    }

    /// Makes `key` the newest of `queue`, wherever it was.
    #[inline(always)]
    pub fn push(&mut self, queue: usize, key: Key) {
        self.remove(key);
        if queue >= self.queues.len() {
            self.queues.resize(queue + 1, EMPTY);
        }
        let Queue { oldest, newest, len } = &mut self.queues[queue];
        self.nodes[key as usize] = Node { queue: queue as u32, older: *newest, newer: NONE };
        *self.nodes.get_mut(*newest as usize).map_or(oldest, |node| &mut node.newer) = key;
        (*newest, *len) = (key, *len + 1);
    }

    #[inline(always)]
    pub fn pop(&mut self, queue: usize, fits: impl Fn(Key) -> bool) -> Option<Key> {
        self.oldest(queue, fits).inspect(|key| self.remove(*key))
    }

    /// Moves the oldest key of one queue that fits to another.
    #[inline(always)]
    pub fn shift(&mut self, from: usize, to: usize, fits: impl Fn(Key) -> bool) -> Option<Key> {
        self.oldest(from, fits).inspect(|key| self.push(to, *key))
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) {
        let Node { queue, older, newer } = self.nodes[key as usize];
        let Some(Queue { oldest, newest, len }) = self.queues.get_mut(queue as usize) else {
            return;
        };
        *self.nodes.get_mut(older as usize).map_or(oldest, |node| &mut node.newer) = newer;
        *self.nodes.get_mut(newer as usize).map_or(newest, |node| &mut node.older) = older;
        *len -= 1;
        self.nodes[key as usize].queue = NONE;
    }
}

/// For where every key fits.
pub fn any(_: Key) -> bool {
    true
}
