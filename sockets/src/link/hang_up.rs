//! Ending a connection without losing what the peer has yet to read.
//!
//! A closed socket answers any further input, such as a ping, with a reset, which can destroy the
//! messages that are still on their way. So this end says that it has finished, and then reads until
//! the peer says so too.

use std::future::poll_fn;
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
use super::sorter::Sorter;
use super::stream_io::send;
use super::websocket::WebSocket;
use super::writer::{Lease, Writer};
use crate::runtime::process::spawn;
use crate::tuning::LAST_WORDS;

/// A drop-in takes a peer for frozen after this much silence. It outlasts the common heartbeat of a second.
const FROZEN_AFTER: Duration = Duration::from_millis(1200);
/// A drop-in leaves a peer that lives but visibly reads nothing after this long. It also bounds how
/// long a stream is read in the background, once nobody waits for it.
const LONGEST_DRAIN: Duration = Duration::from_secs(60);

/// Follows whether the peer has answered every message, and so must have read them all.
#[derive(Default)]
pub(super) struct Answers {
    /// How many messages had left the pipe before this connection, or have been answered on it.
    count: u64,
    /// The peer has sent a message that answers nothing, so its others prove nothing either.
    speaks_first: bool,
}

impl Answers {
    pub fn after(earlier_messages: u64) -> Self {
        Self { count: earlier_messages, speaks_first: false }
    }

    /// Notes messages that `arrived` when the pipe had `accepted` so many for the peer.
    #[inline]
    pub fn note(&mut self, arrived: usize, accepted: u64) {
        self.count += arrived as u64;
        self.speaks_first |= self.count > accepted;
    }

    pub fn cover(&self, accepted: u64) -> bool {
        !self.speaks_first && self.count == accepted
    }
}

/// A connection that has written all its messages.
pub(super) struct Parting {
    pub reader: ReadHalf,
    pub writer: Arc<Writer>,
    pub descriptor: i64,
    /// A WebSocket, and the bytes that close it.
    pub websocket: Option<(Box<WebSocket>, Vec<u8>)>,
    /// Nothing shows yet that the peer has read them.
    pub must_wait: bool,
}

impl Parting {
    /// Says goodbye, and keeps the pipe for as long as it has to wait. Reading then goes on in the background.
    pub async fn hang_up(self, owner: &Owner, lease: Lease) -> Lease {
        let mut kept = owner.keep((self, lease), Self::resume);
        let has_hung_up = kept.0.wait(owner).await;
        let (mut parting, lease) = kept.into_inner();
        if !has_hung_up {
            let draining = async move { parting.part(&AtomicBool::new(false)).await };
            spawn(&Handle::current(), timeout(LONGEST_DRAIN, draining));
        }
        lease
    }

    /// Goes on after its runtime has ended.
    fn resume((mut parting, lease): (Self, Lease), owner: Arc<Owner>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if parting.reader.move_to_this_runtime(&parting.writer.half).is_ok() {
                parting.hang_up(&owner, lease).await;
            }
        })
    }

    /// Returns whether the peer has hung up, rather than the linger time ended.
    async fn wait(&mut self, Owner { core, id, origin, .. }: &Owner) -> bool {
        let (descriptor, must_wait, is_heard) =
            (self.descriptor, self.must_wait, AtomicBool::new(false));
        let mut parting = pin!(self.part(&is_heard));
        let hung_up = poll_fn(|cx| {
            let is_wanted = core.with(|state| {
                state.orders(*id, cx.waker()).is_some() && state.pipes.options().linger_until_read
            });
            match parting.as_mut().poll(cx) {
                Poll::Pending if !(must_wait && is_wanted) => Poll::Ready(false),
                ended => ended.map(|()| true),
            }
        });
        match origin.quirks.leave_frozen_peers {
            Some(unread) => hung_up.or(frozen(&is_heard, || unread(descriptor))).await,
            None => hung_up.await,
        }
    }

    /// Cancel safe.
    async fn part(&mut self, is_heard: &AtomicBool) {
        let Self { reader, writer, websocket, .. } = self;
        let (websocket, goodbye) =
            websocket.as_mut().map(|(it, goodbye)| (&mut **it, goodbye)).unzip();
        let saying_goodbye = async {
            match goodbye {
                // A proxy takes a half-closed stream for a lost one, and drops what it still holds.
                Some(goodbye) => drop(send(&writer.half, goodbye).await),
                None => writer.half.shutdown(),
            }
            std::future::pending().await
        };
        saying_goodbye.or(drain(reader, websocket, is_heard)).await;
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

/// Ends, with false, once the peer has neither spoken nor read for a while, or has long not read.
async fn frozen(is_heard: &AtomicBool, unread: impl Fn() -> usize) -> bool {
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
    false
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
