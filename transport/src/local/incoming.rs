//! Reading a Unix socket, and then the ring that takes its place.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use socket2::Socket;
use tokio::task::coop;
use zestmq_shm::{Consumer, Ring};

use super::{Local, descriptors, lock};
use crate::socket::append;

/// A read that may bring a descriptor needs its buffer cleared first.
const LONGEST_READ: usize = 64 * 1024;
/// More than a socket holds. A peer that follows the protocol adds nothing once this end writes to the ring.
const MOST_EARLY: usize = 16 << 20;
/// The most reads for emptying the socket of bells. A peer rings only once each time that it is asked to.
const MOST_BELL_READS: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Incoming {
    pub takes_ring: bool,
    pub takes_descriptors: bool,
    pub descriptor: Option<OwnedFd>,
    /// Bytes of the stream that were in the way of a bell.
    early: Vec<u8>,
    /// The socket has ended or failed.
    has_ended: bool,
}

impl Incoming {
    /// Takes the bells off the `length` bytes that were just appended. Returns how many bytes are left.
    fn strip_bells(&mut self, local: &Local, buffer: &mut Vec<u8>, length: usize) -> usize {
        // The peer says where it has begun before it rings, so this must be read after the socket.
        let start = local.ring.get().and_then(|ring| ring.peers_start()).unwrap_or(u64::MAX);
        let before = local.received.fetch_add(length as u64, Relaxed);
        let kept = start.saturating_sub(before).min(length as u64) as usize;
        buffer.truncate(buffer.len() - (length - kept));
        self.has_ended |= length == 0;
        local.count_call(length);
        kept
    }

    fn accept(&mut self, local: &Local, file: OwnedFd) -> io::Result<()> {
        if self.takes_ring && Ring::is_offer(&file) {
            self.takes_ring = false;
            // If it cannot be mapped, this end never begins, and so neither does the peer.
            let _ = Ring::open(&file).map(|ring| local.ring.set(ring));
        } else if self.takes_descriptors && self.descriptor.replace(file).is_some() {
            return Err(io::Error::other("the peer sent more descriptors than it uses"));
        }
        Ok(())
    }

    /// Reads once. Returns how many bytes of the stream it has appended, and whether it has left nothing.
    fn receive(
        &mut self,
        local: &Local,
        socket: &Socket,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> io::Result<(usize, bool)> {
        let mut is_drained = false;
        let length = append(buffer, room, |room| {
            let length;
            (length, is_drained) = descriptors::receive(socket, room, |it| self.accept(local, it))?;
            Ok(length)
        })?;
        Ok((self.strip_bells(local, buffer, length), is_drained))
    }
}

impl Local {
    /// Empties the socket of bells. Returns whether it has ended, and whether it has left nothing.
    fn read_bells(&self, incoming: &mut Incoming, socket: &Socket) -> io::Result<(bool, bool)> {
        let mut early = std::mem::take(&mut incoming.early);
        let room = if self.reads_ring.load(Relaxed) { 64 } else { LONGEST_READ };
        let mut outcome = Ok(false);
        for _ in 0..MOST_BELL_READS {
            outcome = match incoming.receive(self, socket, &mut early, room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(true),
                // A peer that closes with a bell unheard resets the socket, and its ring is whole all the same.
                Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                    incoming.has_ended = true;
                    Ok(true)
                }
                _ if early.len() > MOST_EARLY => Err(io::Error::other("the peer ignores the ring")),
                outcome => outcome.map(|(_, is_drained)| is_drained),
            };
            if incoming.has_ended || !matches!(outcome, Ok(false)) {
                break;
            }
        }
        if matches!(outcome, Ok(false)) && !incoming.has_ended && self.reads_ring.load(Relaxed) {
            outcome = Err(io::Error::other("the peer sends wake-ups without end"));
        }
        incoming.has_ended |= outcome.is_err();
        if !early.is_empty() {
            self.has_early_bytes.store(true, Relaxed);
            incoming.early = early;
        }
        Ok((incoming.has_ended, outcome? && !incoming.has_ended))
    }

    /// Returns whether the socket has ended.
    pub(super) fn read_bells_now(&self) -> io::Result<bool> {
        let incoming = &mut *lock(&self.incoming);
        self.socket.with(|socket| self.read_bells(incoming, socket)).map(|(has_ended, _)| has_ended)
    }

    /// Waits for a bell, and empties the socket of bells. Returns whether the socket has ended.
    pub(super) fn poll_bells(&self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let turn = ready!(coop::poll_proceed(cx));
        let incoming = &mut *lock(&self.incoming);
        let has_ended = ready!(self.socket.poll_read_with(cx, |it| self.read_bells(incoming, it)));
        turn.made_progress();
        Poll::Ready(has_ended)
    }
}

#[derive(Debug)]
pub(crate) struct LocalReader {
    pub local: Arc<Local>,
    consumer: Option<Consumer>,
}

impl LocalReader {
    pub fn new(local: Arc<Local>) -> Self {
        Self { local, consumer: None }
    }

    /// With no context it asks the system, and `Pending` means that the socket becomes readable when there is more.
    #[inline]
    pub fn read(
        &mut self,
        mut cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        while self.consumer.is_none() {
            if let Some(length) = ready!(self.read_socket(cx.as_deref_mut(), buffer, room))? {
                return Poll::Ready(Ok(length));
            }
        }
        let Self { local, consumer: Some(consumer) } = self else { unreachable!() };
        let turn = match &mut cx {
            Some(cx) => Some(ready!(coop::poll_proceed(cx))),
            None => None,
        };
        let mut has_ended = false;
        loop {
            let length = consumer.read(buffer, room, || local.wake_writer())?;
            if length > 0 || has_ended {
                if let Some(turn) = turn {
                    turn.made_progress();
                }
                return Poll::Ready(Ok(length));
            }
            // A bell that is heard after the watch could be the one that it asked for.
            let heard = match &mut cx {
                Some(cx) => local.poll_bells(cx)?,
                None => Poll::Ready(local.read_bells_now()?),
            };
            has_ended = heard == Poll::Ready(true);
            if !(has_ended || (cx.is_some() && heard.is_ready()) || consumer.watch()) {
                return Poll::Pending;
            }
        }
    }

    /// Returns `None` if it has found only bells, or the start of the ring.
    fn read_socket(
        &mut self,
        cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<Option<usize>>> {
        let (local, mut incoming) = (&*self.local, lock(&self.local.incoming));
        if !incoming.early.is_empty() {
            let length = room.min(incoming.early.len());
            buffer.extend(incoming.early.drain(..length));
            if incoming.early.is_empty() {
                incoming.early = Vec::new();
                local.has_early_bytes.store(false, Relaxed);
            }
            return Poll::Ready(Ok(Some(length)));
        } else if let Some(ring) = local.ring.get().filter(|ring| local.is_past_socket(ring)) {
            self.consumer = Some(Consumer::new(Arc::clone(ring)));
            local.reads_ring.store(true, Relaxed);
            return Poll::Ready(Ok(None));
        } else if incoming.has_ended {
            return Poll::Ready(Ok(Some(0)));
        }
        let expects_descriptors = incoming.takes_ring || incoming.takes_descriptors;
        let mut receive =
            |socket: &Socket| incoming.receive(local, socket, buffer, room.min(LONGEST_READ));
        let length = match cx {
            Some(cx) if expects_descriptors => ready!(local.socket.poll_read_with(cx, receive))?,
            Some(cx) => {
                let length = ready!(local.socket.poll_read(cx, buffer, room))?;
                incoming.strip_bells(local, buffer, length)
            }
            None => match local.socket.with(&mut receive) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Poll::Pending,
                outcome => outcome?.0,
            },
        };
        Poll::Ready(Ok((length > 0).then_some(length)))
    }
}
