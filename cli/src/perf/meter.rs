//! What a measurement found, and how it is printed.

use std::time::{Duration, Instant};

/// The messages that one or more sockets received, and when the first and the last came.
#[derive(Clone, Copy)]
pub struct Span {
    pub first: Instant,
    pub last: Instant,
    pub messages: u64,
}

impl Span {
    pub fn merge(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
            messages: self.messages + other.messages,
        }
    }

    fn per_second(self) -> f64 {
        let elapsed = (self.last - self.first).max(Duration::from_nanos(1));
        (self.messages - 1) as f64 / elapsed.as_secs_f64()
    }
}

pub enum Measured {
    Throughput(Span),
    /// Sorted.
    Latencies(Vec<Duration>),
}

impl Measured {
    /// Leaves out the first tenth, as warm-up.
    pub fn latencies(mut samples: Vec<Duration>) -> Self {
        samples.drain(..samples.len() / 10);
        samples.sort_unstable();
        Self::Latencies(samples)
    }

    pub fn bare(&self) -> String {
        match self {
            Self::Throughput(span) => format!("{:.0} {}", span.per_second(), span.messages),
            Self::Latencies(sorted) => {
                format!("{:.2} {:.2}", micros(sorted, 500), micros(sorted, 990))
            }
        }
    }

    pub fn text(&self, size: u32) -> String {
        match self {
            Self::Throughput(span) => {
                let (messages, per_second) = (span.messages, span.per_second());
                let bandwidth = bandwidth(per_second * f64::from(size));
                format!("{messages} messages of {size} B: {}, {bandwidth}", rate(per_second))
            }
            Self::Latencies(sorted) => [("p50", 500), ("p90", 900), ("p99", 990), ("p99.9", 999)]
                .map(|(name, per_mille)| format!("{name} {:.1} µs", micros(sorted, per_mille)))
                .join(", "),
        }
    }
}

fn micros(sorted: &[Duration], per_mille: usize) -> f64 {
    sorted[sorted.len() * per_mille / 1000].as_secs_f64() * 1e6
}

fn scaled(value: f64, unit: &str) -> String {
    let steps = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, prefix) = steps.into_iter().find(|(scale, _)| value >= *scale).unwrap_or((1.0, ""));
    format!("{:.1} {prefix}{unit}", value / scale)
}

pub fn rate(messages_per_second: f64) -> String {
    scaled(messages_per_second, "msg/s")
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, "B/s")
}
