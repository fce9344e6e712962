//! Hands out whole messages one frame at a time.

use std::ffi::c_int;

use zestmq::{Message, RecvError};

use super::Socket;
use super::waiting::IN;
use crate::constants::*;
use crate::errno::{EFSM, Result};
use crate::message::Frame;

/// A message that has left the engine, and of which the program has yet to read some or all.
#[derive(Clone)]
pub struct Incoming {
    message: Message,
    read: usize,
    /// The one that had its place when it was [rewound](Socket::rewind).
    next: Option<Box<Incoming>>,
}

impl Socket {
    pub fn is_mid_message(&self) -> bool {
        self.incoming.as_ref().is_some_and(|incoming| incoming.read > 0)
    }

    /// Given that the engine has a message, whether there is one for the program.
    pub(super) fn has_message(&mut self) -> bool {
        self.options.is_on(ZMQ_STREAM_NOTIFY)
            || self.fetch().map(|message| self.put_back(message)).is_ok()
    }

    #[inline(always)]
    fn fetch(&mut self) -> Result<Message> {
        loop {
            return match self.engine.try_recv_unchecked() {
                Ok(notice) if !self.options.is_on(ZMQ_STREAM_NOTIFY) && notice[1].is_empty() => {
                    continue;
                }
                Ok(message) => {
                    self.last_sender = message.peer();
                    Ok(message)
                }
                Err(_)
                    if matches!(
                        self.socket_type(),
                        ZMQ_PUB | ZMQ_PUSH | ZMQ_RADIO | ZMQ_SCATTER
                    ) =>
                {
                    Err(libc::ENOTSUP)
                }
                Err(RecvError::OutOfTurn) => Err(EFSM),
                Err(_) => Err(libc::EAGAIN),
            };
        }
    }

    /// Shows the next frame to `read`: its message, its index, and whether more follow.
    #[inline(always)]
    fn next_frame<T>(
        &mut self,
        flags: c_int,
        read: impl FnOnce(&mut Message, usize, bool) -> Result<T>,
    ) -> Result<T> {
        self.check_alive()?;
        if let Some(incoming) = &mut self.incoming {
            let more = incoming.read + 1 < incoming.message.len();
            let value = read(&mut incoming.message, incoming.read, more)?;
            incoming.read += 1;
            if !more {
                self.incoming = incoming.next.take().map(|next| *next);
            }
            return Ok(value);
        }
        let mut message = match self.fetch() {
            Err(libc::EAGAIN) => self.wait_and_retry(IN, flags, Self::fetch),
            outcome => outcome,
        }?;
        let more = message.len() > 1;
        let outcome = read(&mut message, 0, more);
        if more || outcome.is_err() {
            self.incoming = Some(Incoming { message, read: outcome.is_ok().into(), next: None });
        }
        outcome
    }

    #[inline(always)]
    pub fn receive_with<T>(
        &mut self,
        flags: c_int,
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        self.next_frame(flags, |message, index, _| read(&message[index]))
    }

    #[inline(always)]
    pub fn receive_into(&mut self, frame: &mut Frame, flags: c_int) -> Result<()> {
        let maps_ipv4 = self.options.is_on(ZMQ_IPV6);
        self.next_frame(
            flags,
            #[inline(always)]
            |message, index, more| frame.receive(message, index, more, maps_ipv4),
        )
    }

    /// The next message, or what is left of the present one. Never waits.
    pub fn try_receive_message(&mut self) -> Result<Message> {
        let Some(Incoming { mut message, read, next }) = self.incoming.take() else {
            return self.fetch();
        };
        self.incoming = next.map(|next| *next);
        (0..read).for_each(|_| drop(message.pop_front()));
        Ok(message)
    }

    /// Makes `message` the next to be received.
    pub fn put_back(&mut self, message: Message) {
        let next = self.incoming.take().map(Box::new);
        self.incoming = Some(Incoming { message, read: 0, next });
    }

    /// A copy of what the next receive will read from. Never waits.
    pub fn bookmark(&mut self) -> Result<Incoming> {
        self.check_alive()?;
        let incoming = match self.incoming.take() {
            Some(incoming) => incoming,
            None => Incoming { message: self.fetch()?, read: 0, next: None },
        };
        let bookmark = Incoming { message: incoming.message.clone(), next: None, ..incoming };
        self.incoming = Some(incoming);
        Ok(bookmark)
    }

    /// Undoes the receive that followed [`bookmark`](Self::bookmark).
    pub fn rewind(&mut self, mut bookmark: Incoming) {
        bookmark.next = match self.incoming.take() {
            // The rest of the same message.
            Some(rest) if rest.read > 0 => rest.next,
            other => other.map(Box::new),
        };
        self.incoming = Some(bookmark);
    }
}
