//! When each recorded message is due.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub fn parse_speed(text: &str) -> Result<f64> {
    let speed =
        if text.eq_ignore_ascii_case("max") { Some(f64::INFINITY) } else { text.parse().ok() };
    speed
        .filter(|&speed| speed > 0.0)
        .context("expected a factor above 0, such as 2 or 0.5, or max")
}

/// Every message is timed from one start, so that lateness does not add up.
pub struct Pace {
    speed: f64,
    /// When the first message was sent.
    start: Instant,
    /// The recorded time from that message to the latest.
    position: Duration,
    latest: Option<Duration>,
}

impl Pace {
    pub fn new(speed: f64, start: Instant) -> Self {
        Self { speed, start, position: Duration::ZERO, latest: None }
    }

    /// Makes the latest message due `now`, so that a wait for peers is not followed by a rush.
    pub fn restart(&mut self, now: Instant) {
        (self.start, self.position) = (now, Duration::ZERO);
    }

    /// Makes the next message follow the latest at once.
    pub fn begin_recording(&mut self) {
        self.latest = None;
    }

    /// How long from `now` the next message, which was recorded at `time`, is due.
    pub fn delay(&mut self, time: Duration, now: Instant) -> Duration {
        let gap = time.saturating_sub(self.latest.replace(time).unwrap_or(time));
        self.position = self.position.saturating_add(gap);
        let due = Duration::try_from_secs_f64(self.position.as_secs_f64() / self.speed);
        due.unwrap_or(Duration::MAX).saturating_sub(now - self.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The delays of messages that were recorded and are read at these seconds.
    fn delays(speed: f64, steps: &[(u64, u64)]) -> Vec<u64> {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut pace = Pace::new(speed, start);
        let delay = |&(time, now)| pace.delay(seconds(time), start + seconds(now)).as_secs();
        steps.iter().map(delay).collect()
    }

    #[test]
    fn lateness_is_made_up() {
        assert_eq!(delays(1.0, &[(100, 0), (110, 3), (120, 25), (130, 26)]), [0, 7, 0, 4]);
    }

    #[test]
    fn speed_divides_the_gaps() {
        let steps = [(100, 0), (108, 0)];
        for (speed, delay) in [(4.0, 2), (0.5, 16), (f64::INFINITY, 0), (1e-300, u64::MAX)] {
            assert_eq!(delays(speed, &steps), [0, delay]);
        }
    }

    #[test]
    fn the_pace_goes_on_from_a_time_that_went_backwards() {
        assert_eq!(delays(1.0, &[(100, 0), (105, 0), (20, 5), (23, 5)]), [0, 5, 0, 3]);
    }

    #[test]
    fn a_wait_for_peers_is_not_made_up() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut pace = Pace::new(1.0, start);
        pace.delay(seconds(100), start);
        pace.delay(seconds(101), start);
        pace.restart(start + seconds(60));
        assert_eq!(pace.delay(seconds(103), start + seconds(60)), seconds(2));
    }
}
