//! Forwarding between two sockets.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_lite::FutureExt;
use futures_lite::future::zip;
use tokio::sync::Notify;

use crate::engine::{Core, State, Waiter};
use crate::kind::{self, Ability, Kind, Sends};
use crate::pipes::{Body, Refusal, WakeReason};
use crate::runtime::process::PerProcess;
use crate::socket::Closer;
use crate::{Count, Message, Socket, SocketType, lock};

/// Forwards messages between two sockets, in each direction that their types allow.
///
/// It sends as [`Socket::send`] does: a full PUSH or DEALER holds it up, and a full PUB or ROUTER
/// drops and counts. Clones control the same proxy, and it keeps its sockets open.
///
/// ```no_run
/// # async fn broker() -> Result<(), zestmq::AttachError> {
/// use zestmq::{Dealer, Proxy, Router};
///
/// let (clients, workers) = (Router::new(), Dealer::new());
/// clients.bind("tcp://127.0.0.1:5559").await?;
/// workers.bind("tcp://127.0.0.1:5560").await?;
/// Proxy::new(&clients, &workers).run().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    /// From the frontend, and from the backend.
    directions: [Direction; 2],
    capture: Option<Arc<Closer>>,
    is_paused: AtomicBool,
    resumed: PerProcess<Notify>,
}

struct Direction {
    from: Arc<Closer>,
    /// The message in transit. It waits here for the next run if this one is cancelled.
    transit: tokio::sync::Mutex<Option<Transit>>,
    counts: PerProcess<Mutex<Counts>>,
}

struct Transit {
    message: Message,
    is_captured: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Counts {
    taken: Count,
    forwarded: Count,
    refused: Count,
}

impl Proxy {
    /// A proxy between two sockets. Nothing moves before [`run`](Self::run).
    ///
    /// A pair that could never forward anything fails to build, though `cargo check` lets it pass:
    ///
    /// ```compile_fail,E0080
    /// zestmq::Proxy::new(&zestmq::Pull::new(), &zestmq::Sub::new()); // neither sends
    /// ```
    pub fn new(frontend: &Socket<impl Kind>, backend: &Socket<impl Kind>) -> Self {
        Self::assemble(frontend, backend, None)
    }

    /// A proxy that first sends a copy of each message to `capture`. A PUB there never holds it
    /// up, and a PUSH never misses anything.
    pub fn with_capture(
        frontend: &Socket<impl Kind>,
        backend: &Socket<impl Kind>,
        capture: &Socket<impl Sends>,
    ) -> Self {
        Self::assemble(frontend, backend, Some(Arc::clone(&capture.closer)))
    }

    fn assemble<F: Kind, B: Kind>(
        frontend: &Socket<F>,
        backend: &Socket<B>,
        capture: Option<Arc<Closer>>,
    ) -> Self {
        const {
            assert!(
                can_begin(F::TYPE, B::TYPE) || can_begin(B::TYPE, F::TYPE),
                "this proxy could never forward: one socket must receive what the other can send"
            );
        }
        let directions = [&frontend.closer, &backend.closer].map(|from| Direction {
            from: Arc::clone(from),
            transit: Default::default(),
            counts: PerProcess::default(),
        });
        Self(Arc::new(Shared {
            directions,
            capture,
            is_paused: false.into(),
            resumed: PerProcess::default(),
        }))
    }

    /// The sockets that it receives from.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &Arc<Core>> {
        let cores = self.0.directions.iter().map(|direction| &direction.from.0);
        cores.filter(|core| core.kind.has(Ability::Receives))
    }

    /// Forwards until the frontend or the backend is closed, or all that can receive have
    /// [stopped](Socket::stop_receiving) and been emptied.
    ///
    /// # Cancel safety
    ///
    /// A message in transit is kept for the next call, and shows in
    /// [`ProxyStats::held`] until then.
    pub async fn run(&self) {
        let [front, back] = &self.0.directions;
        let closed = async |core: &Core| {
            core.until(WakeReason::Closing, |state| state.check_open().err()).await;
        };
        let forwarding = async {
            zip(self.0.forward(front, &back.from.0), self.0.forward(back, &front.from.0)).await;
        };
        closed(&front.from.0).or(closed(&back.from.0)).or(forwarding).await;
    }

    /// Stops forwarding, apart from a send that is already waiting for room. Messages queue up to
    /// the sockets' HWMs meanwhile.
    pub fn pause(&self) {
        self.0.is_paused.store(true, Ordering::SeqCst);
    }

    /// Goes on after a [`pause`](Self::pause).
    pub fn resume(&self) {
        self.0.is_paused.store(false, Ordering::SeqCst);
        self.0.resumed.get().notify_waiters();
    }

    /// What it has moved so far.
    pub fn stats(&self) -> ProxyStats {
        ProxyStats(self.0.directions.each_ref().map(|direction| *lock(direction.counts.get())))
    }
}

/// Whether a proxy's first message could go in this direction.
const fn can_begin(from: SocketType, to: SocketType) -> bool {
    let receives_first = kind::has(from, Ability::Receives) && !matches!(from, SocketType::Req);
    // These send only to a peer that they have heard from, which suits one socket on both sides.
    let only_answers = matches!(to, SocketType::Rep) || kind::has(to, Ability::Answers);
    receives_first && kind::has(to, Ability::Sends) && (!only_answers || from as u8 == to as u8)
}

impl Shared {
    /// Returns when a socket is closed.
    async fn forward(&self, direction: &Direction, to: &Core) {
        let from = &direction.from.0;
        if !(from.kind.has(Ability::Receives) && to.kind.has(Ability::Sends)) {
            return;
        }
        let mut held = direction.transit.lock().await;
        loop {
            let transit = match &mut *held {
                Some(transit) => transit,
                None => {
                    let Ok(mut message) = from.recv(Waiter::for_stream()).await else { return };
                    if message.notice().is_some() {
                        continue;
                    }
                    to.pool.take_in(&mut message);
                    lock(direction.counts.get()).taken += message.count();
                    held.insert(Transit { message, is_captured: false })
                }
            };
            while self.is_paused.load(Ordering::SeqCst) {
                let resumed = self.resumed.get().notified();
                if self.is_paused.load(Ordering::SeqCst) {
                    resumed.await;
                }
            }
            if let Some(capture) = self.capture.as_ref().filter(|_| !transit.is_captured) {
                // A capture that is closed or refuses must not stop the traffic that it watches.
                let _ = capture.0.send(Body::Message(&transit.message)).await;
                transit.is_captured = true;
            }
            let count = transit.message.count();
            match to.send(Body::Message(&transit.message)).await {
                Ok(_) => lock(direction.counts.get()).forwarded += count,
                Err(Refusal::Closed | Refusal::NoRuntime) => return,
                Err(Refusal::OutOfTurn) => {
                    let is_turn =
                        |state: &mut State| state.check_send(None) != Err(Refusal::OutOfTurn);
                    to.until(WakeReason::Writable, |state| is_turn(state).then_some(())).await;
                    continue;
                }
                Err(_) => lock(direction.counts.get()).refused += count,
            }
            *held = None;
        }
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("stats", &self.stats()).finish_non_exhaustive()
    }
}

/// What a [`Proxy`] has moved. What its sockets then dropped is in their own
/// [stats](Socket::stats).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyStats([Counts; 2]);

impl ProxyStats {
    /// What went from the frontend to the backend.
    pub fn to_backend(&self) -> Count {
        self.0[0].forwarded
    }

    /// What went from the backend to the frontend.
    pub fn to_frontend(&self) -> Count {
        self.0[1].forwarded
    }

    /// What was dropped because a socket refused it: too large, or unroutable when mandatory.
    pub fn refused(&self) -> Count {
        self.0.iter().map(|direction| direction.refused).sum()
    }

    /// How many messages were received and not yet sent: at most one for each direction.
    pub fn held(&self) -> u64 {
        let held = |it: &Counts| it.taken.messages - it.forwarded.messages - it.refused.messages;
        self.0.iter().map(held).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::SocketType::*;
    use super::can_begin;

    #[test]
    fn only_pairs_that_can_forward_are_allowed() {
        let is_allowed = |(a, b)| can_begin(a, b) || can_begin(b, a);
        let useful = [(Pull, Push), (Push, Pull), (XSub, XPub), (Sub, Pub), (Router, Dealer)];
        for pair in useful.into_iter().chain([(Rep, Req), (Dealer, Rep), (Server, Server)]) {
            assert!(is_allowed(pair), "{pair:?}");
        }
        let useless =
            [(Pull, Pull), (Pull, Sub), (Push, Pub), (Req, Req), (Req, Push), (Pull, Rep)];
        for pair in useless.into_iter().chain([(Gather, Server)]) {
            assert!(!is_allowed(pair), "{pair:?}");
        }
    }
}
