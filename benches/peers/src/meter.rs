//! Counting and timing. Each meter prints the result and ends the process when it is complete.

use std::process;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use crate::{Args, Role};

/// When the first and the last message came, for each socket that has had them all.
static SPANS: Mutex<Vec<(Instant, Instant)>> = Mutex::new(Vec::new());

/// Counts one socket's messages.
pub struct Meter {
    size: usize,
    wanted: u64,
    sockets: u64,
    seen: u64,
    first: Instant,
}

impl Meter {
    pub fn new(args: &Args) -> Self {
        Self::of_size(args, args.size)
    }

    /// For messages that carry more than the body.
    pub fn of_size(args: &Args, size: usize) -> Self {
        let wanted = args.count * if args.role == Role::Pull { args.width } else { 1 };
        Self { size, wanted, sockets: args.sockets(), seen: 0, first: Instant::now() }
    }

    #[inline]
    pub fn wants_more(&self) -> bool {
        self.seen < self.wanted
    }

    #[inline]
    pub fn record(&mut self, len: usize) {
        assert!(len == self.size, "wrong message size");
        self.seen += 1;
        if self.seen == 1 {
            self.first = Instant::now();
        }
        if self.seen == self.wanted {
            self.finish();
        }
    }

    #[cold]
    fn finish(&self) {
        let mut spans = SPANS.lock().unwrap();
        spans.push((self.first, Instant::now()));
        if spans.len() as u64 == self.sockets {
            let first = spans.iter().map(|span| span.0).min().unwrap();
            let last = spans.iter().map(|span| span.1).max().unwrap();
            let delivered = self.seen * self.sockets;
            println!("{:.0} {delivered}", (delivered - 1) as f64 / (last - first).as_secs_f64());
            process::exit(0)
        }
    }
}

/// Collects round trips or one-way delays. The first tenth is warm-up.
pub struct Laps {
    args: &'static Args,
    start: Instant,
    laps: Vec<Duration>,
}

impl Laps {
    pub fn new(args: &'static Args) -> Self {
        Self { args, start: Instant::now(), laps: Vec::with_capacity(args.count as usize) }
    }

    /// Ends one round trip and starts the next.
    pub fn record(&mut self, len: usize) {
        let now = Instant::now();
        self.push(len, now - self.start);
        self.start = now;
    }

    /// Takes the delay of a message that starts with its sender's [`timestamp`].
    pub fn record_stamped(&mut self, body: &[u8]) {
        let sent = u64::from_le_bytes(*body.first_chunk().unwrap());
        self.push(body.len(), Duration::from_nanos(timestamp().saturating_sub(sent)));
    }

    fn push(&mut self, len: usize, lap: Duration) {
        assert!(len == self.args.size, "wrong message size");
        self.laps.push(lap);
        if self.laps.len() as u64 == self.args.count {
            let kept = &mut self.laps[self.args.count as usize / 10..];
            kept.sort_unstable();
            let micros = |percent: usize| kept[kept.len() * percent / 100].as_secs_f64() * 1e6;
            println!("{:.2} {:.2}", micros(50), micros(99));
            process::exit(0);
        }
    }
}

/// Nanoseconds on a clock that means the same to both processes.
pub fn timestamp() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}
