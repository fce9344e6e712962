//! A socket as C sees it: options by number, and one frame at a time.

mod access;
pub mod api;
pub mod draft;
mod endpoints;
mod guards;
mod receiving;
mod sending;
mod single;
mod waiting;

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::pin::pin;
use std::sync::Arc;
use std::task::Waker;

use futures::future::{Either, select};
use zestmq::AnySocket;
use zestmq::raw::{self, Readiness, Watch};
use zestmq::{Message, PeerId, SocketType, Subscription};

use crate::constants::*;
use crate::context::{Context, Membership, inproc_socket};
use crate::errno::{ETERM, Result, ensure};
use crate::foreign::Handle;
use crate::message::Label;
use crate::monitor::Monitor;
use crate::options::{Options, Reading};
use crate::signal::Signal;
pub use access::{Access, Found, Lent};
pub use receiving::Incoming;
pub use single::is_thread_safe;
pub use waiting::{IN, OUT, wait_and_retry};

pub struct Socket {
    engine: AnySocket,
    options: Options,
    /// The frames sent so far of an unfinished message. The engine takes only whole ones.
    staged: Option<Message>,
    incoming: Option<Incoming>,
    /// The peer whose message was read last, which is whom manual subscriptions and most replies are for.
    last_sender: Option<PeerId>,
    last_label: Option<Arc<Label>>,

    /// Raised through `waker` by the engine, and by the context when it shuts down.
    signal: Arc<Signal>,
    waker: Waker,
    watch: Watch,
    wanted: Readiness,
    /// The program has read `ZMQ_FD`, so the signal must be kept ready for its event loop.
    is_exposed: bool,
    /// A call has failed with `ETERM`. Until then options still work, so linger can be cut.
    saw_shutdown: bool,

    /// It has had an endpoint other than inproc.
    uses_network: bool,
    late_guards: guards::LateGuards,
    last_endpoint: String,
    dialled_names: BTreeSet<String>,
    /// The descriptors from `ZMQ_USE_FD`, by the endpoint that they listen on.
    adopted: Vec<(String, c_int, raw::OwnedSocket)>,
    monitor: Arc<Monitor>,
    membership: Membership,
}

impl Handle for Socket {
    const TAG: u32 = u32::from_be_bytes(*b"\xE5zsk");
    const IMPOSTOR: c_int = libc::ENOTSOCK;
}

impl Socket {
    pub fn new(context: &Arc<Context>, socket_type: c_int) -> Result<Self> {
        ensure((ZMQ_PAIR..=ZMQ_CHANNEL).contains(&socket_type), libc::EINVAL)?;
        let signal = Signal::with_followers(is_thread_safe(socket_type))?;
        let membership = context.join(&signal)?;
        let (options, monitor) = (Options::new(socket_type, &context.options()), Arc::default());
        Ok(Self {
            engine: start_engine(&options, &membership, &monitor),
            options,
            staged: None,
            incoming: None,
            last_sender: None,
            last_label: None,
            waker: Arc::clone(&signal).into(),
            signal,
            watch: Watch::default(),
            wanted: Readiness::default(),
            is_exposed: false,
            saw_shutdown: false,
            uses_network: false,
            late_guards: guards::LateGuards::default(),
            last_endpoint: String::new(),
            dialled_names: BTreeSet::new(),
            adopted: Vec::new(),
            monitor,
            membership,
        })
    }

    pub fn socket_type(&self) -> c_int {
        self.options.socket_type
    }

    #[inline]
    pub fn check_alive(&mut self) -> Result<()> {
        if self.membership.context.is_shutting_down() {
            self.saw_shutdown = true;
            return Err(ETERM);
        }
        ensure(!self.membership.context.is_inherited(), ETERM)
    }

    pub fn set_option(&mut self, option: c_int, value: Option<&[u8]>) -> Result<()> {
        ensure(!self.saw_shutdown, ETERM)?;
        let topic = value.unwrap_or_default();
        match option {
            ZMQ_SUBSCRIBE => return self.change_subscription(Subscription::Subscribe(topic)),
            ZMQ_UNSUBSCRIBE => return self.change_subscription(Subscription::Cancel(topic)),
            // It swaps the pattern, so it must come before any bind or connect.
            ZMQ_ROUTER_RAW => ensure(self.last_endpoint.is_empty(), libc::EINVAL)?,
            _ => {}
        }
        self.options.set(option, value)?;
        match option {
            ZMQ_SNDTIMEO | ZMQ_RCVTIMEO => {}
            ZMQ_SNDHWM | ZMQ_RCVHWM | ZMQ_LINGER => {
                self.engine
                    .replace_options(self.options.for_engine(&self.membership.context.names));
            }
            ZMQ_ROUTER_RAW => {
                self.engine = start_engine(&self.options, &self.membership, &self.monitor);
                self.watch = Watch::default();
                self.signal.raise();
            }
            _ if guards::is_guard(option) => self.guard_earlier_binds(option)?,
            _ => self.engine.set_switches(&self.options.switches()),
        }
        Ok(())
    }

    fn change_subscription(&mut self, change: Subscription<'_>) -> Result<()> {
        if self.socket_type() == ZMQ_SUB {
            return self.engine.change_subscription(change).map_err(|_| ETERM);
        }
        ensure(self.options.is_on(ZMQ_XPUB_MANUAL), libc::EINVAL)?;
        // The peer may have left since, which is no error in libzmq.
        let _gone = self.last_sender.map(|peer| self.engine.decide(peer, change));
        Ok(())
    }

    pub fn option(&mut self, option: c_int) -> Result<Reading<'_>> {
        ensure(!self.saw_shutdown, ETERM)?;
        Ok(match option {
            ZMQ_RCVMORE => Reading::State(self.is_mid_message().into()),
            ZMQ_EVENTS => {
                self.acknowledge();
                self.glance();
                Reading::State(self.events()?.into())
            }
            ZMQ_FD => Reading::Descriptor(self.expose()),
            ZMQ_TOPICS_COUNT => {
                let count = self.engine.topic_count().ok_or(libc::EINVAL)?;
                Reading::State(count.try_into().unwrap_or(c_int::MAX))
            }
            ZMQ_THREAD_SAFE => Reading::State(is_thread_safe(self.socket_type()).into()),
            ZMQ_LAST_ENDPOINT => Reading::Text(self.last_endpoint.as_bytes()),
            _ => self.options.get(option)?,
        })
    }

    pub fn stats(&self) -> Result<zestmq::Stats> {
        ensure(!self.membership.context.is_inherited(), ETERM).map(|()| self.engine.stats())
    }

    /// Returns at once, and leaves the lingering to the context's threads.
    pub fn close(self) {
        if self.membership.context.is_inherited() {
            return std::mem::forget(self);
        }
        let _closing = self.membership.context.note_close();
        self.linger();
    }

    fn linger(self) {
        let Self { engine, dialled_names, monitor, membership, .. } = self;
        let closed = engine.close_now();
        membership.runtime.clone().spawn(async move {
            let (closed, shutdown) = (pin!(closed), membership.context.shutdown.wait());
            if let Either::Right((_, closed)) = select(closed, pin!(shutdown)).await {
                let _sink = answer_calls(&dialled_names, &membership);
                _ = closed.await;
            }
            monitor.stop();
        });
    }
}

fn start_engine(options: &Options, membership: &Membership, monitor: &Arc<Monitor>) -> AnySocket {
    let for_engine = options.for_engine(&membership.context.names);
    let engine = AnySocket::on_runtime(options.pattern(), for_engine, membership.runtime.clone());
    engine.set_switches(&options.switches());
    let (monitor, is_unframed) = (Arc::clone(monitor), options.is_unframed());
    engine.observe(Some(Arc::new(move |event| {
        // Plain bytes have no handshake to report.
        if !(is_unframed && matches!(event.kind(), zestmq::EventKind::Ready)) {
            monitor.observe(event);
        }
    })));
    engine
}

/// After shutdown nobody can bind an inproc name, so messages for one would linger in vain. This
/// socket takes those of the names that are free.
fn answer_calls(endpoints: &BTreeSet<String>, membership: &Membership) -> AnySocket {
    let (names, runtime) = (&membership.context.names, &membership.runtime);
    let sink = inproc_socket(SocketType::Pull, zestmq::Options::default(), names, runtime);
    for endpoint in endpoints {
        let _in_use = sink.bind_blocking(endpoint);
    }
    sink
}
