//! `zmq_socket_monitor`: a socket's events, as messages on an inproc PAIR.

mod translate;

use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use zestmq::raw::{self, Quirks, Readiness, Watch};
use zestmq::{Address, AttachError, Event, EventKind, Message, SocketType};

use crate::constants::ZMQ_EVENT_MONITOR_STOPPED;
use crate::context::Membership;
use crate::lock;

/// How many events wait for a reader that is late or slow. Further ones are dropped, where libzmq
/// would stall all its connections.
const BACKLOG: usize = 65_536;

/// Idle until it is started.
#[derive(Default)]
pub struct Monitor(Mutex<Option<Outlet>>);

struct Outlet {
    pair: raw::Socket,
    runtime: Handle,
    wanted: c_int,
    waiting: VecDeque<Message>,
    /// Runs while events are waiting.
    courier: Option<JoinHandle<()>>,
    /// What to report for refusals that are about to be announced.
    explanations: Vec<(Address, (c_int, c_int))>,
}

impl Monitor {
    pub fn start(
        &self,
        endpoint: &str,
        wanted: c_int,
        membership: &Membership,
    ) -> Result<(), AttachError> {
        self.stop();
        let names = membership.context.names.clone();
        let options = zestmq::Options::default().context(names).linger(Duration::ZERO);
        let runtime = membership.runtime.clone();
        let pair = raw::Socket::new(Some(SocketType::Pair), options, runtime.clone());
        pair.set_quirks(Quirks { any_type_over_inproc: true, ..Quirks::default() });
        pair.bind(endpoint)?;
        let (waiting, courier, explanations) = Default::default();
        *lock(&self.0) = Some(Outlet { pair, runtime, wanted, waiting, courier, explanations });
        Ok(())
    }

    pub fn stop(&self) {
        let Some(mut outlet) = lock(&self.0).take() else { return };
        outlet.courier.take().inspect(JoinHandle::abort);
        // The reader gets all that waits, whatever its high-water mark.
        outlet.pair.set_options(zestmq::Options::default().send_hwm(0).linger(Duration::ZERO));
        outlet.post(ZMQ_EVENT_MONITOR_STOPPED, 0, "");
    }

    pub fn report(self: &Arc<Self>, event: c_int, value: c_int, endpoint: &str) {
        if let Some(outlet) = &mut *lock(&self.0) {
            outlet.post(event, value, endpoint);
            if !outlet.waiting.is_empty() && outlet.courier.is_none() {
                outlet.courier = Some(outlet.runtime.spawn(Arc::clone(self).deliver_later()));
            }
        }
    }

    /// Has the coming refusal of the peer at `address` reported as this event and value.
    pub fn explain_refusal(&self, address: &Address, report: (c_int, c_int)) {
        if let Some(outlet) = &mut *lock(&self.0) {
            outlet.explanations.push((address.clone(), report));
        }
    }

    pub fn observe(self: &Arc<Self>, event: &Event) {
        if event.endpoint().inproc_name().is_some() {
            return;
        }
        let endpoint = event.endpoint().to_string();
        for (code, value) in translate::events(event, self.take_explanation(event)) {
            self.report(code, value, &endpoint);
        }
    }

    fn take_explanation(&self, event: &Event) -> Option<(c_int, c_int)> {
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
            outlet.pair.watch(
                &mut watch,
                Readiness { readable: false, writable: true },
                cx.waker(),
            );
            outlet.flush();
            if !outlet.waiting.is_empty() {
                return Poll::Pending;
            }
            outlet.pair.unwatch(&mut watch);
            outlet.courier = None;
            Poll::Ready(())
        })
        .await;
    }
}

impl Outlet {
    fn post(&mut self, event: c_int, value: c_int, endpoint: &str) {
        let has_room = self.waiting.len() < BACKLOG || event == ZMQ_EVENT_MONITOR_STOPPED;
        if self.wanted & event != 0 && has_room {
            let head = [&(event as u16).to_ne_bytes()[..], &value.to_ne_bytes()].concat();
            self.waiting.push_back((head, endpoint).into());
        }
        self.flush();
    }

    fn flush(&mut self) {
        while self.waiting.pop_front_if(|event| self.pair.try_send(event).is_ok()).is_some() {}
    }
}
