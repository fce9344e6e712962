//! Whether a caller that has to wait stays awake for a moment first.
//!
//! Sleeping and being woken is most of a round trip. But a spin that finds nothing only takes the processor from
//! others, so it goes on only while most of them succeed.

use std::cell::Cell;
use std::thread::{self, available_parallelism};
use std::time::{Duration, Instant};

use once_cell::race::OnceBool;

/// A failure undoes this many successes, since it wastes the whole limit where a success saves one wake-up.
const FAILURE: u8 = 4;
const MOST_CREDIT: u8 = 3 * FAILURE;
/// With no credit it tries again after ever more waits, up to this many.
const LONGEST_PAUSE: u32 = 256;
/// A socket that waits only a few times never spins.
const FIRST_PAUSE: u32 = 16;
const MOST_OVERRUN: f32 = 64.0;
/// For this long a spin makes no system call. It outlasts a round trip through a ring.
const SELFISH: Duration = Duration::from_micros(5);
const FREE_YIELDS: u8 = 4;

#[derive(Debug, Default)]
pub(crate) struct Spin {
    limit: Duration,
    credit: u8,
    pause: u32,
    /// How many waits have not spun, since one did.
    skipped: u32,
}

/// With one processor, or a quota of less than two, the awaited peer may need the very time that is spun away.
fn has_spare_processor() -> bool {
    static HAS: OnceBool = OnceBool::new();
    HAS.get_or_init(|| available_parallelism().is_ok_and(|count| count.get() > 1))
}

/// Lets a peer run that a write has just woken. The system may have put it behind this thread, which is about
/// to compute.
pub(crate) fn offer_processor() {
    /// If other programs take the offer, it is not repeated for so many times what it cost.
    const PAUSE_PER_LOSS: u32 = 200;
    const LOSS: Duration = Duration::from_micros(500);
    thread_local!(static NOT_BEFORE: Cell<Option<Instant>> = const { Cell::new(None) });
    let start = Instant::now();
    if NOT_BEFORE.get().is_none_or(|time| time <= start) {
        thread::yield_now();
        let lost = Some(start.elapsed()).filter(|&lost| lost > LOSS);
        NOT_BEFORE.set(lost.map(|lost| start + PAUSE_PER_LOSS * lost.min(10 * LOSS)));
    }
}

/// One spin.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spinning {
    start: Instant,
    limit: Duration,
    last_round: Instant,
    /// How many times it has been asked whether it goes on.
    rounds: u8,
}

impl Spinning {
    pub fn has_lasted(&self, time: Duration) -> bool {
        self.start.elapsed() >= time.min(self.limit)
    }

    /// Call between looks. Returns false once the time is up.
    ///
    /// The system often wakes the awaited peer on this very processor, so a spin that lasts lets that run.
    pub fn goes_on(&mut self) -> bool {
        self.rounds = self.rounds.saturating_add(1);
        self.last_round = Instant::now();
        if (SELFISH..self.limit).contains(&(self.last_round - self.start)) {
            thread::yield_now();
            self.last_round = Instant::now();
        }
        self.last_round - self.start < self.limit
    }

    /// When [`goes_on`](Self::goes_on) last returned. It saves its caller a reading of the clock.
    pub fn last_round(&self) -> Instant {
        self.last_round
    }

    /// Like [`goes_on`](Self::goes_on), for a task. The first few of its yields are free, since other tasks may
    /// have used that time.
    pub fn goes_on_in_task(&mut self) -> bool {
        if (1..FREE_YIELDS).contains(&self.rounds) {
            self.start = Instant::now();
        }
        self.goes_on()
    }
}

impl Spin {
    pub fn new(limit: Option<Duration>) -> Self {
        let limit = limit.filter(|it| !it.is_zero() && has_spare_processor()).unwrap_or_default();
        Self { limit, pause: FIRST_PAUSE, ..Self::default() }
    }

    /// Whether this wait should spin. If so, the caller must note its success or its failure.
    pub fn begin(&mut self) -> Option<Spinning> {
        if self.limit.is_zero() {
            return None;
        } else if self.credit == 0 && self.skipped < self.pause {
            self.skipped += 1;
            return None;
        }
        self.skipped = 0;
        let start = Instant::now();
        Some(Spinning { start, limit: self.limit, last_round: start, rounds: 0 })
    }

    pub fn note_success(&mut self) {
        self.credit = MOST_CREDIT.min(self.credit + 1);
        self.pause *= u32::from(self.credit < MOST_CREDIT);
    }

    /// A spin that has lost the processor to other programs counts as a greater failure.
    pub fn note_failure(&mut self, spinning: Spinning) {
        let overrun =
            spinning.start.elapsed().div_duration_f32(spinning.limit).clamp(1.0, MOST_OVERRUN);
        self.credit = self.credit.saturating_sub(FAILURE);
        self.pause = (2 * self.pause).clamp(1, LONGEST_PAUSE) * overrun as u32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 waits spin in vain, and how many with success.
    fn spins(spin: &mut Spin, is_short: impl Fn(usize) -> bool) -> [usize; 2] {
        let mut counts = [0; 2];
        for is_short in (0..10_000).map(is_short) {
            if let Some(spinning) = spin.begin() {
                if is_short {
                    spin.note_success()
                } else {
                    spin.note_failure(spinning)
                }
                counts[usize::from(is_short)] += 1;
            }
        }
        counts
    }

    #[test]
    fn it_goes_on_only_while_it_pays() {
        let spin = &mut Spin { limit: Duration::from_secs(3600), ..Spin::default() };
        assert!(spins(spin, |_| false)[0] < 50);
        assert!(spins(spin, |_| true)[1] > 9_700);
        assert!(spins(spin, |wait| wait % 100 != 0)[1] > 9_800);
        assert!(spins(spin, |wait| wait % 2 == 0)[0] < 50);
        assert_eq!(spins(&mut Spin::new(None), |_| true), [0, 0]);
    }
}
