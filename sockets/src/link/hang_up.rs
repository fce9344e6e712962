//! Ending a connection without losing what the peer has yet to read.
//!
//! A closed socket answers any further input, such as a ping, with a reset, which can destroy the
//! messages that are still on their way. So this end says that it has finished, and then reads until
//! the peer says so too.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_lite::FutureExt;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};
use zestmq_transport::{ReadHalf, WriteHalf};

use super::owner::Owner;
use super::reader::Reader;
use super::sorter::Sorter;
use super::stream_io::send;
use super::websocket::WebSocket;
use super::writer::{TaskWriter, Writer};
use crate::Cause;
use crate::runtime::process::spawn;
use crate::tuning::{CHUNK, CLOSING_PATIENCE, FROZEN_AFTER, LAST_WORDS};

/// A drop-in leaves a peer that lives but visibly reads nothing after this long. It also bounds how
/// long a stream is read in the background, once nobody waits for it.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

/// Follows whether the peer has answered every message, and so must have read them all.
#[derive(Default)]
pub(super) struct AnswerCount {
    /// How many messages had left the pipe before this connection, or have been answered on it.
    count: u64,
    /// The peer has sent a message that answers nothing, so its others prove nothing either.
    speaks_first: bool,
}

impl AnswerCount {
    pub fn after(earlier_messages: u64) -> Self {
        Self { count: earlier_messages, speaks_first: false }
    }

    /// Notes messages that `arrived` when the pipe had `accepted` so many for the peer.
    #[inline]
    pub fn note(&mut self, arrived: usize, accepted: u64) {
        self.count += arrived as u64;
        self.speaks_first |= self.count > accepted;
    }

    pub fn has_answered(&self, accepted: u64) -> bool {
        !self.speaks_first && self.count == accepted
    }
}

/// How long a pipe is kept for its peer to hang up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Never,
    /// The peer has every message, and may yet have to read a session's goodbye.
    Briefly,
    /// Nothing shows yet that the peer has read the messages.
    UntilRead,
}

/// A connection that has written all its messages.
pub(super) struct Parting {
    pub reader: Reader,
    pub writer: Arc<Writer>,
    pub descriptor: i64,
    /// The bytes that close a WebSocket.
    pub goodbye: Option<Vec<u8>>,
    pub wait: Wait,
}

impl Parting {
    /// Says goodbye, and keeps the pipe for as long as it has to wait. Reading then goes on in the background.
    /// Returns how the connection has ended.
    pub async fn hang_up(self, owner: &Owner, writer: TaskWriter) -> (TaskWriter, Cause) {
        let mut kept = owner.keep((self, writer), Self::resume);
        let has_hung_up = kept.0.wait(owner).await;
        let (mut parting, writer) = kept.into_inner();
        let is_in_doubt = owner.core.with(|state| state.pipes[owner.id].outbox.is_in_doubt());
        // A session's peer goes on acknowledging, whether or not this process is there to read that.
        if !(has_hung_up || (is_in_doubt && parting.writer.half.ignore_input())) {
            let draining = async move { parting.part(None, &AtomicBool::new(false)).await };
            spawn(&Handle::current(), timeout(LONGEST_DRAIN, draining));
        }
        (writer, if has_hung_up && is_in_doubt { Cause::ClosedByPeer } else { Cause::Closed })
    }

    /// Goes on after its runtime has ended.
    fn resume((parting, writer): (Self, TaskWriter), owner: Arc<Owner>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if parting.writer.half.withdraw() {
                let (writer, cause) = parting.hang_up(&owner, writer).await;
                writer.detach(cause);
            }
        })
    }

    /// Returns whether the peer has hung up, rather than the linger time ended.
    async fn wait(&mut self, owner: &Owner) -> bool {
        let Owner { core, id, origin, .. } = owner;
        let (descriptor, wait, is_heard) = (self.descriptor, self.wait, AtomicBool::new(false));
        let mut parting = pin!(self.part(Some(owner), &is_heard));
        let hung_up = poll_fn(|cx| {
            let is_wanted = core.with(|state| {
                state.orders(*id, cx.waker()).is_some() && state.pipes.options().linger_until_read
            });
            match parting.as_mut().poll(cx) {
                Poll::Pending if wait == Wait::Never || !is_wanted => Poll::Ready(false),
                ended => ended.map(|()| true),
            }
        });
        let given_up = async {
            match origin.quirks.leave_frozen_peers {
                _ if wait == Wait::Briefly => sleep(CLOSING_PATIENCE).await,
                Some(unread) => frozen(&is_heard, || unread(descriptor)).await,
                None => pending().await,
            }
            false
        };
        hung_up.or(given_up).await
    }

    /// Gives the `owner`'s pipe what its session's peer says meanwhile. Cancel safe.
    async fn part(&mut self, owner: Option<&Owner>, is_heard: &AtomicBool) {
        let Self { reader, writer, goodbye, .. } = self;
        let saying_goodbye = async {
            match goodbye {
                // A proxy takes a half-closed stream for a lost one, and drops what it still holds.
                Some(goodbye) => drop(send(&writer.half, goodbye).await),
                None => writer.half.shutdown(),
            }
            pending().await
        };
        let reading = async {
            match owner.filter(|_| reader.input.sorter.has_session) {
                Some(owner) => hear_out(reader, owner).await,
                None => {
                    drain(&mut reader.half, reader.input.websocket.as_deref_mut(), is_heard).await
                }
            }
        };
        saying_goodbye.or(reading).await;
    }
}

/// Reads a session's last acknowledgements, to the end of the stream. They are no sign that a drop-in's peer will
/// ever have read all, and libzmq would not wait for that.
async fn hear_out(reader: &mut Reader, Owner { core, id, .. }: &Owner) {
    loop {
        let sorted = poll_fn(|cx| reader.poll_sort(cx)).await;
        let heard = core.with(|state| reader.input.sorter.deliver(state, *id));
        if sorted.is_err() || heard.is_err() {
            return;
        }
        let Ok(1..) = poll_fn(|cx| reader.poll_read(cx, CHUNK)).await else { return };
    }
}

/// Gives a WebSocket's peer a moment to take the `goodbye` of a connection that has failed.
pub(super) async fn say_last_words(mut reader: ReadHalf, writer: &WriteHalf, mut goodbye: Vec<u8>) {
    let saying = async {
        let _ = send(writer, &mut goodbye).await;
        writer.shutdown();
        drain(&mut reader, None, &AtomicBool::new(false)).await;
    };
    let _ = timeout(LAST_WORDS, saying).await;
}

/// Ends once the peer has neither spoken nor read for a while, or has long not read.
async fn frozen(is_heard: &AtomicBool, unread: impl Fn() -> usize) {
    const LOOK: Duration = Duration::from_millis(100);
    let (mut left, mut last_read, mut last_sign) = (unread(), Instant::now(), Instant::now());
    while last_sign.elapsed() < FROZEN_AFTER && last_read.elapsed() < LONGEST_DRAIN {
        sleep(LOOK).await;
        let before = std::mem::replace(&mut left, unread());
        if left < before {
            last_read = Instant::now();
        }
        if is_heard.swap(false, Relaxed) || left < before {
            last_sign = Instant::now();
        }
    }
}

/// Reads and discards to the end of the stream, or to the frame that closes a WebSocket.
async fn drain(half: &mut ReadHalf, mut websocket: Option<&mut WebSocket>, is_heard: &AtomicBool) {
    const SIZE: usize = 16 * 1024;
    let mut scrap = Vec::with_capacity(SIZE);
    loop {
        if let Some(websocket) = &mut websocket {
            websocket.wrapped.extend_from_slice(&scrap);
            if websocket.unwrap(&mut Vec::new(), &mut Sorter::default()).is_err() {
                return;
            }
        }
        scrap.clear();
        let Ok(1..) = poll_fn(|cx| half.poll_read(cx, &mut scrap, SIZE)).await else { return };
        is_heard.store(true, Relaxed);
    }
}
