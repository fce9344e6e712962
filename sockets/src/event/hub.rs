//! Hands events to their readers without ever waiting for one.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::{Event, EventKind, Subject};
use crate::lock;
use crate::runtime::budget::{self, Yields};
use crate::runtime::process::PerProcess;

const CAPACITY: usize = 4096;

pub(crate) type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hub(PerProcess<Mutex<Readers>>);

#[derive(Default)]
struct Readers {
    mailboxes: Vec<Weak<SharedMailbox>>,
    observer: Option<Observer>,
    ended: bool,
}

#[derive(Debug, Default)]
struct Mailbox {
    events: VecDeque<Event>,
    missed: u64,
    ended: bool,
    waker: Option<Waker>,
}

#[derive(Debug, Default)]
struct SharedMailbox(PerProcess<Mutex<Mailbox>>);

impl SharedMailbox {
    fn lock(&self) -> MutexGuard<'_, Mailbox> {
        lock(self.0.get_or(|_| Mutex::new(Mailbox { ended: true, ..Mailbox::default() })))
    }
}

impl Hub {
    fn readers(&self) -> MutexGuard<'_, Readers> {
        lock(self.0.get_or(|_| Mutex::new(Readers { ended: true, ..Readers::default() })))
    }

    pub fn subscribe(&self) -> Events {
        let mut readers = self.readers();
        let mailbox = Arc::new(SharedMailbox::default());
        mailbox.lock().ended = readers.ended;
        readers.mailboxes.retain(|mailbox| mailbox.strong_count() > 0);
        readers.mailboxes.push(Arc::downgrade(&mailbox));
        Events(mailbox, Yields::default())
    }

    pub fn observe(&self, observer: Option<Observer>) {
        let replaced = std::mem::replace(&mut self.readers().observer, observer);
        drop(replaced);
    }

    pub fn emit(&self, subject: &Subject, kind: EventKind) {
        let event = Event { kind, subject: subject.clone() };
        match event.kind {
            EventKind::AcceptFailed(_) => tracing::warn!("{event}"),
            EventKind::HandshakeFailed(_) => tracing::info!("{event}"),
            _ => tracing::debug!("{event}"),
        }
        let observer = self.readers().observer.clone();
        if let Some(observer) = observer {
            observer(&event);
        }
        self.update_mailboxes(|mailbox| {
            if mailbox.events.len() == CAPACITY {
                mailbox.events.pop_front();
                mailbox.missed += 1;
            }
            mailbox.events.push_back(event.clone());
        });
    }

    pub fn end(&self) {
        self.readers().ended = true;
        self.update_mailboxes(|mailbox| mailbox.ended = true);
    }

    fn update_mailboxes(&self, update: impl Fn(&mut Mailbox)) {
        let mut wakers = Vec::new();
        for mailbox in self.readers().mailboxes.iter().filter_map(Weak::upgrade) {
            let mut mailbox = mailbox.lock();
            update(&mut mailbox);
            wakers.extend(mailbox.waker.take());
        }
        wakers.into_iter().for_each(Waker::wake);
    }
}

/// A socket's events from the moment of [`Socket::events`](crate::Socket::events) until it has
/// finished closing.
///
/// The socket never waits for this reader. Beyond 4,096 unread events the oldest are dropped, and
/// [`missed`](Self::missed) counts them.
#[derive(Debug)]
pub struct Events(Arc<SharedMailbox>, Yields);

impl Events {
    /// Waits for the next event, or returns `None` after the last. Cancel safe.
    pub async fn recv(&mut self) -> Option<Event> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event> {
        self.0.lock().events.pop_front()
    }

    /// How many events were dropped because this reader fell behind.
    pub fn missed(&self) -> u64 {
        self.0.lock().missed
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if budget::must_yield(&mut self.1, cx.waker()) {
            return Poll::Pending;
        }
        let mut mailbox = self.0.lock();
        if mailbox.events.is_empty() && !mailbox.ended {
            mailbox.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(mailbox.events.pop_front())
    }
}
