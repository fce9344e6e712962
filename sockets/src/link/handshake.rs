//! Drives the codec's handshake over a stream, and consults the authenticator.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::sync::Arc;

use futures_lite::FutureExt;
use tokio::time::timeout;
use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Config, Handshake, Progress, Session};

use super::framing::{Encode, Raw};
use super::reader::Input;
use super::shm::Offer;
use super::sorter::Sorter;
use super::websocket::WebSocket;
use crate::engine::Core;
use crate::kind::Ability;
use crate::peer::{FEED_PROPERTY, Profile};
use crate::pipes::Origin;
use crate::security::Applicant;
use crate::{Cause, Metadata, SocketType};

const READ_SIZE: usize = 512;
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
}

pub(super) async fn agree(
    core: &Arc<Core>,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let opening = async {
        #[cfg(feature = "tls")]
        let certificate = super::tls::secure(origin, stream).await?;
        #[cfg(not(feature = "tls"))]
        let certificate = None;
        if !core.kind.has(Ability::Unframed) {
            return exchange(core, origin, stream, certificate).await;
        }
        Ok(Agreement {
            profile: profile(stream, Metadata::default()),
            encoder: Box::new(Raw),
            input: Input::new(Box::new(Raw), false, Vec::new(), Sorter::new(core.kind)),
            pings: Pings::Never,
        })
    };
    match origin.options.handshake_timeout {
        Some(limit) => timeout(limit, opening).await.map_err(|_| Cause::HandshakeTimeout)?,
        None => opening.await,
    }
}

fn profile(stream: &Stream, metadata: Metadata) -> Profile {
    Profile::new(stream.address.clone(), Some(stream.descriptor), metadata)
}

async fn exchange(
    core: &Arc<Core>,
    origin: &Origin,
    stream: &mut Stream,
    mut certificate: Option<Vec<u8>>,
) -> Result<Agreement, Cause> {
    let security = &origin.options.security;
    let mut config = Config {
        socket_type: core.kind.socket_type,
        routing_id: origin.routing_id.to_vec(),
        metadata: core.kind.properties(&origin.options, &origin.quirks),
        mechanism: security.mechanism().clone(),
        authenticate: security.authenticates(),
        limits: origin.options.wire_limits(&origin.quirks),
    };
    let offer = Offer::make(core, origin, stream, &mut config.metadata);
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let mut sorter = Sorter::new(core.kind);
    let (mut websocket, mut handshake) = match origin.endpoint.websocket_path() {
        Some(_) => {
            let (websocket, handshake) =
                Box::pin(WebSocket::open(origin, stream, config, &mut output)).await?;
            (Some(websocket), handshake)
        }
        None => (None, Handshake::staged(config, &mut output)),
    };
    if let Some(limit) = handshake.patience().filter(|_| origin.quirks.send_signature_alone) {
        let _ = send(&stream.writer, &mut output.drain(..SIGNATURE_LENGTH).collect()).await;
        // What follows meets an error or the end of the stream again.
        let _ = timeout(limit, receive(stream, &mut input)).await;
    }
    let (mut user_id, mut granted) = (None, Metadata::default());
    loop {
        let unwrapped = websocket.as_mut().map_or(Ok(()), |it| it.unwrap(&mut input, &mut sorter));
        let progress = handshake.advance(&mut input, &mut output);
        websocket.iter().for_each(|it| it.wrap(&mut output));
        // A peer that has hung up may have said why, so reading gets the last word.
        let _ = send(&stream.writer, &mut output).await;
        match progress? {
            Progress::NeedInput => {
                unwrapped?;
                let input = websocket.as_mut().map_or(&mut input, |it| &mut it.wrapped);
                let received = match handshake.patience() {
                    Some(limit) => timeout(limit, receive(stream, input)).await.ok(),
                    None => Some(receive(stream, input).await),
                };
                match received.transpose()? {
                    Some(0) => return Err(Cause::ClosedByPeer),
                    Some(_) => {}
                    None => handshake.stop_waiting(&mut output),
                }
            }
            Progress::Authenticate(credentials) => {
                let applicant =
                    Applicant::new(credentials, stream.address.clone(), certificate.take());
                // An authenticator may take long, or never answer, and the descriptor is held meanwhile.
                let hung_up = async {
                    stream.writer.hung_up().await;
                    Err(Cause::ClosedByPeer)
                };
                match async { Ok(security.authenticate(applicant).await) }.or(hung_up).await? {
                    Ok(admission) => (user_id, granted) = admission.into_parts(),
                    Err(refusal) => {
                        handshake.refuse(refusal.status(), &mut output);
                        websocket.iter().for_each(|it| it.wrap(&mut output));
                        let _ = send(&stream.writer, &mut output).await;
                        return Err(Cause::NotAdmitted(refusal));
                    }
                }
                handshake.admit(&mut output);
            }
            Progress::Done(session) => {
                let pings = pings(core, origin, &session);
                let Session { encoder, decoder, metadata, .. } = *session;
                let is_sealed = !encoder.is_transparent();
                let offer = offer.filter(|_| !is_sealed && Offer::is_in(&metadata));
                let (encoder, decoder) = match (offer, &mut websocket) {
                    (Some(offer), _) => offer.wrap(&stream.writer, encoder, decoder),
                    (_, Some(websocket)) => {
                        (websocket.encoder(encoder, core.kind, origin), Box::new(decoder) as _)
                    }
                    _ => (Box::new(encoder) as _, Box::new(decoder) as _),
                };
                let mut input = Input::new(decoder, is_sealed, input, sorter);
                input.websocket = websocket;
                let profile = Profile { user_id, granted, ..profile(stream, metadata) };
                return Ok(Agreement { profile, encoder, input, pings });
            }
        }
    }
}

fn pings(core: &Core, origin: &Origin, session: &Session) -> Pings {
    let announces = |name| session.metadata.get(name).is_some();
    // libzmq is bare only if it must be, and a RADIO that takes bare peers offers it a handshake.
    let may_be_libzmq = announces("Socket-Type") && !announces(FEED_PROPERTY.0);
    match session.encoder.peer_version() {
        _ if core.kind.socket_type == SocketType::Radio && may_be_libzmq => Pings::Harmful,
        _ if origin.endpoint.websocket_path().is_some() => Pings::Taken,
        (..3, _) => Pings::Never,
        _ if session.heartbeats || origin.quirks.ping_zmtp_3_0 => Pings::Taken,
        _ => Pings::Unknown,
    }
}

pub(super) async fn receive(stream: &mut Stream, input: &mut Vec<u8>) -> io::Result<usize> {
    input.try_reserve(READ_SIZE)?;
    let room = input.capacity() - input.len();
    poll_fn(|cx| stream.reader.poll_read(cx, input, room)).await
}

pub(super) async fn send(writer: &WriteHalf, output: &mut Vec<u8>) -> io::Result<()> {
    while !output.is_empty() {
        poll_fn(|cx| writer.poll_writable(cx)).await?;
        match writer.try_write(&[IoSlice::new(output)]) {
            Ok(written) => drop(output.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    // It may have held a password.
    zeroize::Zeroize::zeroize(output);
    while writer.try_flush().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
        poll_fn(|cx| writer.poll_writable(cx)).await?;
    }
    Ok(())
}
