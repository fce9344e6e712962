//! The random troubles of a node's life, and their count.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use zestmq::Stats;

use crate::node::Node;

/// A node that makes no progress for this long has stalled.
const STALL: Duration = Duration::from_secs(60);

pub struct Chance {
    random: RefCell<fastrand::Rng>,
    longest_pause: Duration,
    pub tally: RefCell<BTreeMap<&'static str, u64>>,
}

impl Chance {
    pub fn new(seed: u64, longest_pause: Duration) -> Self {
        let random = fastrand::Rng::with_seed(seed).into();
        Self { random, longest_pause, tally: RefCell::default() }
    }

    pub fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().usize(..limit)
    }

    pub fn time_below(&self, limit: Duration) -> Duration {
        limit.mul_f64(self.random.borrow_mut().f64())
    }

    /// Returns the new total.
    pub fn count(&self, what: &'static str, more: u64) -> u64 {
        *self.tally.borrow_mut().entry(what).and_modify(|total| *total += more).or_insert(more)
    }

    /// Runs an operation to its end. On a zestmq node, some attempts are cancelled first.
    pub async fn persist<T>(&self, node: &Node, attempt: impl AsyncFn() -> T) -> T {
        self.cancel_or_persist(matches!(node, Node::Zestmq(_)), attempt).await
    }

    pub async fn cancel_or_persist<T>(&self, may_cancel: bool, attempt: impl AsyncFn() -> T) -> T {
        while may_cancel && self.below(4) == 0 {
            match timeout(self.time_below(Duration::from_millis(2)), attempt()).await {
                Ok(outcome) => return outcome,
                Err(_) => self.count("operations cancelled", 1),
            };
        }
        // The timer goes first, or its wake-up would cover for one that the socket lost.
        tokio::select! {
            biased;
            () = sleep(STALL) => panic!("no progress for {STALL:?}"),
            outcome = attempt() => outcome,
        }
    }

    /// Now and then, stops the application or, with libzmq, freezes its whole process.
    pub async fn maybe_pause(&self, node: &Node) {
        if self.below(500) > 0 {
            return;
        }
        let pause = sleep(self.time_below(self.longest_pause));
        match node {
            Node::Zestmq(audited) => {
                self.count("zestmq applications paused", 1);
                audited.audit();
                pause.await;
            }
            Node::Libzmq(process, _) => {
                self.count("libzmq processes frozen", cfg!(unix).into());
                freeze(process.pid(), true);
                pause.await;
                freeze(process.pid(), false);
            }
        }
    }

    /// A zestmq node is dropped, closed, or closed with no linger. Dropping kills a libzmq node.
    pub async fn end(&self, node: Node) {
        let Node::Zestmq(audited) = node else {
            self.count("libzmq processes killed", 1);
            return;
        };
        self.count("zestmq sockets ended", 1);
        let ending = self.below(3);
        if ending == 0 {
            audited.socket.update_options(|it| it.linger(Duration::ZERO));
        }
        if ending < 2 {
            let report = audited.socket.close().await;
            assert_eq!((report.stats().queued() + report.stats().unread()).messages(), 0);
        }
        self.count_traffic(&audited.audit());
    }

    fn count_traffic(&self, stats: &Stats) {
        self.count("zestmq messages accepted", stats.accepted().messages());
        self.count("zestmq messages written", stats.sent().messages());
        self.count("zestmq messages dropped", stats.dropped().messages());
        self.count("zestmq messages left lingering", stats.queued().messages());
    }
}

#[cfg(unix)]
fn freeze(pid: u32, is_frozen: bool) {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = if is_frozen { Signal::STOP } else { Signal::CONT };
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Here a pause stops no process.
#[cfg(windows)]
fn freeze(_: u32, _: bool) {}
