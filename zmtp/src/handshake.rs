use std::time::Duration;
use std::{fmt, mem};

use zeroize::Zeroize;

use crate::command::{split_short, write_command};
#[cfg(feature = "curve")]
use crate::curve;
use crate::error::printable;
use crate::exchange::{Exchange, Step};
use crate::{
    Config, Decoder, Encoder, Error, Header, Limit, Limits, Mechanism, Metadata, Progress, Session,
    SocketType, greeting, null, plain, zmtp2,
};

const SOCKET_TYPE: &str = "Socket-Type";
const IDENTITY: &str = "Identity";
/// How long the rest of a staged greeting waits for the peer's opening.
const OPENING_PATIENCE: Duration = Duration::from_millis(500);
/// How long READY waits for the peer's.
const READY_PATIENCE: Duration = Duration::from_millis(20);

/// One end of the greeting and the security handshake.
pub struct Handshake {
    socket_type: SocketType,
    mechanism: &'static str,
    authenticate: bool,
    is_open_to_all: bool,
    /// The peer may send a routing id in place of its READY.
    may_be_bare: bool,
    limits: Limits,
    ours: Metadata,
    exchange: Box<dyn Exchange>,
    as_server: bool,
    peer_version: (u8, u8),
    peer_name: Vec<u8>,
    phase: Phase,
}

enum Phase {
    /// Only the opening of our greeting is out.
    Opening,
    /// Our READY would arrive with the end of our greeting, before the peer has written its own. If
    /// the types differ libzmq hangs up at once, and we could not name its type.
    HoldingReady,
    Greeting,
    Zmtp2,
    /// Over a WebSocket with no mechanism, the peer's routing id is due.
    Bare,
    /// The mechanism has asked for this, and it is still to be acted on.
    Pending(Step),
    Judging,
    Over,
}

impl Handshake {
    /// Starts a handshake with a peer of ZMTP 3.0 or later, appending the whole greeting to `out`.
    pub fn new(config: Config, out: &mut Vec<u8>) -> Self {
        let mut handshake = Self::staged(config, out);
        handshake.stop_waiting(out);
        handshake
    }

    /// Starts a handshake whose greeting goes on once the peer has named its version. That serves ZMTP
    /// 2.0 peers too, but only under NULL and with no authentication. It also lets libzmq name its
    /// mechanism, before it hangs up on reading another. Heed [`patience`](Self::patience).
    pub fn staged(config: Config, out: &mut Vec<u8>) -> Self {
        let is_open_to_all = config.is_open_to_all();
        let Config { socket_type, routing_id, metadata, mechanism, authenticate, limits } = config;
        let as_server = mechanism.is_server();
        out.extend_from_slice(&greeting::compose(mechanism.name(), as_server)[..greeting::OPENING]);
        let mut ours = metadata;
        ours.insert(SOCKET_TYPE, socket_type.name().as_bytes());
        if matches!(socket_type, SocketType::Req | SocketType::Dealer | SocketType::Router) {
            ours.insert(IDENTITY, &routing_id);
        }
        Self {
            socket_type,
            mechanism: mechanism.name(),
            authenticate,
            is_open_to_all,
            may_be_bare: false,
            limits,
            ours,
            exchange: exchange_for(mechanism),
            as_server,
            peer_version: (0, 0),
            peer_name: Vec::new(),
            phase: Phase::Opening,
        }
    }

    /// Starts a handshake over a WebSocket, which has no greeting. Its input and output are ZMTP's
    /// frames, as an [`Unwrapper`](crate::zws::Unwrapper) gives them.
    #[cfg(feature = "ws")]
    pub fn over_websocket(
        config: Config,
        terms: crate::zws::Terms,
        out: &mut Vec<u8>,
    ) -> Result<Self, Error> {
        let mut it = Self::staged(config, &mut Vec::new());
        // ZWS has subscriptions as messages. jszmq's listener agrees to NULL, and then is bare.
        (it.peer_version, it.may_be_bare) = ((3, 0), it.is_open_to_all);
        it.phase = if terms == crate::zws::Terms::Bare && it.may_be_bare {
            zmtp2::write_identity(it.ours.get(IDENTITY).unwrap_or_default(), out);
            Phase::Bare
        } else {
            Phase::Pending(it.exchange.start(out)?)
        };
        Ok(it)
    }

    /// For a bound end, before the first [`advance`](Self::advance): its READY is then in the output that
    /// comes with [`Progress::Done`], so it can still turn the peer away by its metadata.
    pub fn answer_last(&mut self) {
        self.exchange.answer_last();
    }

    /// The user name or the key that a client has shown, whether or not anyone judged it.
    pub fn peer_name(&self) -> &[u8] {
        &self.peer_name
    }

    /// After [`Progress::NeedInput`], how long to wait before [`stop_waiting`](Self::stop_waiting), if
    /// output is held back that the peer may be waiting for.
    pub fn patience(&self) -> Option<Duration> {
        match self.phase {
            Phase::Opening => Some(OPENING_PATIENCE),
            Phase::HoldingReady => Some(READY_PATIENCE),
            _ => None,
        }
    }

    /// Holds nothing back any longer; then call [`advance`](Self::advance).
    pub fn stop_waiting(&mut self, out: &mut Vec<u8>) {
        if let Phase::Opening = self.phase {
            self.finish_greeting(out);
        }
        if self.patience().is_some() {
            self.phase = Phase::Greeting;
        }
    }

    fn finish_greeting(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(
            &greeting::compose(self.mechanism, self.as_server)[greeting::OPENING..],
        );
    }

    /// Answers the opening of the peer's greeting, if that is there.
    fn open(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<Phase, Error> {
        match greeting::parse(input, self.mechanism) {
            Err(Error::OldVersion(2)) if self.is_open_to_all => {
                zmtp2::write(self.socket_type, self.ours.get(IDENTITY).unwrap_or_default(), out);
                Ok(Phase::Zmtp2)
            }
            Err(error @ (Error::OldVersion(_) | Error::NotZmtp)) => Err(error),
            _ if input.len() < greeting::OPENING => Ok(Phase::Opening),
            _ => {
                self.finish_greeting(out);
                Ok(if self.is_open_to_all && input.len() == greeting::LENGTH {
                    Phase::HoldingReady
                } else {
                    Phase::Greeting
                })
            }
        }
    }

    /// Drains what it can use from the front of `input`, and appends the answer to `out`.
    ///
    /// Send `out` even after an error, so that the peer can tell what went wrong. Once this has
    /// failed or returned [`Progress::Done`], it only fails.
    pub fn advance(&mut self, input: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<Progress, Error> {
        loop {
            let step = match mem::replace(&mut self.phase, Phase::Over) {
                Phase::Opening => {
                    self.phase = self.open(input, out)?;
                    if let Phase::Opening = self.phase {
                        return Ok(Progress::NeedInput);
                    }
                    continue;
                }
                Phase::HoldingReady
                    if input.len() == greeting::LENGTH
                        && greeting::parse(input, self.mechanism).is_ok() =>
                {
                    return self.pause(Phase::HoldingReady, Progress::NeedInput);
                }
                Phase::Zmtp2 => {
                    let Some((socket_type, identity)) = zmtp2::take(input)? else {
                        return self.pause(Phase::Zmtp2, Progress::NeedInput);
                    };
                    let mut theirs = Metadata::default();
                    theirs.insert(SOCKET_TYPE, socket_type.name().as_bytes());
                    theirs.insert(IDENTITY, &identity);
                    self.peer_version = (2, 0);
                    Step::Finished(theirs)
                }
                Phase::Bare => {
                    let Some((identity, length)) = zmtp2::parse_identity(input)? else {
                        return self.pause(Phase::Bare, Progress::NeedInput);
                    };
                    input.drain(..length);
                    let mut theirs = Metadata::default();
                    theirs.insert(IDENTITY, &identity);
                    Step::Finished(theirs)
                }
                Phase::Pending(Step::Continue)
                    if self.may_be_bare
                        && Header::parse(input).is_some_and(|(it, _)| !it.command) =>
                {
                    self.phase = Phase::Bare;
                    continue;
                }
                Phase::Greeting | Phase::HoldingReady => {
                    let Some(version) = greeting::parse(input, self.mechanism)? else {
                        return self.pause(Phase::Greeting, Progress::NeedInput);
                    };
                    input.drain(..greeting::LENGTH);
                    self.peer_version = version;
                    self.exchange.start(out)?
                }
                Phase::Pending(Step::Continue) => match self.next_command(input, out)? {
                    Some(step) => step,
                    None => return self.pause(Phase::Pending(Step::Continue), Progress::NeedInput),
                },
                Phase::Pending(Step::Authenticate(credentials)) => {
                    self.peer_name = credentials.name().to_vec();
                    if self.authenticate {
                        return self.pause(Phase::Judging, Progress::Authenticate(credentials));
                    }
                    self.exchange.admit(&self.ours, out)
                }
                Phase::Pending(Step::Finished(theirs)) => return self.finish(theirs),
                Phase::Judging => return self.pause(Phase::Judging, Progress::NeedInput),
                Phase::Over => return Err(Error::Unexpected("nothing")),
            };
            self.phase = Phase::Pending(step);
        }
    }

    /// Admits the peer after [`Progress::Authenticate`]; then call [`advance`](Self::advance).
    /// At any other time it does nothing.
    pub fn admit(&mut self, out: &mut Vec<u8>) {
        if let Phase::Judging = self.phase {
            self.phase = Phase::Pending(self.exchange.admit(&self.ours, out));
        }
    }

    /// Refuses the peer with a ZAP status: 400 (denied) or 500 (failed) appends ERROR, and 300
    /// (temporary) appends nothing, since libzmq never dials again after an ERROR.
    pub fn refuse(self, status: u16, out: &mut Vec<u8>) {
        if status != 300 {
            let reason = status.to_string();
            write_command("ERROR", &[&[reason.len() as u8], reason.as_bytes()], out);
        }
    }

    fn pause(&mut self, phase: Phase, progress: Progress) -> Result<Progress, Error> {
        self.phase = phase;
        Ok(progress)
    }

    fn next_command(
        &mut self,
        input: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Step>, Error> {
        let Some((header, start)) = Header::parse(input) else { return Ok(None) };
        let expected = self.exchange.expects();
        if !header.command || header.more {
            return Err(Error::Unexpected(expected));
        }
        if header.size > self.limits.handshake_size as u64 {
            return Err(Limit::HandshakeSize(self.limits.handshake_size).into());
        }
        let end = header.end(start);
        let Some(body) = input.get(start..end) else { return Ok(None) };
        // libzmq's PLAIN server runs the length and the first letter of ERROR together.
        if let Some(data) = body.strip_prefix(b"\x05ERROR").or(body.strip_prefix(b"\x5eRROR")) {
            let (reason, _) = split_short(data).ok_or(Error::Malformed("ERROR"))?;
            return Err(Error::Refused(printable(reason)));
        }
        let (name, data) = split_short(body).ok_or(Error::Malformed("command"))?;
        if name != expected.as_bytes() {
            return Err(Error::Unexpected(expected));
        }
        let step = self.exchange.receive(data, &self.ours, out);
        // The command may have held a password.
        input[..end].zeroize();
        input.drain(..end);
        step.map(Some)
    }

    /// Socket types are compared only now, after a server has written its READY, so that both ends
    /// can name the mismatch.
    fn finish(&mut self, theirs: Metadata) -> Result<Progress, Error> {
        let ours = self.socket_type;
        // Like libzmq, accept a peer that does not state its type.
        if let Some(name) = theirs.get(SOCKET_TYPE)
            && !ours.peers().iter().any(|peer| peer.name().as_bytes() == name)
        {
            return Err(Error::IncompatibleSocket { ours, theirs: printable(name) });
        }
        if theirs.get(IDENTITY).is_some_and(|identity| identity.len() > 255) {
            return Err(Error::Malformed("Identity property"));
        }
        #[cfg(feature = "curve")]
        let (outgoing, incoming) = self.exchange.ciphers().unzip();
        Ok(Progress::Done(Box::new(Session {
            encoder: Encoder {
                peer_version: self.peer_version,
                #[cfg(feature = "curve")]
                sealed: outgoing.map(Box::new),
            },
            decoder: Decoder {
                limits: self.limits,
                partial: Default::default(),
                #[cfg(feature = "curve")]
                sealed: incoming.map(Box::new),
            },
            metadata: theirs,
            heartbeats: self.peer_version >= (3, 1),
        })))
    }
}

impl fmt::Debug for Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handshake")
            .field("socket_type", &self.socket_type)
            .field("mechanism", &self.mechanism)
            .finish_non_exhaustive()
    }
}

fn exchange_for(mechanism: Mechanism) -> Box<dyn Exchange> {
    match mechanism {
        Mechanism::Null => Box::new(null::Peer::default()),
        Mechanism::PlainClient { login } => Box::new(plain::Client::new(login)),
        Mechanism::PlainServer => Box::new(plain::Server::default()),
        #[cfg(feature = "curve")]
        Mechanism::CurveClient { server_key, secret_key } => {
            Box::new(curve::Client::new(server_key, secret_key))
        }
        #[cfg(feature = "curve")]
        Mechanism::CurveServer { secret_key } => Box::new(curve::Server::new(secret_key)),
    }
}
