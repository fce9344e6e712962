//! What each socket type does with its pipes. Patterns are synchronous: they decide where a
//! message goes, and the pipes queue it.

mod dealer;
mod dgram;
mod pair;
mod publisher;
mod pull;
mod rep;
mod req;
mod router;
mod server;
mod stream;
mod subscriber;

use std::any::Any;

use tokio::time::Instant;

pub(crate) use dealer::Dealer;
pub(crate) use dgram::Dgram;
pub(crate) use pair::Pair;
pub(crate) use publisher::Publisher;
pub use publisher::{Approval, Policy, Verbosity};
pub(crate) use pull::Pull;
pub(crate) use rep::Rep;
pub(crate) use req::Req;
pub(crate) use router::Router;
pub(crate) use server::Server;
pub(crate) use stream::Stream;
pub(crate) use subscriber::Subscriber;

use crate::pipes::{Body, Origin, Pipe, Pipes, Refusal, Route, Stage, WakeReason};
use crate::report::peer::Profile;
use crate::{AttachError, Cause, Delivery, Message, PeerId, RecvError};

/// An attempt of a `connect` that gave it no connection.
pub(crate) struct FailedDial<'a> {
    /// The cause, if it got as far as the handshake.
    pub in_handshake: Option<&'a Cause>,
    /// Peers may still come by a bind.
    pub is_listening: bool,
    /// Nobody listens there, so a peer that is away has most likely gone.
    pub is_unheard: bool,
}

#[inline(always)]
fn next_sender(pipes: &mut Pipes, takes_multipart: bool) -> Option<PeerId> {
    if takes_multipart { pipes.next_unread(|_| true) } else { pipes.next_well_formed(1, |_| true) }
}

/// Moves a pipe on, and tells the application if that is the end of a connection and it has asked to know.
fn set_unconnected(pipes: &mut Pipes, id: PeerId, stage: Stage) {
    let farewell = pipes[id].origin.quirks.receive_on_disconnect.clone();
    if pipes.set_stage(id, stage) == Stage::Connected
        && let Some(frame) = farewell
    {
        pipes.announce(id, &frame);
    }
}

/// The defaults describe a socket that admits anyone, receives from its peers in turn, and does
/// not send.
#[allow(unused_variables)]
pub(crate) trait Pattern: Any + Send {
    /// Decides where a message would go, and commits to nothing. `body` may be the first frame
    /// alone, or `None` to ask whether any message could go.
    fn route(&mut self, pipes: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        Err(Refusal::OutOfTurn)
    }

    /// Whether, until the pipes or the settings change, later messages would get the route of the
    /// one just sent, and `sent` would do nothing. Only those with its routing id, if it has one.
    fn repeats(&self, pipes: &Pipes, body: Body<'_>) -> bool {
        false
    }

    /// The message has taken its route. Returns what to tell the application.
    fn sent(&mut self, pipes: &mut Pipes, body: Body<'_>, delivery: Delivery) -> Delivery {
        delivery
    }

    /// If not, such a message from a peer is discarded.
    fn takes_multipart(&self) -> bool {
        true
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        let id = next_sender(pipes, self.takes_multipart())?;
        pipes.take(id)
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        next_sender(pipes, self.takes_multipart()).is_some()
    }

    /// Why `recv` has given nothing. Only `Empty` makes a caller wait.
    fn why_empty(&self) -> &'static RecvError {
        &RecvError::Empty
    }

    /// Opens the lane if `recv` would treat every message alike, until the pipes or settings change.
    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {}

    /// The pipe's inbox has messages, of which `arrived` are new.
    fn readable(&mut self, pipes: &mut Pipes, id: PeerId, arrived: usize) {
        pipes.make_readable(id, arrived);
    }

    /// The pipe may have opened, or gained room.
    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The pipe's writer has come to a snapshot whose next slice must be read.
    fn continue_snapshot(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Messages have expired in the pipe's outbox.
    fn expired(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Checks a `connect`, and says whether messages can be queued for it without a connection.
    fn check_dial(&self, origin: &Origin) -> Result<bool, AttachError> {
        Ok(true)
    }

    /// A `connect` has got its pipe.
    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {}

    fn dial_failed(&mut self, pipes: &mut Pipes, id: PeerId, failure: FailedDial<'_>) {}

    /// Whether it can take another peer.
    fn check_vacancy(&self, pipes: &Pipes) -> Result<(), Cause> {
        Ok(())
    }

    /// The final check of a connection. If it passes, `joined` follows.
    fn admit(&mut self, pipes: &mut Pipes, id: PeerId, peer: &mut Profile) -> Result<(), Cause> {
        Ok(())
    }

    /// The pipe has a new peer, and has become [`Stage::Connected`].
    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The pipe's peer was [`Stage::Away`], and is connected again.
    fn resumed(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Whether it would drop this pipe's messages rather than wait, so that a session need keep no copies.
    fn may_lose(&self, pipe: &Pipe) -> bool {
        false
    }

    /// Whether messages for this peer are also meant for a later one with its credentials and routing id.
    fn has_successors(&self, peer: &Profile) -> bool {
        false
    }

    /// Messages that were queued for one peer have been dealt to another.
    fn dealt(&mut self, pipes: &mut Pipes, from: PeerId, to: PeerId) {}

    /// The pipe's peer is gone for good, or the pipe is closing. It still has its profile, and what it sent
    /// stays in the inbox.
    fn left(&mut self, pipes: &mut Pipes, id: PeerId, cause: &Cause) {}

    /// The pipe has no peer and nothing in flight. Unless it is open, it may now vanish.
    fn detached(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Does the next slice of what it put off with [`Pipes::defer_work`].
    fn work(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The earliest time that anyone gave to [`Pipes::set_alarm`] has come. Later ones are forgotten.
    fn alarm(&mut self, pipes: &mut Pipes, now: Instant) {}

    /// The socket has closed or lost its runtime, and its pipes are about to close.
    fn stopping(&mut self, pipes: &mut Pipes) {}

    /// The socket has begun to close, so whatever it holds for the application is discarded.
    fn closing(&mut self, pipes: &mut Pipes) {}

    /// The memory that it holds for peers that left.
    fn backlog(&self) -> usize {
        0
    }

    // No pattern overrides the rest. They are methods so that each gets its own compiled copy.

    /// Queues the whole message or nothing. `body` is borrowed because copying it stalls the CPU.
    fn send(
        &mut self,
        pipes: &mut Pipes,
        &body: &Body<'_>,
        can_yield: bool,
    ) -> Result<Delivery, Refusal> {
        let route = self.route(pipes, Some(body))?;
        let delivery = pipes.send(route, body, can_yield)?;
        Ok(self.sent(pipes, body, delivery))
    }

    /// Opens whichever lanes can be, after `body` has been sent.
    fn open_lanes(&mut self, pipes: &mut Pipes, body: Body<'_>, delivery: Delivery) {
        if self.repeats(pipes, body)
            && let Ok(route) = self.route(pipes, Some(body))
        {
            pipes.open_outbound_lane(&route, body, delivery.missed());
        }
        self.open_inbound_lane(pipes);
    }

    /// Tells all who wait that the pipe may have opened, or gained room.
    fn offer_room(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes.has_givers() {
            self.deal_to(pipes, id);
        }
        self.writable(pipes, id);
        while let Some(sender) = pipes.next_for_any_pipe() {
            // One that is refused for another reason is woken to find that out.
            let peers = match self.route(pipes, None) {
                Err(Refusal::Full) => break,
                Ok(route) if pipes.awaited(&route).any(|pipe| !pipe.outbox.has_room()) => break,
                route => route.map(|route| route.peers().into()).unwrap_or_default(),
            };
            pipes.grant(sender, peers);
        }
        pipes.grant_room(id);
        pipes.wake(WakeReason::Writable);
    }

    /// Gives the pipe messages of peers that are down.
    fn deal_to(&mut self, pipes: &mut Pipes, id: PeerId) {
        for giver in pipes.deal_to(id) {
            self.dealt(pipes, giver, id);
            self.writable(pipes, giver);
            pipes.remove_if_spent(giver);
        }
    }

    /// Ends the pipe's connection as if that had broken. A session outlives it.
    fn interrupt(&mut self, pipes: &mut Pipes, id: PeerId, cause: Cause) {
        if !pipes.get(id).is_some_and(Pipe::can_resume) {
            return self.disconnect(pipes, id, cause);
        } else if pipes[id].is_connected() {
            set_unconnected(pipes, id, Stage::Away);
        }
        pipes.take_link(id, cause);
        pipes.await_return(id);
    }

    /// Ends the pipe's connection and its session, if it has those. A dialler will make others.
    fn disconnect(&mut self, pipes: &mut Pipes, id: PeerId, cause: Cause) {
        let Some(pipe) = pipes.get(id).filter(|pipe| !pipe.has_ended()) else { return };
        if pipe.is_joined() {
            set_unconnected(pipes, id, Stage::Disconnected);
            self.left(pipes, id, &cause);
        }
        pipes.forget_peer(id, cause);
        self.conclude(pipes, id);
    }

    /// Finishes with a peer that has left, unless a connection has yet to hand its pipe back.
    fn conclude(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes.conclude(id, |peer| self.has_successors(peer)) {
            self.detached(pipes, id);
            self.offer_room(pipes, id);
            pipes.wake_watchers();
            pipes.wake_owner(id);
            if pipes.has_stopped_receiving {
                self.close(pipes, id);
            }
        }
    }

    /// Has the pipe end once its outbox is empty or the linger time is over, and hands what it can to the kernel now.
    fn close(&mut self, pipes: &mut Pipes, id: PeerId) {
        self.close_by_own_deadline(pipes, id);
        pipes.begin_linger(id);
    }

    /// Closes the pipe with no linger time of its own, for a pattern whose alarm will [give up](Pipes::give_up)
    /// on the pipe.
    fn close_by_own_deadline(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes[id].is_closed() {
            return;
        }
        let was_joined = pipes[id].is_joined();
        pipes.set_stage(id, Stage::Closing);
        pipes.say_goodbye(id);
        if was_joined {
            self.left(pipes, id, &Cause::Closed);
        } else if !pipes[id].is_attached() {
            self.detached(pipes, id);
        }
        pipes.write_now(id);
        pipes.wake_link(id);
        pipes.wake_owner(id);
        self.offer_room(pipes, id);
    }
}
