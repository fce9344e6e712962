//! Counting and timing. The process ends with its report.

use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Counts for tasks that take turns: those of one thread, or a single one.
pub struct Meter {
    wanted: u64,
    seen: AtomicU64,
    first: OnceLock<Instant>,
}

impl Meter {
    pub fn new(wanted: u64) -> &'static Self {
        Box::leak(Box::new(Self { wanted, seen: 0.into(), first: OnceLock::new() }))
    }

    #[inline]
    pub fn record(&self) {
        let seen = self.seen.load(Relaxed) + 1;
        self.seen.store(seen, Relaxed);
        if seen == 1 || seen == self.wanted {
            let first = self.first.get_or_init(Instant::now);
            if seen == self.wanted {
                println!("{:.0} {seen}", (seen - 1) as f64 / first.elapsed().as_secs_f64());
                process::exit(0);
            }
        }
    }
}

/// Leaves out the first tenth, as warm-up.
pub fn report_laps(mut laps: Vec<Duration>) -> ! {
    laps.drain(..laps.len() / 10);
    laps.sort_unstable();
    let micros = |percent: usize| laps[laps.len() * percent / 100].as_secs_f64() * 1e6;
    println!("{:.2} {:.2}", micros(50), micros(99));
    process::exit(0)
}
