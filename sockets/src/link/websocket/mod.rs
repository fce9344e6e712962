//! The framing of `ws://` and `wss://`: ZMTP's frames, each wrapped in a WebSocket message.

use std::cmp::min_by_key;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use zestmq_transport::Stream;
use zestmq_zmtp::zws::{Acceptor, Dialler, Ending, Terms, Unwrapper, Wrapper};
use zestmq_zmtp::{Command, Config, Encoder, Handshake, Limit, Limits, Metadata};

use super::framing::Encode;
use super::sorter::Sorter;
use super::stream_io::{receive, send};
use crate::kind::{Ability, Definition};
use crate::pipes::{Origin, Role};
use crate::queue::Buffer;
use crate::report::peer::SEALED_PING_PROPERTY;
use crate::settings::options::or_unlimited;
use crate::{Cause, Options, lock};

/// A ping that carries a TTL has ZMTP's PING command as its payload.
const PING: &[u8] = b"\x04PING";
/// What CURVE and the name of a command add to a frame or a topic.
const OVERHEAD: u64 = 33 + 10;

/// One connection's WebSocket, and what it has read that is not yet ZMTP.
pub(super) struct WebSocket {
    wrapper: Wrapper,
    unwrapper: Unwrapper,
    pub wrapped: Buffer,
    is_bare: bool,
    /// Present if heartbeats go inside the cipher. WebSocket's own pings are then only answered.
    owed_pong: Option<OwedPong>,
}

/// The payload of the latest ping that has no answer yet. RFC 6455 lets earlier ones go without.
type OwedPong = Arc<Mutex<Option<Vec<u8>>>>;

fn is_owed(pong: Option<&OwedPong>) -> bool {
    pong.is_some_and(|pong| lock(pong).is_some())
}

/// The frame that ends a WebSocket, and tells the peer why.
pub(super) fn close_frame(origin: &Origin, cause: &Cause) -> Vec<u8> {
    let ending = match cause {
        Cause::Closed | Cause::ClosedByPeer => Ending::Normal,
        Cause::Protocol(_) => Ending::BrokeProtocol,
        Cause::Limit(Limit::MessageSize(_) | Limit::FrameSize(_) | Limit::HandshakeSize(_)) => {
            Ending::TooLarge
        }
        _ => Ending::Refused,
    };
    let reason = if ending == Ending::Normal { String::new() } else { cause.to_string() };
    let mut frame = Vec::new();
    Wrapper::new(origin.role == Role::Connect).close(ending, &reason, &mut frame);
    frame
}

impl WebSocket {
    /// Does the HTTP upgrade, and starts the handshake that follows it.
    pub async fn open(
        origin: &Origin,
        options: &Options,
        stream: &mut Stream,
        mut config: Config,
        output: &mut Vec<u8>,
    ) -> Result<(Box<Self>, Handshake), Cause> {
        let Origin { endpoint, quirks, .. } = origin;
        if config.mechanism.name() == "CURVE" && origin.options.extensions {
            config.metadata.insert(SEALED_PING_PROPERTY, b"1");
        }
        let (is_client, mut head, mut input) =
            (origin.role == Role::Connect, Vec::new(), Vec::new());
        let path = endpoint.websocket_path().unwrap_or_default();
        let dialler = is_client
            .then(|| Dialler::start(&url(origin, path), &config, &mut head))
            .transpose()?;
        let path = if quirks.any_websocket_path { "/" } else { path };
        let acceptor = Acceptor::new(path, &options.allowed_origins, &config);
        let terms = loop {
            let progress = match &dialler {
                Some(dialler) => dialler.advance(&mut input),
                None => acceptor.advance(&mut input, &mut head),
            };
            let sent = send(&stream.writer, &mut head).await;
            if let Some(terms) = progress? {
                break sent.map(|()| terms)?;
            } else if receive(&mut stream.reader, &mut input).await? == 0 {
                return Err(Cause::ClosedByPeer);
            }
        };
        let (mut unwrapper, most) = (Unwrapper::new(is_client), config.limits.handshake_size);
        unwrapper.hold_up_to(most as u64, Limit::HandshakeSize(most));
        let (wrapper, is_bare) = (Wrapper::new(is_client), terms == Terms::Bare);
        let it = Self { wrapper, unwrapper, wrapped: input.into(), is_bare, owed_pong: None };
        Ok((Box::new(it), Handshake::over_websocket(config, terms, output)?))
    }

    /// Whether the peer has no handshake, as a web page has none.
    pub fn is_bare(&self) -> bool {
        self.is_bare
    }

    pub fn seals_heartbeats(&self) -> bool {
        self.owed_pong.is_some()
    }

    pub fn owes_pong(&self) -> bool {
        is_owed(self.owed_pong.as_ref())
    }

    /// Wraps what a handshake has to send.
    pub fn wrap(&self, output: &mut Vec<u8>) {
        self.wrapper.wrap(&std::mem::take(output), output);
    }

    /// Ends the handshake.
    pub fn encoder(
        &mut self,
        zmtp: Encoder,
        announced: &Metadata,
        kind: &Definition,
        origin: &Origin,
    ) -> Box<dyn Encode> {
        let (most, limit) = most_fragmented(kind, origin);
        self.unwrapper.hold_up_to(most.saturating_add(OVERHEAD), limit);
        // libzmq ignores ZMTP's pings over a WebSocket.
        let seals_heartbeats = origin.options.extensions
            && !zmtp.is_transparent()
            && announced.get(SEALED_PING_PROPERTY).is_some();
        self.owed_pong = seals_heartbeats.then(OwedPong::default);
        Box::new(Wrapping { wrapper: self.wrapper, zmtp, owed_pong: self.owed_pong.clone() })
    }

    /// Appends the ZMTP in what has been read, and tells the sorter of pings.
    pub fn unwrap(&mut self, zmtp: &mut Vec<u8>, sorter: &mut Sorter) -> Result<(), Cause> {
        let wrapped = std::mem::take(&mut self.wrapped);
        self.unwrapper.feed(&wrapped, zmtp, |payload| {
            match (&self.owed_pong, Command::parse(payload)) {
                (Some(pong), _) => *lock(pong) = Some(payload.to_vec()),
                (_, Ok(Command::Ping { ttl, .. })) => sorter.note_ping(ttl, payload),
                _ => sorter.note_ping(Duration::ZERO, payload),
            }
        })?;
        if self.unwrapper.is_closed() { Err(Cause::ClosedByPeer) } else { Ok(()) }
    }
}

/// Fragments are held until their last, so they may have no more than the socket has a use for.
fn most_fragmented(kind: &Definition, origin: &Origin) -> (u64, Limit) {
    let Limits { message_size, frame_size, handshake_size, .. } =
        origin.options.wire_limits(&origin.quirks);
    let topics = or_unlimited(origin.options.max_subscription_bytes);
    let useful = match (kind.has(Ability::Receives), kind.has(Ability::Publishes)) {
        (true, _) => (message_size, Limit::MessageSize(message_size)),
        (_, true) => (topics as u64, Limit::SubscriptionBytes(topics)),
        _ => (handshake_size as u64, Limit::FrameSize(handshake_size as u64)),
    };
    let allowed = [
        (message_size, Limit::MessageSize(message_size)),
        (frame_size, Limit::FrameSize(frame_size)),
    ];
    let (most, limit) = allowed.into_iter().fold(useful, |a, b| min_by_key(a, b, |it| it.0));
    (most.max(handshake_size as u64), limit)
}

fn url(origin: &Origin, path: &str) -> String {
    let (host, port) = origin.endpoint.host().zip(origin.endpoint.port()).unwrap_or_default();
    if host.contains(':') {
        format!("ws://[{host}]:{port}{path}")
    } else {
        format!("ws://{host}:{port}{path}")
    }
}

struct Wrapping {
    wrapper: Wrapper,
    zmtp: Encoder,
    owed_pong: Option<OwedPong>,
}

impl Wrapping {
    fn wrap(&mut self, out: &mut Vec<u8>, encode: impl FnOnce(&mut Encoder, &mut Vec<u8>)) {
        let mut zmtp = Vec::new();
        encode(&mut self.zmtp, &mut zmtp);
        self.wrapper.wrap(&zmtp, out);
    }
}

impl Encode for Wrapping {
    fn is_transparent(&self) -> bool {
        false
    }

    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        if self.zmtp.is_transparent() {
            self.wrapper.frame(body, more, out);
        } else {
            self.wrap(out, |zmtp, out| zmtp.frame(body, more, out));
        }
    }

    fn command(&mut self, command: Command<'_>, out: &mut Vec<u8>) {
        match command {
            _ if self.owed_pong.is_some() => self.wrap(out, |zmtp, out| zmtp.command(command, out)),
            Command::Ping { ttl, .. } if ttl.is_zero() => self.wrapper.ping(&[], out),
            Command::Ping { ttl, .. } => {
                let tenths = u16::try_from(ttl.as_millis() / 100).unwrap_or(u16::MAX);
                self.wrapper.ping(&[PING, &tenths.to_be_bytes()].concat(), out);
            }
            Command::Pong(payload) => self.wrapper.pong(payload, out),
            _ => self.wrap(out, |zmtp, out| zmtp.command(command, out)),
        }
    }

    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        self.wrap(out, |zmtp, out| zmtp.extension(body, out));
    }

    fn has_own_commands(&self) -> bool {
        is_owed(self.owed_pong.as_ref())
    }

    fn own_commands(&mut self, out: &mut Vec<u8>) {
        if let Some(payload) = self.owed_pong.as_ref().and_then(|pong| lock(pong).take()) {
            self.wrapper.pong(&payload, out);
        }
    }
}
