use std::time::{Duration, Instant};

/// What a connection has to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    /// Send a PING.
    Ping,
    /// Close: the peer has been silent for too long.
    Expired,
}

/// Decides when to ping a peer and when to give it up.
///
/// A duration too long for the clock to represent never elapses.
#[derive(Debug)]
pub struct Heartbeat {
    interval: Option<Duration>,
    timeout: Option<Duration>,
    paused: bool,
    next_ping: Option<Instant>,
    /// When the oldest unanswered ping times out.
    answer_due: Option<Instant>,
    /// The TTL in the peer's ping, if that was the last thing it sent, and when it began to run.
    peer_ttl: Option<(Duration, Instant)>,
}

impl Heartbeat {
    /// Pings every `interval`, and expires when nothing arrives for `timeout` after a ping.
    ///
    /// No `timeout` means the interval. As in libzmq, a zero interval never pings and a zero
    /// timeout never expires. The peer's TTL is honoured in any case.
    pub fn new(interval: Option<Duration>, timeout: Option<Duration>, now: Instant) -> Self {
        let interval = interval.filter(|interval| !interval.is_zero());
        Self {
            interval,
            timeout: timeout.or(interval).filter(|timeout| !timeout.is_zero()),
            paused: false,
            next_ping: later(now, interval),
            answer_due: None,
            peer_ttl: None,
        }
    }

    /// Notes that bytes arrived. Any byte counts as life.
    #[inline]
    pub fn received(&mut self, _now: Instant) {
        self.answer_due = None;
        self.peer_ttl = None;
    }

    /// Notes a PING, whose sender promises to send more within `ttl` unless that is zero.
    pub fn received_ping(&mut self, ttl: Duration, now: Instant) {
        self.received(now);
        self.peer_ttl = (!ttl.is_zero()).then_some((ttl, now));
    }

    /// Says whether reading is paused. A reader that is not reading cannot judge its peer, so it
    /// never expires, and time starts afresh when it resumes. It cannot answer pings either, so it
    /// sends its own twice as often: a peer with the same settings allows one interval of silence.
    pub fn set_paused(&mut self, paused: bool, now: Instant) {
        if self.paused != paused {
            self.paused = paused;
            self.next_ping = earliest(self.next_ping, self.ping_after(now));
            self.answer_due = None;
            self.peer_ttl = self.peer_ttl.map(|(ttl, _)| (ttl, now));
        }
    }

    /// When [`poll`](Self::poll) will next have something to say.
    pub fn deadline(&self) -> Option<Instant> {
        earliest(self.next_ping, self.expiry())
    }

    /// What is due at `now`. Pings missed while the caller was held up are not made up for.
    pub fn poll(&mut self, now: Instant) -> Option<Beat> {
        if self.expiry().is_some_and(|expiry| expiry <= now) {
            return Some(Beat::Expired);
        }
        self.next_ping.filter(|due| *due <= now)?;
        self.next_ping = self.ping_after(now);
        self.answer_due = self.answer_due.or(later(now, self.timeout));
        Some(Beat::Ping)
    }

    fn ping_after(&self, now: Instant) -> Option<Instant> {
        later(now, self.interval.map(|interval| if self.paused { interval / 2 } else { interval }))
    }

    fn expiry(&self) -> Option<Instant> {
        let ttl_ends = self.peer_ttl.and_then(|(ttl, start)| start.checked_add(ttl));
        earliest(self.answer_due, ttl_ends).filter(|_| !self.paused)
    }
}

fn later(now: Instant, delay: Option<Duration>) -> Option<Instant> {
    now.checked_add(delay?)
}

fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
