//! Whole sockets over a fake link and a paused clock, with no thread and no kernel.
//!
//! A seed chooses a scenario and everything that happens in it, so a failure replays exactly:
//!
//! ```sh
//! ZESTMQ_SEEDS=1234..1235 cargo test -p zestmq --lib simulation -- --nocapture
//! ```

mod audit;
mod calls;
mod end;
mod kernel;
mod line;
mod scenario;
mod sessions;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use scenario::Scenario;
use world::World;

const STEPS: usize = 150;

/// Runs a simulation on a paused clock, and names it if it fails.
fn simulate<T>(description: &str, simulation: impl Future<Output = T>) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    catch_unwind(AssertUnwindSafe(|| runtime.unwrap().block_on(simulation))).expect(description)
}

/// Returns a digest of all that was received.
fn run(seed: u64) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let scenario = Scenario::choose(&mut rng);
    let description = format!("seed {seed}: {scenario:?}");
    let simulation = async {
        let mut world = World::new(scenario, rng).await;
        for _ in 0..STEPS {
            world.step().await;
        }
        world.finish().await
    };
    simulate(&description, simulation)
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("ZESTMQ_SEEDS") else { return 0..1000 };
    let (first, end) = text.split_once("..").expect("ZESTMQ_SEEDS is like 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_promise_holds() {
    seeds().for_each(|seed| _ = run(seed));
}

#[test]
fn a_seed_replays_exactly() {
    let digests = || Vec::from_iter((0..40).map(run));
    let first = digests();
    assert_eq!(first, digests());
    assert!(first.iter().any(|&digest| digest != first[0]));
}
