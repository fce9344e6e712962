//! Gathers frames into whole messages. As in libzmq, the first frame is the one that can fail.

use std::ffi::c_int;

use zestmq::Message;
use zestmq::raw::{self, Refusal};

use super::Socket;
use super::waiting::OUT;
use crate::constants::*;
use crate::errno::{EFSM, ETERM, Result, ensure};
use crate::message::Outgoing;

/// From this size it pays to ask for room before copying a frame.
const LARGE: usize = 16 * 1024;

impl Socket {
    /// Fails where the socket cannot send whatever its peers do.
    #[inline]
    pub fn check_turn(&self) -> Result<()> {
        match self.socket_type() {
            ZMQ_SUB | ZMQ_PULL | ZMQ_DISH | ZMQ_GATHER => Err(libc::ENOTSUP),
            // The engine's turn has passed, but the program has yet to read the last frame.
            ZMQ_REQ | ZMQ_REP => {
                ensure(self.incoming.is_none() || self.options.is_on(ZMQ_REQ_RELAXED), EFSM)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn send(&mut self, frame: impl Outgoing, flags: c_int) -> Result<()> {
        self.check_alive()?;
        self.check_turn()?;
        let is_whole = flags & ZMQ_SNDMORE == 0 && self.staged.is_none();
        if is_whole && !frame.is_lent() && frame.as_ref().len() < LARGE {
            return match self.engine.send_lone_frame(frame.as_ref()) {
                Some(_) => self.note_sent(),
                None => self.send_message(&frame.into(), flags),
            };
        }
        self.stage(frame, flags)
    }

    #[inline(never)]
    fn stage(&mut self, frame: impl Outgoing, flags: c_int) -> Result<()> {
        let is_first = self.staged.is_none();
        let has_more = flags & ZMQ_SNDMORE != 0;
        // An address, and then a body.
        ensure(self.socket_type() != ZMQ_DGRAM || is_first == has_more, libc::EINVAL)?;
        let is_lone_address = !has_more && matches!(self.socket_type(), ZMQ_ROUTER | ZMQ_STREAM);
        if is_first && !is_lone_address {
            let check = |socket: &mut Self| socket.judge(socket.engine.check_send(frame.as_ref()));
            match check(self) {
                Err(libc::EAGAIN) => self.wait_and_retry(OUT, flags, check),
                outcome => outcome,
            }?;
        }
        let staged = self.staged.take().unwrap_or_default();
        let message = self.with_frame(staged, frame);
        // Plain bytes have no frames, so a routing id and one frame always make a message.
        if has_more && (is_first || !self.options.is_unframed()) {
            self.staged = Some(message);
            return Ok(());
        }
        match self.send_message(&message, flags) {
            outcome if is_first => outcome,
            // The peer that had room has left. libzmq loses such a message with the peer, too.
            Err(libc::EAGAIN | libc::EHOSTUNREACH) => Ok(()),
            Err(libc::EINTR) => {
                // The program will send this frame again.
                let mut frames = message.into_frames();
                frames.pop();
                self.staged = Some(raw::by_reference(frames));
                Err(libc::EINTR)
            }
            outcome => outcome,
        }
    }

    #[inline(always)]
    pub(super) fn with_frame(&self, mut message: Message, frame: impl Outgoing) -> Message {
        if let Some(copy) = self.engine.shared_copy(frame.as_ref()) {
            message.push(copy);
        } else if frame.is_lent() {
            self.engine.note_caller_buffers();
            let mut frames = message.into_frames();
            frames.push(frame.into_frame());
            message = raw::by_reference(frames);
        } else {
            message.push(frame);
        }
        message
    }

    #[inline(always)]
    pub fn send_message(&mut self, message: &Message, flags: c_int) -> Result<()> {
        match self.try_send(message) {
            Err(libc::EAGAIN) => self.wait_and_retry(OUT, flags, |socket| socket.try_send(message)),
            outcome => outcome,
        }
    }

    /// Sends a message that another socket received.
    #[inline(always)]
    pub fn try_forward(&mut self, message: &mut Message) -> Result<()> {
        self.check_turn()?;
        self.engine.share_frames(message);
        self.try_send(message)
    }

    #[inline(always)]
    pub(super) fn try_send(&mut self, message: &Message) -> Result<()> {
        if let Err(refusal) = self.engine.try_send_unchecked(message) {
            return self.judge(Err(refusal));
        }
        self.note_sent()
    }

    #[inline(always)]
    fn note_sent(&mut self) -> Result<()> {
        if self.socket_type() == ZMQ_REQ {
            // A relaxed REQ forgets the rest of the last reply.
            self.incoming = None;
        }
        Ok(())
    }

    fn judge(&self, outcome: std::result::Result<(), Refusal>) -> Result<()> {
        let drops = self.options.is_on(ZMQ_ROUTER_RAW) && !self.options.is_on(ZMQ_ROUTER_MANDATORY);
        match outcome {
            Err(Refusal::Empty | Refusal::Unroutable) if self.socket_type() == ZMQ_DGRAM => {
                Err(libc::EINVAL)
            }
            // A routing id with nothing after it is ignored.
            Ok(()) | Err(Refusal::Empty) => Ok(()),
            Err(Refusal::Unroutable | Refusal::Full) if drops => Ok(()),
            Err(Refusal::Full | Refusal::Writing | Refusal::Stalled) => Err(libc::EAGAIN),
            Err(Refusal::Unroutable) => Err(libc::EHOSTUNREACH),
            Err(Refusal::OutOfTurn) => Err(EFSM),
            Err(Refusal::TooManyBytes | Refusal::TooManyFrames | Refusal::TooLargeForUdp) => {
                Err(libc::EMSGSIZE)
            }
            Err(Refusal::Multipart | Refusal::InvalidGroup) => Err(libc::EINVAL),
            Err(Refusal::Closed | Refusal::NoRuntime) => Err(ETERM),
        }
    }
}
