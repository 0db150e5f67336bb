//! What a cache, a pin plan or a context would cost a run.
//!
//! A [`history`] of steps becomes a [`workload`] of sized requests. Those go through a [`store`], which
//! an [`eviction`] policy keeps within its size, while [`prefetch`] guesses ahead and a [`device`] reads.

pub mod device;
pub mod eviction;
pub mod experiment;
pub mod history;
pub mod memory;
pub mod pinning;
pub mod policy;
pub mod prefetch;
pub mod replay;
pub mod store;
pub mod workload;
