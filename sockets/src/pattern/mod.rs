//! What each socket type does with its pipes. Patterns are synchronous and know nothing of tokio.

mod dealer;
mod pair;
mod publisher;
mod pull;
mod push;
mod rep;
mod req;
mod router;
mod stream;
mod subscriber;

use std::any::Any;

pub(crate) use publisher::Publisher;
pub use publisher::{Approval, Verbosity};
pub(crate) use rep::Rep;
pub(crate) use req::Req;
pub(crate) use router::Router;
pub(crate) use subscriber::Subscriber;

use crate::engine::{Origin, Pipes, Refusal};
use crate::peer::Profile;
use crate::{AttachError, Cause, Delivery, DiscardReason, Message, PeerId, SocketType};

pub(crate) fn for_type(socket_type: Option<SocketType>) -> Box<dyn Pattern> {
    match socket_type {
        Some(SocketType::Push) => Box::<push::Push>::default(),
        Some(SocketType::Pull) => Box::<pull::Pull>::default(),
        Some(SocketType::Pub) => Box::new(Publisher::new(false)),
        Some(SocketType::XPub) => Box::new(Publisher::new(true)),
        Some(SocketType::Sub) => Box::new(Subscriber::new(true)),
        Some(SocketType::XSub) => Box::new(Subscriber::new(false)),
        Some(SocketType::Req) => Box::<Req>::default(),
        Some(SocketType::Rep) => Box::<Rep>::default(),
        Some(SocketType::Dealer) => Box::<dealer::Dealer>::default(),
        Some(SocketType::Router) => Box::<Router>::default(),
        Some(SocketType::Pair) => Box::<pair::Pair>::default(),
        None => Box::<stream::Stream>::default(),
        Some(other) => unreachable!("{other} has no pattern"),
    }
}

/// The defaults describe a socket that neither sends nor receives, and admits anyone.
#[allow(unused_variables)]
pub(crate) trait Pattern: Any + Send {
    /// Queues the whole message or nothing.
    fn send(&mut self, pipes: &mut Pipes, message: &Message) -> Result<Delivery, Refusal> {
        Err(Refusal::OutOfTurn)
    }

    /// Does what `send` would for a message of one frame, or nothing if that takes more than
    /// queueing it.
    fn send_frame(&mut self, pipes: &mut Pipes, frame: &[u8]) -> Option<Delivery> {
        None
    }

    /// Whether `send` would accept a message, which starts with `first_frame` if that is known.
    fn check_send(&mut self, pipes: &mut Pipes, first_frame: Option<&[u8]>) -> Result<(), Refusal> {
        Err(Refusal::OutOfTurn)
    }

    fn recv(&mut self, pipes: &mut Pipes) -> Option<Message> {
        None
    }

    /// Whether `recv` can give nothing until the application has sent.
    fn must_send_first(&self) -> bool {
        false
    }

    fn can_recv(&mut self, pipes: &mut Pipes) -> bool {
        false
    }

    /// Opens a lane in each direction in which it would treat every message alike, until the next
    /// change to its pipes or settings.
    fn open_lanes(&mut self, pipes: &mut Pipes) {}

    /// A lane has given the first `count` peers in its fair queue their turn.
    fn end_turns(&mut self, count: usize) {}

    /// Messages have arrived in the pipe's inbox.
    fn readable(&mut self, pipes: &mut Pipes, id: PeerId) {
        pipes.discard_all(id, DiscardReason::Unwanted);
    }

    /// The pipe may have opened, or gained room.
    fn writable(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Whether a second `connect` to one endpoint would only duplicate traffic.
    fn connects_once(&self) -> bool {
        false
    }

    /// Checks a `connect`, and says whether messages can be queued for it without a connection.
    fn check_dial(&self, origin: &Origin) -> Result<bool, AttachError> {
        Ok(true)
    }

    /// A `connect` has got its pipe.
    fn dialling(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Whether it can take another peer.
    fn check_vacancy(&self, pipes: &Pipes) -> Result<(), Cause> {
        Ok(())
    }

    /// The last word on a connection. If it passes, `joined` follows.
    fn admit(&mut self, pipes: &mut Pipes, id: PeerId, peer: &mut Profile) -> Result<(), Cause> {
        Ok(())
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The connection that joined is leaving. What it sent stays in the inbox.
    fn leaving(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The pipe has no connection and nothing in flight. Unless it is open, it may now vanish.
    fn settled(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// Does the next slice of the work that made it set the pipe's `has_chores`.
    fn do_chores(&mut self, pipes: &mut Pipes, id: PeerId) {}

    /// The socket has begun to close, so whatever it holds for the application is discarded.
    fn closing(&mut self, pipes: &mut Pipes) {}

    /// The memory that it holds for peers that left.
    fn backlog(&self) -> usize {
        0
    }

    /// Takes the pipe's connection away from the pattern.
    fn dismiss(&mut self, pipes: &mut Pipes, id: PeerId) {
        if pipes[id].joined {
            self.leaving(pipes, id);
            pipes[id].joined = false;
            pipes.joined -= 1;
        }
    }

    /// Ends the pipe's connection, if it has one.
    fn evict(&mut self, pipes: &mut Pipes, id: PeerId, cause: Cause) {
        if pipes.get(id).is_some() {
            self.dismiss(pipes, id);
            pipes.sever(id, cause);
        }
    }
}
