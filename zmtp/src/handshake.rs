use std::{fmt, mem};

use zeroize::Zeroize;

use crate::command::{split_short, write_command};
#[cfg(feature = "curve")]
use crate::curve;
use crate::error::printable;
use crate::exchange::{Exchange, Step};
use crate::{
    Credentials, Decoder, Encoder, Error, Header, Limit, Limits, Mechanism, Metadata, SocketType,
    greeting, null, plain,
};

const SOCKET_TYPE: &str = "Socket-Type";
const IDENTITY: &str = "Identity";

/// What one end brings to a handshake.
#[derive(Clone, Debug)]
pub struct Config {
    /// This socket's type.
    pub socket_type: SocketType,
    /// The identity that REQ, DEALER and ROUTER announce: up to 255 bytes, or empty for none.
    pub routing_id: Vec<u8>,
    /// Further properties to announce.
    pub metadata: Metadata,
    /// The security mechanism and this end's role in it.
    pub mechanism: Mechanism,
    /// Whether a server, or a NULL end, stops for a verdict on its peer. If not, it admits all.
    pub authenticate: bool,
    /// How much the peer may send.
    pub limits: Limits,
}

/// How far a handshake has come.
#[derive(Debug)]
pub enum Progress {
    /// Send the output, and advance again when more input has arrived.
    NeedInput,
    /// Judge the peer, then call [`Handshake::admit`] or [`Handshake::refuse`].
    Authenticate(Credentials),
    /// Send the output before anything else. Input that is left over belongs to the decoder.
    Done(Box<Session>),
}

/// A connection whose handshake has succeeded.
#[derive(Debug)]
pub struct Session {
    /// Encodes what this end sends.
    pub encoder: Encoder,
    /// Decodes what the peer sends.
    pub decoder: Decoder,
    /// What the peer announced, `Socket-Type` and `Identity` (at most 255 bytes) included.
    pub metadata: Metadata,
    /// Whether the peer understands PING, which came with ZMTP 3.1.
    pub heartbeats: bool,
}

/// One end of the greeting and the security handshake.
pub struct Handshake {
    socket_type: SocketType,
    mechanism: &'static str,
    authenticate: bool,
    limits: Limits,
    ours: Metadata,
    exchange: Box<dyn Exchange>,
    peer_is_3_1: bool,
    phase: Phase,
}

enum Phase {
    Greeting,
    /// The mechanism has asked for this, and it is still to be acted on.
    Pending(Step),
    Judging,
    Over,
}

impl Handshake {
    /// Starts a handshake, appending the whole greeting to `out`.
    pub fn new(config: Config, out: &mut Vec<u8>) -> Self {
        let Config { socket_type, routing_id, metadata, mechanism, authenticate, limits } = config;
        greeting::write(mechanism.name(), mechanism.is_server(), out);
        let mut ours = metadata;
        ours.insert(SOCKET_TYPE, socket_type.name().as_bytes());
        if matches!(socket_type, SocketType::Req | SocketType::Dealer | SocketType::Router) {
            ours.insert(IDENTITY, &routing_id);
        }
        Self {
            socket_type,
            mechanism: mechanism.name(),
            authenticate,
            limits,
            ours,
            exchange: exchange_for(mechanism),
            peer_is_3_1: false,
            phase: Phase::Greeting,
        }
    }

    /// Drains what it can use from the front of `input`, and appends the answer to `out`.
    ///
    /// Send `out` even after an error, so that the peer can tell what went wrong. Once this has
    /// failed or returned [`Progress::Done`], it only fails.
    pub fn advance(&mut self, input: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<Progress, Error> {
        loop {
            let step = match mem::replace(&mut self.phase, Phase::Over) {
                Phase::Greeting => {
                    let Some(version) = greeting::parse(input, self.mechanism)? else {
                        return self.pause(Phase::Greeting, Progress::NeedInput);
                    };
                    input.drain(..greeting::LENGTH);
                    self.peer_is_3_1 = version >= (3, 1);
                    self.exchange.start(out)?
                }
                Phase::Pending(Step::Continue) => match self.next_command(input, out)? {
                    Some(step) => step,
                    None => return self.pause(Phase::Pending(Step::Continue), Progress::NeedInput),
                },
                Phase::Pending(Step::Authenticate(credentials)) if self.authenticate => {
                    return self.pause(Phase::Judging, Progress::Authenticate(credentials));
                }
                Phase::Pending(Step::Authenticate(_)) => self.exchange.admit(&self.ours, out),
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
                peer_is_3_1: self.peer_is_3_1,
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
            heartbeats: self.peer_is_3_1,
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
        Mechanism::Null => Box::new(null::Peer),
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
