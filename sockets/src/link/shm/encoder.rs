//! Writing references to the frames that are in the socket's shared memory.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use zestmq_shm::Frame;
use zestmq_zmtp::{Command, Encoder, ShmCommand};

use super::Common;
use crate::link::framing::{Encode, Plan};
use crate::lock;
use crate::queue::Queue;
use crate::tuning::{SHM_FROM, WRITE_TURN};

pub(super) struct ShmEncoder {
    plain: Encoder,
    common: Arc<Common>,
    /// The offer that has yet to be written.
    offer: Option<(u8, Arc<OwnedFd>)>,
}

impl ShmEncoder {
    pub fn new(plain: Encoder, common: Arc<Common>) -> Self {
        Self { plain, common, offer: None }
    }

    fn find(&self, body: &[u8]) -> Option<Frame> {
        (body.len() >= SHM_FROM).then(|| self.common.core.pool.find(body))?
    }
}

/// Whether references to `frames` are worth it. Encoding copies the other frames of their messages.
fn is_worth_encoding(messages: &Queue, frames: &[Frame]) -> bool {
    let shared: usize = frames.iter().map(|frame| frame.as_ref().len()).sum();
    shared > 0 && messages.load().wire - shared <= WRITE_TURN
}

impl Encode for ShmEncoder {
    fn is_transparent(&self) -> bool {
        true
    }

    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        match self.find(body).and_then(|frame| lock(&self.common.outstanding).refer_to(frame, more))
        {
            Some(reference) => reference.write(out),
            None => self.plain.frame(body, more, out),
        }
    }

    fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>) {
        self.plain.command(command, out);
    }

    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        self.plain.extension(body, out);
    }

    fn shares_memory(&self) -> bool {
        true
    }

    fn plan(&mut self, messages: &Queue, may_wait: bool) -> Plan {
        let mut frames = Vec::from_iter(messages.pieces().filter_map(|piece| self.find(piece)));
        if !is_worth_encoding(messages, &frames) {
            return Plan::Bytes;
        }
        let mut outstanding = lock(&self.common.outstanding);
        let lacking =
            frames.iter().map(Frame::segment).find(|it| outstanding.number_of(it).is_none());
        if let Some(segment) = lacking
            && let Some(file) = segment.descriptor()
            && let Some(number) = outstanding.offer(segment)
        {
            self.offer = Some((number, file));
        }
        outstanding.is_awaited = may_wait && lacking.is_some() && outstanding.expects_mapping();
        if outstanding.is_awaited {
            return Plan::Wait;
        }
        frames.retain(|frame| outstanding.number_of(frame.segment()).is_some());
        if is_worth_encoding(messages, &frames) { Plan::References } else { Plan::Bytes }
    }

    fn has_own_commands(&self) -> bool {
        self.offer.is_some() || self.common.answers.are_due(None)
    }

    fn own_commands(&mut self, out: &mut Vec<u8>) {
        let due = self.common.answers.take();
        for answer in due.answers {
            answer.write(out);
        }
        if due.has_evictions {
            lock(&self.common.outstanding).withdraw_evicted(out);
        }
        if let Some((number, file)) = self.offer.take() {
            self.common.descriptors.send(file);
            ShmCommand::Map(number).write(out);
        }
    }
}
