//! Moving messages between a pipe and a UDP socket.
//!
//! A RADIO's datagram holds its group and its body. A DGRAM's is the body alone.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::ReadBuf;
use zestmq_transport::Udp;
use zestmq_zmtp::datagram;

use crate::engine::{Core, State};
use crate::kind::Ability;
use crate::link::carrier::check_needs_no_handshake;
use crate::link::owner::Owner;
use crate::message::datagram::parse_address;
use crate::pipes::{Batch, Effects, Flush, Flushed, Origin, StandIn};
use crate::queue::Queue;
use crate::report::load::Load;
use crate::report::peer::Profile;
use crate::runtime::budget::yield_to_runtime;
use crate::settings::options::or_unlimited;
use crate::{Address, Cause, DiscardReason, Metadata, PeerId, lock};

/// How many datagrams are read or written before others get a turn.
const TURN: usize = 64;
/// More than any datagram has, so that none is cut short.
const READ_SIZE: usize = 64 * 1024;

/// A UDP socket, which its task or a caller uses in turn. Its lock is taken before the socket's.
pub(super) struct Port {
    pub core: Arc<Core>,
    pub address: SocketAddr,
    state: Mutex<PortState>,
}

#[derive(Default)]
struct PortState {
    /// `None` once it is unbound.
    udp: Option<Udp>,
    pipe: Option<PeerId>,
    batch: Batch,
    datagram: Vec<u8>,
}

impl Port {
    pub fn new(core: &Arc<Core>, udp: Udp) -> Arc<Self> {
        let address = udp.address;
        let state = Mutex::new(PortState { udp: Some(udp), ..PortState::default() });
        Arc::new(Self { core: Arc::clone(core), address, state })
    }

    pub fn open_pipe(
        self: &Arc<Self>,
        origin: &Arc<Origin>,
        added: Result<PeerId, Cause>,
    ) -> Result<Arc<Owner>, Cause> {
        let owner = Owner::new(&self.core, added?, origin);
        self.attach(owner.id, origin).map(|()| owner)
    }

    pub fn attach(self: &Arc<Self>, id: PeerId, origin: &Origin) -> Result<(), Cause> {
        lock(&self.state).pipe = Some(id);
        let profile = Profile::new(Address::Udp(self.address), None, Metadata::default());
        let attached = self.core.with(|state| {
            check_needs_no_handshake(&origin.gate.terms())?;
            state.attach(id, profile, self.clone(), None)
        });
        attached.inspect_err(|_| lock(&self.state).pipe = None)?;
        if origin.needs_backstop {
            self.core.cover(id, Arc::downgrade(self) as _);
        }
        Ok(())
    }

    /// Sends what the system will take, and frees the address.
    pub fn close(&self) {
        while self.take_turn() == Flushed::Partly {}
        lock(&self.state).udp = None;
    }

    fn take_turn(&self) -> Flushed {
        let mut effects = Effects::default();
        let flushed = self.write(&mut lock(&self.state), &mut effects);
        effects.run();
        flushed.unwrap_or(Flushed::Everything)
    }

    fn write(&self, port: &mut PortState, effects: &mut Effects) -> Option<Flushed> {
        let (id, mut spent) = (port.pipe?, Vec::new());
        let take = |state: &mut State| {
            state.take_output(id, &mut port.batch, |load| load.messages <= TURN)
        };
        let has_pipe = self.core.with_deferred(effects, take);
        // Commands and welcomes are for connections.
        port.batch.control = Queue::default();
        let (mut written, mut refused, mut flushed) =
            (Load::default(), Load::default(), Flushed::Everything);
        while has_pipe && !port.batch.messages.is_empty() {
            let message = port.batch.messages.measure_first(1);
            match self.send_first(port) {
                Ok(_) => written += message,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    flushed = Flushed::Stalled;
                    break;
                }
                Err(error) => {
                    tracing::debug!(%error, "a datagram was not sent");
                    refused += message;
                }
            }
            port.batch.messages.skip(message.wire, message, &mut spent);
        }
        effects.dispose(spent);
        has_pipe.then(|| {
            self.core.with_deferred(effects, |state| {
                state.dropped(id, refused);
                state.wrote(id, written, flushed)
            })
        })
    }

    fn send_first(&self, port: &mut PortState) -> io::Result<usize> {
        let udp = port.udp.as_ref().ok_or(ErrorKind::NotConnected)?;
        let mut frames = port.batch.messages.frames().map(|frame| frame.body);
        let (first, body) = frames.next().zip(frames.next()).ok_or(ErrorKind::InvalidInput)?;
        if self.core.kind.has(Ability::Groups) {
            port.datagram.clear();
            datagram::write(first, body, &mut port.datagram).ok_or(ErrorKind::InvalidInput)?;
            return udp.try_send(&port.datagram, udp.address);
        }
        let to = match (parse_address(first).ok_or(ErrorKind::InvalidInput)?, udp.address) {
            (SocketAddr::V4(to), SocketAddr::V6(_)) => (to.ip().to_ipv6_mapped(), to.port()).into(),
            (to, _) => to,
        };
        udp.try_send(body, to)
    }
}

impl Flush for Port {
    fn flush(self: Arc<Self>) {
        let flushed = self.take_turn();
        let pipe = lock(&self.state).pipe.filter(|_| flushed != Flushed::Everything);
        if let Some(id) = pipe {
            self.core.with(|state| state.pipes.wake_link(id));
        }
    }
}

impl StandIn for Port {
    fn stand_in(self: Arc<Self>) {
        self.flush();
    }
}

/// The task's hold on a port that has a pipe. Dropping it hands the pipe back.
pub(super) struct Carrying<'a>(pub &'a Port, pub PeerId);

impl Carrying<'_> {
    pub async fn run(self, is_bound: bool) {
        let mut buffer = vec![0; if is_bound { READ_SIZE } else { 0 }];
        poll_fn(|cx| {
            let orders = self.0.core.with(|state| state.orders(self.1, cx.waker()));
            let Some(orders) = orders.filter(|orders| !orders.hang_up) else {
                return Poll::Ready(());
            };
            let has_more_to_write = orders.write && self.poll_write(cx).is_ready();
            if (is_bound && orders.read.is_some() && self.poll_read(cx, &mut buffer).is_ready())
                || has_more_to_write
            {
                yield_to_runtime(cx.waker());
            }
            Poll::Pending
        })
        .await;
    }

    /// Ready if there is more to do.
    fn poll_write(&self, cx: &mut Context<'_>) -> Poll<()> {
        match self.0.take_turn() {
            Flushed::Everything => Poll::Pending,
            Flushed::Partly => Poll::Ready(()),
            Flushed::Stalled => match &lock(&self.0.state).udp {
                Some(udp) => udp.socket.poll_send_ready(cx).map(drop),
                None => Poll::Ready(()),
            },
        }
    }

    /// Ready if there may be more to read.
    fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<()> {
        let (Port { core, state, .. }, id) = (self.0, self.1);
        let (mut messages, mut malformed) = (Queue::default(), Load::default());
        let origin = core.with(|state| Arc::clone(&state.pipes[id].origin));
        let (terminator, has_groups) =
            (origin.quirks.terminate_addresses, core.kind.has(Ability::Groups));
        let largest = or_unlimited(origin.options.max_message_size);
        let (terms, mut filtered) = (origin.gate.terms(), Load::default());
        let mut read_one = || {
            let mut buffer = ReadBuf::new(buffer);
            let received = match &lock(state).udp {
                Some(udp) => ready!(udp.socket.poll_recv_from(cx, &mut buffer)),
                None => return Poll::Pending,
            };
            // Some systems report here that an earlier datagram found nobody.
            let Ok(sender) = received else { return Poll::Ready(()) };
            let (address, bytes) =
                (SocketAddr::new(sender.ip().to_canonical(), sender.port()), buffer.filled());
            if !terms.accept_filter.admits(&Address::Udp(address)) {
                filtered += Load { messages: 1, payload: bytes.len(), wire: 0 };
            } else if !has_groups && bytes.len() <= largest {
                let address = if address.is_ipv4() { address } else { sender };
                messages.push_frame(
                    format!("{address}{}", if terminator { "\0" } else { "" }).as_bytes(),
                    true,
                );
                messages.push_frame(bytes, false);
            } else if has_groups
                && let Some((group, body)) = datagram::parse(bytes)
                && group.len() + body.len() <= largest
            {
                messages.push_frame(group, true);
                messages.push_frame(body, false);
            } else {
                malformed += Load { messages: 1, payload: bytes.len(), wire: 0 };
            }
            Poll::Ready(())
        };
        let has_more = (0..TURN).all(|_| read_one().is_ready());
        core.with(|state| {
            state.pipes.count_skipped(id, malformed, DiscardReason::Malformed);
            state.pipes.count_skipped(id, filtered, DiscardReason::Unwanted);
            if !messages.is_empty() {
                state.deliver(id, &mut messages, false);
            }
        });
        if has_more { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Carrying<'_> {
    fn drop(&mut self) {
        let mut port = lock(&self.0.state);
        let mut unwritten = std::mem::take(&mut port.batch.messages);
        port.pipe = None;
        drop(port);
        self.0.core.with(|state| state.detach(self.1, Cause::Closed, &mut unwritten));
    }
}
