//! Seeded property tests: each structure behaves like the plainest model of it.

#[cfg(feature = "raw")]
mod lanes;
mod message;
#[cfg(feature = "raw")]
mod trie;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
