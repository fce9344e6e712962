//! Writing a Unix socket, offering a ring once that is busy, and then writing the ring.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use zestmq_shm::{Producer, Ring};

use super::{Local, descriptors, lock};
use crate::system::SEND_FLAGS;

/// A connection is busy once it has made this many calls, at this pace. A slower one's reader would sleep between
/// them, so that each would still cost a system call.
const BUSY_CALLS: u32 = 64;
const BUSY_PACE: Duration = Duration::from_millis(2);

const BELL: &[u8] = &[0];

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    /// It goes with the next write.
    pub descriptor: Option<Arc<OwnedFd>>,
    stage: Stage,
    /// The most that may wait for the peer, if that is less than a ring holds.
    limit: Option<usize>,
    /// How many bytes have gone through the socket.
    count: u64,
}

#[derive(Debug, Default)]
enum Stage {
    #[default]
    Socket,
    /// A dialler counts its calls, from this time on.
    Counting(Instant),
    /// The descriptor has yet to be written.
    Offering(OwnedFd),
    Offered,
    /// The other end begins as soon as it has a ring.
    Accepting,
    Ring(Box<Producer>),
}

impl Outgoing {
    pub fn allow_ring(&mut self, is_dialler: bool) {
        self.stage = if is_dialler { Stage::Counting(Instant::now()) } else { Stage::Accepting };
    }

    /// Begins to write to the ring, if both ends have it.
    #[inline]
    fn begin_ring(&mut self, local: &Local) {
        if let Stage::Offered | Stage::Accepting = self.stage
            && let Some(ring) = local.ring.get()
            && (matches!(self.stage, Stage::Accepting) || ring.peers_start().is_some())
        {
            let capacity = self.limit.unwrap_or(usize::MAX);
            self.stage =
                Stage::Ring(Producer::begin(Arc::clone(ring), self.count, capacity).into());
        }
    }

    #[inline]
    fn producer(&mut self, local: &Local) -> Option<&mut Producer> {
        self.begin_ring(local);
        match &mut self.stage {
            Stage::Ring(producer) => Some(producer),
            _ => None,
        }
    }

    fn consider_ring(&mut self, local: &Local) {
        let Stage::Counting(since) = self.stage else { return };
        if local.calls.load(Relaxed) < BUSY_CALLS {
            return;
        }
        let is_busy = since.elapsed() < BUSY_PACE * local.calls.swap(0, Relaxed);
        self.stage = match is_busy.then(Ring::new) {
            Some(Ok((ring, file))) => {
                local.ring.get_or_init(|| ring);
                Stage::Offering(file)
            }
            // A system-call filter will not change its mind, where a shortage may pass.
            Some(Err(error))
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::Unsupported | ErrorKind::InvalidInput
                ) =>
            {
                Stage::Socket
            }
            _ => Stage::Counting(Instant::now()),
        };
    }

    fn write_socket(&mut self, local: &Local, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let offer = if let Stage::Offering(file) = &self.stage { Some(file) } else { None };
        let Some(file) = self.descriptor.as_deref().or(offer) else {
            return local.socket.write(slices);
        };
        let outcome = local.socket.write_with(|socket| descriptors::send(socket, slices, file));
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            return outcome;
        } else if self.descriptor.take().is_none() {
            self.stage = Stage::Offered;
        }
        // If the descriptor was not the cause of a failure, this fails too.
        outcome.or_else(|_| local.socket.write(slices))
    }
}

impl Local {
    /// A socket that is full wakes its reader anyway, and one that has failed shows that to ours.
    #[cold]
    fn ring_bell(&self) {
        let _ = self.socket.with(|socket| socket.send_with_flags(BELL, SEND_FLAGS));
    }

    /// Tells the peer that its ring has room. This end must have begun, or a bell would be a byte of the stream.
    #[cold]
    pub(super) fn wake_writer(&self) {
        if lock(&self.outgoing).producer(self).is_some() {
            self.ring_bell();
        }
    }

    #[inline]
    pub fn write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut outgoing = lock(&self.outgoing);
        outgoing.begin_ring(self);
        let Outgoing { stage: Stage::Ring(producer), descriptor, .. } = &mut *outgoing else {
            outgoing.consider_ring(self);
            let length = outgoing.write_socket(self, slices)?;
            outgoing.count += length as u64;
            self.count_call(length);
            return Ok(length);
        };
        if let Some(file) = descriptor.take() {
            let _ = self.socket.with(|it| descriptors::send(it, &[IoSlice::new(BELL)], &file));
        }
        let length = producer.write(slices, || self.ring_bell())?;
        if length > 0 || slices.iter().all(|slice| slice.is_empty()) {
            self.holds_memory.store(producer.holds_memory(), Relaxed);
            return Ok(length);
        } else if self.read_bells_now()? {
            return Err(ErrorKind::BrokenPipe.into());
        }
        // Even if there is room by now. It may have heard the reader's bell, so the task must look at both.
        producer.watch();
        Err(ErrorKind::WouldBlock.into())
    }

    /// `None` unless it writes to a ring.
    #[inline]
    pub fn can_write(&self) -> Option<bool> {
        self.ring.get()?;
        lock(&self.outgoing).producer(self).map(Producer::can_write)
    }

    /// After a write that would block, which has asked for a bell.
    pub fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            match self.can_write() {
                None => return self.socket.poll_writable(cx),
                Some(true) => return Poll::Ready(Ok(())),
                Some(false) => {}
            }
            let heard = self.poll_bells(cx)?;
            let has_room = || lock(&self.outgoing).producer(self).is_some_and(|it| it.watch());
            if heard == Poll::Ready(true) || (heard.is_pending() && has_room()) {
                return Poll::Ready(Ok(()));
            } else if heard.is_pending() {
                return Poll::Pending;
            }
        }
    }

    pub fn limit_ring(&self, bytes: usize) {
        let limit = &mut lock(&self.outgoing).limit;
        *limit = Some(bytes.min(limit.unwrap_or(bytes)));
    }

    pub fn rest(&self) {
        if let Some(producer) = lock(&self.outgoing).producer(self) {
            producer.rest();
            self.holds_memory.store(producer.holds_memory(), Relaxed);
        }
    }
}
