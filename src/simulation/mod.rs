//! What a cache or a pin plan would do with a run's reads.

pub mod eviction;
pub mod pinning;
