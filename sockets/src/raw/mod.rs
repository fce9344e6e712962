//! The interface for the drop-in layers: further methods of `AnySocket`, and what they need.
//!
//! Nothing here is offered to users, and it may change in any release.

mod details;

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use tokio::runtime::Handle;

pub use crate::engine::Lookout;
pub use crate::pipes::Refusal;
pub use crate::routing::Trie;
pub use crate::runtime::process::{PerProcess, Process};
pub use crate::settings::quirks::Quirks;
pub use details::*;
pub use zestmq_transport::OwnedSocket;
#[cfg(feature = "raw-socks")]
pub use zestmq_transport::SocksProxy;

use crate::engine::{State, Waiter};
use crate::kind::Definition;
use crate::pattern::{Publisher, Rep, Req, Router, Server, Subscriber};
use crate::pipes::{Body, Role, WakeReason};
use crate::socket::{Untyped, parse_endpoint};
use crate::{
    AnySocket, Approval, ApprovalError, AttachError, CloseReport, Closed, Context, Delivery,
    Endpoint, JoinError, Message, Options, PeerId, RecvError, RequestError, SocketType,
    Subscription, Verbosity, link,
};

/// The settings of all patterns at once. Each socket takes those that its pattern has.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "each is a documented setter of the typed socket")]
pub struct Switches {
    pub routing_id: Bytes,
    pub probe: bool,
    pub conflate: bool,
    pub nodrop: bool,
    pub invert: bool,
    pub verbosity: Verbosity,
    pub approval: Approval,
    pub welcome: Bytes,
    /// On a REP, lets a new request take the place of one that has had no reply.
    pub relaxed: bool,
    pub correlate: bool,
    pub mandatory: bool,
    pub handover: bool,
}

/// Whether a receive or a send would go through now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Readiness {
    pub readable: bool,
    pub writable: bool,
}

/// One waker's place in the lines of one socket. It needs [`AnySocket::unwatch`] unless it lasts as
/// long as the socket.
#[derive(Debug, Default)]
pub struct Watch([Waiter; 2]);

#[doc(hidden)]
impl AnySocket {
    /// A socket with no endpoint yet, whose tasks run on that runtime.
    pub fn on_runtime(socket_type: SocketType, options: Options, runtime: Handle) -> Self {
        Self::from(Untyped::open(Definition::of(socket_type), options, runtime.into()))
    }

    /// Replaces every option. Earlier binds and connects keep their guards, or their lack of any: see
    /// [`guard_binds`](Self::guard_binds).
    pub fn replace_options(&self, options: Options) {
        self.core.update_options(|_| options);
    }

    /// Gives each bind those guards of `later` that it lacked when it was made, or at the last
    /// [`commit_binds`](Self::commit_binds). Another call replaces what this one gave.
    pub fn guard_binds(&self, later: impl Fn(&Endpoint) -> Options) {
        for origin in self.core.guarded_origins().iter().filter(|it| it.role == Role::Bind) {
            let later = later(&origin.endpoint);
            self.core.with(|state| state.tighten(origin, &later));
        }
    }

    /// Has each bind keep the guards that it has now.
    pub fn commit_binds(&self) {
        self.core.guarded_origins().iter().for_each(|origin| drop(origin.gate.commit()));
    }

    /// Applies to later binds and connects.
    pub fn set_quirks(&self, quirks: Quirks) {
        let _replaced = self.core.with(|state| mem::replace(&mut state.quirks, quirks));
    }

    /// Applies at once, apart from the routing id, which is for later binds and connects.
    pub fn set_switches(&self, switches: &Switches) {
        self.core.with(|state| {
            state.routing_id = switches.routing_id.clone();
            state.probes = switches.probe;
            if let Some((publisher, _)) = state.pattern_as::<Publisher>() {
                publisher.set_nodrop(switches.nodrop);
                publisher.invert = switches.invert;
                publisher.verbosity = switches.verbosity;
                publisher.approval = switches.approval;
                publisher.welcome = switches.welcome.clone();
            } else if let Some((subscriber, _)) = state.pattern_as::<Subscriber>() {
                subscriber.invert = switches.invert;
                subscriber.is_verbose = switches.verbosity != Verbosity::Distinct;
            } else if let Some((req, _)) = state.pattern_as::<Req>() {
                (req.relaxed, req.correlate) = (switches.relaxed, switches.correlate);
            } else if let Some((rep, _)) = state.pattern_as::<Rep>() {
                rep.relaxed = switches.relaxed;
            } else if let Some((router, _)) = state.pattern_as::<Router>() {
                (router.mandatory, router.handover) = (switches.mandatory, switches.handover);
            }
        });
        self.core.set_conflate(switches.conflate);
    }

    /// Binds on this thread, which blocks while a host name resolves.
    pub fn bind_blocking(&self, endpoint: &str) -> Result<Endpoint, AttachError> {
        let origin = link::origin(&self.core, Role::Bind, parse_endpoint(endpoint)?, |it| it)?;
        link::bind_blocking(&self.core, origin)
    }

    /// Accepts from a socket that already listens on `endpoint`.
    pub fn adopt_at(&self, endpoint: &str, fd: OwnedSocket) -> Result<Endpoint, AttachError> {
        link::adopt(&self.core, Some(parse_endpoint(endpoint)?), fd)
    }

    /// Connects, and on a ROUTER or STREAM names the peer.
    pub fn connect_named(
        &self,
        endpoint: &str,
        peer_name: Option<Bytes>,
    ) -> Result<PeerId, AttachError> {
        link::connect(&self.core, parse_endpoint(endpoint)?, peer_name, |options| options)
    }

    /// The caller must not send on a type that cannot.
    #[inline]
    pub fn try_send_unchecked(&self, message: &Message) -> Result<Delivery, Refusal> {
        self.core.try_send(Body::Message(message))
    }

    /// Sends a message of one frame, if it is small and accepted. If not, use `try_send_unchecked`.
    #[inline]
    pub fn send_lone_frame(&self, frame: &[u8]) -> Option<Delivery> {
        self.core.try_send(Body::small_frame(frame)?).ok()
    }

    /// A copy of a large frame in shared memory, if that is where it should be sent from.
    #[inline]
    pub fn shared_copy(&self, frame: &[u8]) -> Option<Bytes> {
        self.core.pool.copy_of(frame)
    }

    /// The caller sends frames that it expects back once they are written, so a session must not keep those for long.
    pub fn note_caller_buffers(&self) {
        self.core.with(|state| state.pipes.note_caller_buffers());
    }

    /// Moves a message's large frames there.
    #[inline]
    pub fn share_frames(&self, message: &mut Message) {
        self.core.pool.take_in(message);
    }

    /// Whether a message that starts with this frame would be accepted. Room only grows until the
    /// caller sends, so that stays true unless a peer leaves.
    pub fn check_send(&self, first_frame: &[u8]) -> Result<(), Refusal> {
        self.core.with(|state| state.check_send(Some(first_frame)))
    }

    /// The caller must not receive on a type that cannot.
    #[inline]
    pub fn try_recv_unchecked(&self) -> Result<Message, RecvError> {
        self.core.take_unread()
    }

    /// Reads the connections that an earlier wait has borrowed, for a call that does not wait. Returns whether
    /// anything has moved.
    #[inline]
    pub fn glance(&self) -> bool {
        self.core.borrowing.get().glance()
    }

    /// Has the connections read for a caller that waits in its own way.
    pub fn give_back_links(&self) {
        self.core.borrowing.get().give_back();
    }

    /// Makes this one of the sockets of a wait. If that `reads`, it is for input.
    pub fn join(&self, lookout: &mut Lookout, reads: bool) {
        lookout.add(&self.core, reads);
    }

    /// Hands the kernel what it will take of every queue, from this thread.
    pub fn write_now(&self) {
        self.core.with(|state| {
            for id in state.pipes.ids(|pipe| pipe.is_connected()) {
                state.pipes.write_now(id);
            }
        });
    }

    /// Waits for a REQ's reply, or until its connection is lost. Cancelling changes nothing.
    pub async fn reply(&self) -> Result<Message, RequestError> {
        self.core.reply().await
    }

    /// Consumes nothing.
    pub fn readiness(&self) -> Readiness {
        self.core.look(readiness)
    }

    /// Returns the readiness, and has `waker` woken once when a `wanted` direction may have gained:
    /// by a message or by room, but not by the mere progress of a write.
    pub fn watch(&self, watch: &mut Watch, wanted: Readiness, waker: &Waker) -> Readiness {
        self.core.look(|state| {
            let now = readiness(state);
            let reasons =
                [(wanted.readable, WakeReason::Readable), (wanted.writable, WakeReason::Writable)];
            for (waiter, (is_wanted, reason)) in watch.0.iter_mut().zip(reasons) {
                if is_wanted {
                    state.watch(waiter, reason, waker);
                } else {
                    state.cancel(waiter);
                }
            }
            now
        })
    }

    /// Forgets the waker of a watch.
    pub fn unwatch(&self, watch: &mut Watch) {
        watch.0.iter_mut().for_each(|waiter| self.core.cancel(waiter));
    }

    /// For SUB and XSUB. A DISH must use `change_group`.
    pub fn change_subscription(&self, change: Subscription<'_>) -> Result<(), Closed> {
        self.core.change_subscription(change)
    }

    /// For a DISH. Returns whether its groups changed.
    pub fn change_group(&self, change: Subscription<'_>) -> Result<bool, JoinError> {
        self.core.change_group(change)
    }

    /// The peer of a SERVER or PEER that has this [`number`].
    pub fn find_peer(&self, number: u32) -> Option<PeerId> {
        self.core.try_with_pattern(|it: &mut Server, _| it.find(number.try_into().ok()?))?
    }

    /// Whether the peer of a ROUTER that has this routing id has room, if there is one.
    pub fn has_room_for(&self, routing_id: &[u8]) -> Option<bool> {
        self.core.try_with_pattern(|it: &mut Router, pipes| {
            it.look_up(pipes, routing_id).map(|id| pipes[id].outbox.has_room())
        })?
    }

    /// Approves or rejects a topic on a manual XPUB.
    pub fn decide(&self, peer: PeerId, decision: Subscription<'_>) -> Result<(), ApprovalError> {
        let decide = |it: &mut Publisher, pipes: &mut _| it.decide(pipes, peer, decision);
        self.core.try_with_pattern(decide).unwrap_or(Err(ApprovalError::NotManual))
    }

    /// For publishers and subscribers.
    pub fn topic_count(&self) -> Option<usize> {
        (self.core.try_with_pattern(|it: &mut Publisher, _| it.topic_count()))
            .or_else(|| self.core.try_with_pattern(|it: &mut Subscriber, _| it.topic_count()))
    }

    /// How many messages have gone out, and come in, through lanes.
    pub fn carried_by_lanes(&self) -> (u64, u64) {
        self.core.with(|state| state.pipes.lanes.carried)
    }

    /// Calls `observer` with each event as it happens, on any thread and under no lock.
    pub fn observe(&self, observer: Option<crate::event::Observer>) {
        self.core.events.observe(observer);
    }

    /// Frees its addresses and begins to linger before it returns. The future ends with the linger.
    pub fn close_now(&self) -> impl Future<Output = CloseReport> + Send + use<> {
        self.core.begin_close();
        let core = Arc::clone(&self.core);
        async move { core.closed().await }
    }
}

fn readiness(state: &mut State) -> Readiness {
    let readable = state.pattern.can_recv(&mut state.pipes);
    Readiness { readable, writable: state.check_send(None).is_ok() }
}

/// Whether `inproc://name` is bound.
pub fn is_bound(context: &Context, name: &str) -> bool {
    link::is_bound(context, name)
}
