//! Drives the codec's handshake over a stream, and consults the authenticator.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::Arc;

use futures::future::{Either, select};
use tokio::time::timeout;
use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Config, Handshake, Progress, Session};

use super::framing::{Decode, Encode, Raw};
use super::shm::Offer;
use crate::engine::Core;
use crate::kind::Framing;
use crate::peer::Profile;
use crate::pipes::Origin;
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
}

/// What a handshake leaves to the connection.
pub(super) struct Agreement {
    pub profile: Profile,
    pub encoder: Box<dyn Encode>,
    pub decoder: Box<dyn Decode>,
    /// Decoding takes far longer than reading.
    pub is_sealed: bool,
    pub pings: Pings,
    /// What was read beyond the handshake.
    pub input: Vec<u8>,
}

pub(super) async fn agree(
    core: &Arc<Core>,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let exchange = match core.kind.framing {
        Framing::Zmtp(socket_type) => exchange(core, socket_type, origin, stream),
        Framing::Raw => {
            return Ok(Agreement {
                profile: profile(stream, Metadata::default()),
                encoder: Box::new(Raw),
                decoder: Box::new(Raw),
                is_sealed: false,
                pings: Pings::Never,
                input: Vec::new(),
            });
        }
    };
    match origin.options.handshake_timeout {
        Some(limit) => timeout(limit, exchange).await.map_err(|_| Cause::HandshakeTimeout)?,
        None => exchange.await,
    }
}

fn profile(stream: &Stream, metadata: Metadata) -> Profile {
    Profile::new(stream.address.clone(), Some(stream.descriptor), metadata)
}

async fn exchange(
    core: &Arc<Core>,
    socket_type: SocketType,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let security = &origin.options.security;
    let mut config = Config {
        socket_type,
        routing_id: origin.routing_id.to_vec(),
        metadata: core.kind.properties(&origin.options, &origin.quirks),
        mechanism: security.mechanism().clone(),
        authenticate: security.authenticates(),
        limits: origin.options.wire_limits(&origin.quirks),
    };
    let offer = Offer::make(core, origin, stream, &mut config.metadata);
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let mut handshake = Handshake::staged(config, &mut output);
    if let Some(limit) = handshake.patience().filter(|_| origin.quirks.send_signature_alone) {
        let _ = send(&stream.writer, &mut output.drain(..SIGNATURE_LENGTH).collect()).await;
        // What follows meets an error or the end of the stream again.
        let _ = timeout(limit, receive(stream, &mut input)).await;
    }
    let (mut user_id, mut granted) = (None, Metadata::default());
    loop {
        let progress = handshake.advance(&mut input, &mut output);
        // A peer that has hung up may have said why, so reading gets the last word.
        let _ = send(&stream.writer, &mut output).await;
        match progress? {
            Progress::NeedInput => {
                let received = match handshake.patience() {
                    Some(limit) => timeout(limit, receive(stream, &mut input)).await.ok(),
                    None => Some(receive(stream, &mut input).await),
                };
                match received.transpose()? {
                    Some(0) => return Err(Cause::ClosedByPeer),
                    Some(_) => {}
                    None => handshake.stop_waiting(&mut output),
                }
            }
            Progress::Authenticate(credentials) => {
                let verdict = pin!(security.authenticate(credentials, &stream.address));
                // An authenticator may take long, or never answer, and the descriptor is held meanwhile.
                let Either::Left((verdict, _)) =
                    select(verdict, pin!(stream.writer.hung_up())).await
                else {
                    return Err(Cause::ClosedByPeer);
                };
                match verdict {
                    Ok(admission) => (user_id, granted) = admission.into_parts(),
                    Err(refusal) => {
                        handshake.refuse(refusal.status(), &mut output);
                        let _ = send(&stream.writer, &mut output).await;
                        return Err(Cause::NotAdmitted(refusal));
                    }
                }
                handshake.admit(&mut output);
            }
            Progress::Done(session) => {
                let pings = match session.encoder.peer_version() {
                    (..3, _) => Pings::Never,
                    _ if session.heartbeats || origin.quirks.ping_zmtp_3_0 => Pings::Taken,
                    _ => Pings::Unknown,
                };
                let Session { encoder, decoder, metadata, .. } = *session;
                let is_sealed = !encoder.is_transparent();
                let (encoder, decoder) =
                    match offer.filter(|_| !is_sealed && Offer::is_in(&metadata)) {
                        Some(offer) => offer.wrap(&stream.writer, encoder, decoder),
                        None => (Box::new(encoder) as _, Box::new(decoder) as _),
                    };
                return Ok(Agreement {
                    profile: Profile { user_id, granted, ..profile(stream, metadata) },
                    is_sealed,
                    encoder,
                    decoder,
                    pings,
                    input,
                });
            }
        }
    }
}

async fn receive(stream: &mut Stream, input: &mut Vec<u8>) -> io::Result<usize> {
    input.try_reserve(READ_SIZE)?;
    let room = input.capacity() - input.len();
    poll_fn(|cx| stream.reader.poll_read(cx, input, room)).await
}

async fn send(writer: &WriteHalf, output: &mut Vec<u8>) -> io::Result<()> {
    while !output.is_empty() {
        poll_fn(|cx| writer.poll_writable(cx)).await?;
        match writer.try_write(&[IoSlice::new(output)]) {
            Ok(written) => drop(output.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
