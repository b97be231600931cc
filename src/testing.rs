//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases at every run, unless `GOALGATE_TEST_SEED` gives another number.
pub fn seeded(cases: u32) -> Config {
    let seed = std::env::var("GOALGATE_TEST_SEED").map_or(7, |seed| seed.parse().expect("a whole number as the seed"));
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}
