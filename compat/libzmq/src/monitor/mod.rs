//! `zmq_socket_monitor`: a socket's events, as messages on an inproc socket.

mod ends;
mod translate;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use zestmq::raw::{Readiness, Watch};
use zestmq::{Address, AttachError, Event, EventKind, Message, Peer, SocketType};

use crate::constants::*;
use crate::context::{Membership, inproc_socket};
use crate::errno::{self, ensure};
use crate::lock;
use ends::Ends;
pub use translate::Report;

/// How many events wait for a reader that is late or slow. Further ones are dropped, where libzmq
/// would stall all its connections.
const BACKLOG: usize = 65_536;

/// Idle until it is started.
#[derive(Default)]
pub struct Monitor(Mutex<Option<Outlet>>);

/// Which events a program wants, and how.
#[derive(Clone, Copy)]
pub struct Format {
    events: u64,
    has_both_ends: bool,
    socket_type: SocketType,
}

impl Format {
    pub fn new(events: u64, version: c_int, socket_type: c_int) -> errno::Result<Self> {
        ensure(version == 2 || (version == 1 && events <= ZMQ_EVENT_ALL as u64), libc::EINVAL)?;
        let socket_type = match socket_type {
            ZMQ_PAIR => SocketType::Pair,
            ZMQ_PUB => SocketType::Pub,
            ZMQ_PUSH => SocketType::Push,
            _ => return Err(libc::EINVAL),
        };
        Ok(Self { events, has_both_ends: version == 2, socket_type })
    }
}

struct Outlet {
    socket: zestmq::AnySocket,
    runtime: Handle,
    format: Format,
    ends: Ends,
    waiting: VecDeque<Message>,
    /// Runs while events are waiting.
    courier: Option<JoinHandle<()>>,
    /// What to report for refusals that are about to be announced.
    explanations: Vec<(Address, Report)>,
}

impl Monitor {
    pub fn start(
        &self,
        endpoint: &str,
        format: Format,
        membership: &Membership,
    ) -> Result<(), AttachError> {
        self.stop();
        let (names, runtime) = (&membership.context.names, membership.runtime.clone());
        let options = zestmq::Options::default().linger(Duration::ZERO);
        let socket = inproc_socket(format.socket_type, options, names, &runtime);
        socket.bind_blocking(endpoint)?;
        let (ends, waiting, courier, explanations) = Default::default();
        *lock(&self.0) =
            Some(Outlet { socket, runtime, format, ends, waiting, courier, explanations });
        Ok(())
    }

    pub fn stop(&self) {
        let Some(mut outlet) = lock(&self.0).take() else { return };
        outlet.courier.take().inspect(JoinHandle::abort);
        // The reader gets all that waits, whatever its high-water mark.
        outlet
            .socket
            .replace_options(zestmq::Options::default().send_hwm(0).linger(Duration::ZERO));
        outlet.post(ZMQ_EVENT_MONITOR_STOPPED, &[0], "", &Default::default());
    }

    fn with_outlet<T>(self: &Arc<Self>, post: impl FnOnce(&mut Outlet) -> T) -> Option<T> {
        let mut outlet = lock(&self.0);
        let outlet = outlet.as_mut()?;
        let result = post(outlet);
        if !outlet.waiting.is_empty() && outlet.courier.is_none() {
            outlet.courier = Some(outlet.runtime.spawn(Arc::clone(self).deliver_later()));
        }
        Some(result)
    }

    pub fn report_failed_bind(self: &Arc<Self>, code: c_int, address: &str) {
        let ends = [address.to_owned(), String::new()];
        self.with_outlet(|it| it.post(ZMQ_EVENT_BIND_FAILED, &[code as u64], address, &ends));
    }

    pub fn report_queues(self: &Arc<Self>, peers: &[Peer], hwm: u64) -> errno::Result<()> {
        let reported = self.with_outlet(|outlet| {
            ensure(outlet.format.events & ZMQ_EVENT_PIPES_STATS as u64 != 0, libc::EINVAL)?;
            for peer in peers {
                let (stats, ends) = (
                    peer.stats(),
                    outlet.ends.of(Some(peer.id()), peer.endpoint(), peer.address()),
                );
                // A libzmq sender hears of room only in halves, and programs compare this with the mark.
                let queued = stats.queued().messages();
                let queued = if queued > hwm / 2 { queued.max(hwm) } else { queued };
                let values = [queued, stats.unread().messages()];
                outlet.post(ZMQ_EVENT_PIPES_STATS, &values, "", &ends);
            }
            ensure(!peers.is_empty(), libc::EAGAIN)
        });
        reported.unwrap_or(Err(libc::EINVAL))
    }

    /// Has the coming refusal of the peer at `address` reported as this event and value.
    pub fn explain_refusal(&self, address: &Address, report: Report) {
        if let Some(outlet) = &mut *lock(&self.0) {
            outlet.explanations.push((address.clone(), report));
        }
    }

    pub fn observe(self: &Arc<Self>, event: &Event) {
        if event.endpoint().inproc_name().is_some() {
            return;
        }
        let explanation = self.take_explanation(event);
        self.with_outlet(|outlet| {
            let ends = if outlet.format.has_both_ends {
                outlet.ends.note(event)
            } else {
                Default::default()
            };
            for (code, value) in translate::events(event, explanation) {
                outlet.post(code, &[value as u64], &event.endpoint().to_string(), &ends);
            }
        });
    }

    fn take_explanation(&self, event: &Event) -> Option<Report> {
        let address =
            event.address().filter(|_| matches!(event.kind(), EventKind::HandshakeFailed(_)))?;
        let mut outlet = lock(&self.0);
        let explanations = &mut outlet.as_mut()?.explanations;
        let index = explanations.iter().position(|(other, _)| other == address)?;
        Some(explanations.remove(index).1)
    }

    async fn deliver_later(self: Arc<Self>) {
        let mut watch = Watch::default();
        poll_fn(|cx| {
            let mut guard = lock(&self.0);
            let Some(outlet) = guard.as_mut() else { return Poll::Ready(()) };
            outlet.socket.watch(
                &mut watch,
                Readiness { readable: false, writable: true },
                cx.waker(),
            );
            outlet.flush();
            if !outlet.waiting.is_empty() {
                return Poll::Pending;
            }
            outlet.socket.unwatch(&mut watch);
            outlet.courier = None;
            Poll::Ready(())
        })
        .await;
    }
}

impl Outlet {
    /// Version 1 names the `endpoint`, and version 2 the local and the remote end.
    fn post(&mut self, event: c_int, values: &[u64], endpoint: &str, ends: &[String; 2]) {
        let has_room = self.waiting.len() < BACKLOG || event == ZMQ_EVENT_MONITOR_STOPPED;
        if self.format.events & event as u64 != 0 && has_room {
            self.waiting.push_back(if self.format.has_both_ends {
                let numbers =
                    [event as u64, values.len() as u64].into_iter().chain(values.iter().copied());
                let mut message: Message = numbers.map(u64::to_ne_bytes).collect();
                message.extend(ends.iter().map(String::as_str));
                message
            } else {
                let head = [&(event as u16).to_ne_bytes()[..], &(values[0] as u32).to_ne_bytes()];
                (head.concat(), endpoint).into()
            });
        }
        self.flush();
    }

    fn flush(&mut self) {
        while self
            .waiting
            .front_mut()
            .is_some_and(|event| self.socket.try_send_unchecked(event).is_ok())
        {
            self.waiting.pop_front();
        }
    }
}
