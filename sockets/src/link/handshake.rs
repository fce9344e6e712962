//! Drives the codec's handshake over a stream, consults the authenticator, and exchanges a session's greetings.

use std::future::pending;
use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;

use futures_lite::FutureExt;
use tokio::time::timeout;
use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Config, Handshake, Progress, Session, SessionCommand};

use super::carrier::check_needs_no_handshake;
use super::framing::{Encode, Raw};
use super::reader::Input;
use super::shm::Offer;
use super::sorter::Sorter;
use super::stream_io::{receive, send};
use super::websocket::WebSocket;
use crate::engine::Core;
use crate::kind::Ability;
use crate::pipes::{Greeting, Origin, Role};
use crate::report::peer::{FEED_PROPERTY, Profile, SESSION_PROPERTY};
use crate::security::{Admission, Applicant, Refusal, Revocations};
use crate::tuning::LAST_WORDS;
use crate::{Cause, Metadata, Options, PeerId, ProtocolError, SocketType};

const SIGNATURE_LENGTH: usize = 10;

/// Whether the peer understands PING.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pings {
    Taken,
    /// Most ZMTP 3.0 peers do, but some take one for a message. One that pings us does.
    Unknown,
    Never,
    /// libzmq's DISH hangs up for good on a ping or a pong.
    Harmful,
}

/// What a handshake leaves to the connection.
pub(super) struct Agreement {
    pub profile: Profile,
    pub encoder: Box<dyn Encode>,
    /// It has what was read beyond the handshake.
    pub input: Input,
    pub pings: Pings,
    pub revocations: Revocations,
    /// Present if both ends keep sessions.
    pub greeting: Option<Greeting>,
}

/// One connection's handshake.
pub(super) struct Opening<'a> {
    core: &'a Arc<Core>,
    id: PeerId,
    origin: &'a Origin,
    /// The options that say who may come in.
    terms: &'a Options,
    websocket: Option<Box<WebSocket>>,
    /// What the handshake has made, and is yet to be wrapped for a WebSocket.
    output: Vec<u8>,
    unsent: Vec<u8>,
}

impl<'a> Opening<'a> {
    pub fn new(core: &'a Arc<Core>, id: PeerId, origin: &'a Origin, terms: &'a Options) -> Self {
        Self { core, id, origin, terms, websocket: None, output: Vec::new(), unsent: Vec::new() }
    }

    /// Whether a handshake that failed was with a web page, which can be told why. libzmq would
    /// take that for a broken handshake, and never dial again.
    pub fn is_with_a_page(&self) -> bool {
        self.websocket.as_ref().is_some_and(|it| it.is_bare())
    }

    pub async fn agree(&mut self, stream: &mut Stream) -> Result<Agreement, Cause> {
        match self.origin.options.handshake_timeout {
            Some(limit) => {
                timeout(limit, self.open(stream)).await.map_err(|_| Cause::HandshakeTimeout)?
            }
            None => self.open(stream).await,
        }
    }

    async fn open(&mut self, stream: &mut Stream) -> Result<Agreement, Cause> {
        #[cfg(feature = "tls")]
        let certificate = super::tls::secure(self.origin, self.terms, stream).await?;
        #[cfg(not(feature = "tls"))]
        let certificate = None;
        if !self.origin.gate.still_has(self.terms) {
            return Err(Cause::Revoked);
        } else if !self.core.kind.has(Ability::Unframed) {
            let mut agreement = self.exchange(stream, certificate).await?;
            if agreement.input.sorter.has_session {
                agreement.greeting = Some(self.greet(stream, &mut agreement).await?);
            }
            return Ok(agreement);
        }
        check_needs_no_handshake(self.terms)?;
        Ok(Agreement {
            profile: profile(stream, Metadata::default()),
            encoder: Box::new(Raw),
            input: Input::new(Box::new(Raw), false, Vec::new(), Sorter::new(self.core.kind)),
            pings: Pings::Never,
            revocations: Revocations::default(),
            greeting: None,
        })
    }

    /// A dialler asks and waits for the answer. The other end answers once it has found the session.
    async fn greet(
        &self,
        stream: &mut Stream,
        agreement: &mut Agreement,
    ) -> Result<Greeting, Cause> {
        if self.origin.role == Role::Connect {
            let (request, mut output) =
                (self.core.with(|it| it.pipes.propose(self.id))?, Vec::new());
            agreement.encoder.extension(&request.body(), &mut output);
            send(&stream.writer, &mut output).await?;
        }
        match (self.origin.role, agreement.input.read_greeting(&mut stream.reader).await?) {
            (Role::Connect, Greeting::Asks(_)) => Err(ProtocolError::Unexpected("RESUMED").into()),
            (Role::Bind, Greeting::Answers(_)) => Err(ProtocolError::Unexpected("RESUME").into()),
            (_, greeting) => Ok(greeting),
        }
    }

    fn config(&self) -> Config {
        let Self { core, origin, terms, .. } = self;
        Config {
            socket_type: core.kind.socket_type,
            routing_id: origin.routing_id.to_vec(),
            metadata: core.kind.properties(&origin.options, &origin.quirks),
            mechanism: terms.security.mechanism().clone(),
            authenticate: terms.security.authenticates(),
            limits: origin.options.wire_limits(&origin.quirks),
        }
    }

    async fn exchange(
        &mut self,
        stream: &mut Stream,
        mut certificate: Option<Vec<u8>>,
    ) -> Result<Agreement, Cause> {
        let (core, origin, mut config) = (self.core, self.origin, self.config());
        let keeps_sessions =
            origin.options.extensions && config.limits.frame_size >= SessionCommand::LONGEST as u64;
        if keeps_sessions {
            config.metadata.insert(SESSION_PROPERTY.0, SESSION_PROPERTY.1);
        }
        let certified = core.identities.hash_one(&certificate);
        let offer = Offer::make(core, origin, stream, &mut config.metadata);
        let (mut input, mut sorter) = (Vec::new(), Sorter::new(core.kind));
        let mut handshake = if origin.endpoint.websocket_path().is_some() {
            let upgrade = WebSocket::open(origin, self.terms, stream, config, &mut self.output);
            let (websocket, handshake) = Box::pin(upgrade).await?;
            self.websocket = Some(websocket);
            handshake
        } else {
            Handshake::staged(config, &mut self.output)
        };
        let vacancy =
            if origin.role == Role::Bind { core.with(|it| it.check_vacancy()) } else { Ok(()) };
        if vacancy.is_err() {
            handshake.answer_last();
        }
        if let Some(limit) = handshake.patience().filter(|_| origin.quirks.send_signature_alone) {
            let _ =
                send(&stream.writer, &mut self.output.drain(..SIGNATURE_LENGTH).collect()).await;
            // What follows meets an error or the end of the stream again.
            let _ = timeout(limit, receive(&mut stream.reader, &mut input)).await;
        }
        let mut admission = Admission::default();
        let session = loop {
            let unwrapped =
                self.websocket.as_mut().map_or(Ok(()), |it| it.unwrap(&mut input, &mut sorter));
            match handshake.advance(&mut input, &mut self.output) {
                Err(error) => return Err(self.give_up(stream, error.into()).await),
                Ok(Progress::NeedInput) => {
                    if let Err(cause) = unwrapped {
                        return Err(self.give_up(stream, cause).await);
                    }
                    let reading = self.read_while_writing(stream, &mut input);
                    let received = match handshake.patience() {
                        Some(limit) => timeout(limit, reading).await.ok(),
                        None => Some(reading.await),
                    };
                    match received.transpose()? {
                        Some(0) => return Err(Cause::ClosedByPeer),
                        Some(_) => {}
                        None => handshake.stop_waiting(&mut self.output),
                    }
                }
                Ok(Progress::Authenticate(credentials)) => {
                    let applicant =
                        Applicant::new(credentials, stream.address.clone(), certificate.take());
                    admission = match self.authenticate(stream, applicant).await? {
                        Ok(admission) => admission,
                        Err(refusal) => {
                            handshake.refuse(refusal.status(), &mut self.output);
                            return Err(self.give_up(stream, Cause::NotAdmitted(refusal)).await);
                        }
                    };
                    handshake.admit(&mut self.output);
                }
                Ok(Progress::Done(session)) => break session,
            }
        };
        let (name, value) = SESSION_PROPERTY;
        sorter.has_session = keeps_sessions && session.metadata.get(name) == Some(value);
        // A plain peer that got its READY would send messages, which would be lost.
        if sorter.has_session {
            stream.allow_ring(origin.role == Role::Connect, origin.options.send_buffer);
        } else {
            vacancy?;
        }
        self.write(&stream.writer).await;

        let pings = pings(core, origin, &session);
        let Session { encoder, decoder, metadata, .. } = *session;
        let is_sealed = !encoder.is_transparent();
        let offer = offer.filter(|_| !is_sealed && Offer::is_in(&metadata));
        let (encoder, decoder) = match (offer, &mut self.websocket) {
            (Some(offer), _) => offer.wrap(&stream.writer, encoder, decoder),
            (_, Some(websocket)) => {
                (websocket.encoder(encoder, &metadata, core.kind, origin), Box::new(decoder) as _)
            }
            _ => (Box::new(encoder) as _, Box::new(decoder) as _),
        };
        let mut input = Input::new(decoder, is_sealed, input, sorter);
        input.websocket = self.websocket.take();
        let (user_id, granted, revocations) = admission.into_parts();
        let announced = ["Socket-Type", "Identity"].map(|name| metadata.get(name));
        let identity =
            core.identities.hash_one((certified, handshake.peer_name(), &user_id, announced));
        let profile = Profile { user_id, granted, identity, ..profile(stream, metadata) };
        Ok(Agreement { profile, encoder, input, pings, revocations, greeting: None })
    }

    async fn authenticate(
        &mut self,
        stream: &Stream,
        applicant: Applicant,
    ) -> Result<Result<Admission, Refusal>, Cause> {
        let security = &self.terms.security;
        // An authenticator may take long, or never answer, and the descriptor is held meanwhile.
        let hung_up = async {
            self.write(&stream.writer).await;
            stream.writer.hung_up().await;
            Err(Cause::ClosedByPeer)
        };
        async { Ok(security.authenticate(applicant).await) }.or(hung_up).await
    }

    fn wrap_output(&mut self) {
        if let Some(websocket) = &self.websocket {
            websocket.wrap(&mut self.output);
        }
        self.unsent.extend_from_slice(&self.output);
        // It may hold a password.
        zeroize::Zeroize::zeroize(&mut self.output);
    }

    /// A failure is left for the next read to meet, since a peer that has hung up may have said why.
    async fn write(&mut self, writer: &WriteHalf) {
        self.wrap_output();
        let _ = send(writer, &mut self.unsent).await;
    }

    /// If both ends wrote first, two commands that are larger than the kernel's buffers would wait
    /// for each other.
    async fn read_while_writing(
        &mut self,
        stream: &mut Stream,
        input: &mut Vec<u8>,
    ) -> io::Result<usize> {
        self.wrap_output();
        let writing = async {
            let _ = send(&stream.writer, &mut self.unsent).await;
            pending().await
        };
        let input = self.websocket.as_mut().map_or(input, |it| &mut it.wrapped);
        writing.or(receive(&mut stream.reader, input)).await
    }

    /// Writes the last of a handshake that has failed, unless the peer does not take it.
    async fn give_up(&mut self, stream: &Stream, cause: Cause) -> Cause {
        let _ = timeout(LAST_WORDS, self.write(&stream.writer)).await;
        cause
    }
}

fn profile(stream: &Stream, metadata: Metadata) -> Profile {
    Profile::new(stream.address.clone(), Some(stream.descriptor), metadata)
}

fn pings(core: &Core, origin: &Origin, session: &Session) -> Pings {
    let announces = |name| session.metadata.get(name).is_some();
    // libzmq is bare only if it must be, and a RADIO that takes bare peers offers it a handshake.
    let may_be_libzmq =
        announces("Socket-Type") && !announces(FEED_PROPERTY.0) && !announces(SESSION_PROPERTY.0);
    match session.encoder.peer_version() {
        _ if core.kind.socket_type == SocketType::Radio && may_be_libzmq => Pings::Harmful,
        _ if origin.endpoint.websocket_path().is_some() => Pings::Taken,
        (..3, _) => Pings::Never,
        _ if session.heartbeats || origin.quirks.ping_zmtp_3_0 => Pings::Taken,
        _ => Pings::Unknown,
    }
}
