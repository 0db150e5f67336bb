//! Shared by the unit and property tests.

use proptest::test_runner::{Config, RngSeed};

/// Every run tries the same cases.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1024), failure_persistence: None, ..Config::default() }
}
