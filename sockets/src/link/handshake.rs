//! Drives the codec's handshake over a stream, and consults the authenticator.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::sync::atomic::Ordering;
use std::time::Duration;

use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Config, Handshake, Progress};

use super::framing::{Decode, Encode, Raw};
use crate::kind::Framing;
use crate::peer::Profile;
use crate::pipes::Origin;
use crate::{Cause, Metadata, SocketType};

const READ_SIZE: usize = 512;
const GREETING: usize = 64;
/// The part of a greeting that ends with the major version.
const OPENING: usize = 11;
/// How long the rest of the greeting waits for the peer's opening.
const OPENING_GRACE: Duration = Duration::from_millis(500);

/// What a handshake leaves to the connection.
pub(super) struct Agreement {
    pub profile: Profile,
    pub encoder: Box<dyn Encode>,
    pub decoder: Box<dyn Decode>,
    /// Decoding takes far longer than reading.
    pub is_sealed: bool,
    pub takes_pings: bool,
    /// What was read beyond the handshake.
    pub input: Vec<u8>,
}

pub(super) async fn agree(
    framing: Framing,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let exchange = match framing {
        Framing::Zmtp(socket_type) => exchange(socket_type, origin, stream),
        Framing::Raw => {
            return Ok(Agreement {
                profile: profile(stream, Metadata::default()),
                encoder: Box::new(Raw),
                decoder: Box::new(Raw),
                is_sealed: false,
                takes_pings: false,
                input: Vec::new(),
            });
        }
    };
    match origin.options.handshake_timeout {
        Some(limit) => {
            tokio::time::timeout(limit, exchange).await.map_err(|_| Cause::HandshakeTimeout)?
        }
        None => exchange.await,
    }
}

fn profile(stream: &Stream, metadata: Metadata) -> Profile {
    Profile::new(stream.address.clone(), Some(stream.descriptor), metadata)
}

async fn exchange(
    socket_type: SocketType,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let security = &origin.options.security;
    let config = Config {
        socket_type,
        routing_id: origin.routing_id.to_vec(),
        metadata: origin.options.metadata.clone(),
        mechanism: security.mechanism(),
        authenticate: security.authenticates(),
        limits: origin.options.wire_limits(&origin.quirks),
    };
    let (mut input, mut output) = (Vec::new(), Vec::new());
    let mut handshake = Handshake::new(config, &mut output);
    // Under NULL, only once it has proved necessary: it keeps libzmq from naming its socket type.
    if origin.greeting_cut_short.swap(false, Ordering::Relaxed)
        || security.mechanism_name() != "NULL"
    {
        trade_openings(stream, &mut input, &mut output).await;
    }
    let mut heard = input.len();
    let (mut user_id, mut granted) = (None, Metadata::default());
    loop {
        let progress = handshake.advance(&mut input, &mut output);
        // A peer that has hung up may have said why, so reading gets the last word.
        let _ = send(&stream.writer, &mut output).await;
        match progress? {
            Progress::NeedInput => match receive(stream, &mut input).await {
                Ok(length @ 1..) => heard += length,
                end => {
                    origin.greeting_cut_short.store(heard < GREETING, Ordering::Relaxed);
                    return Err(end.map_or_else(Cause::from, |_| Cause::ClosedByPeer));
                }
            },
            Progress::Authenticate(credentials) => {
                match security.authenticate(credentials, &stream.address).await {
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
                return Ok(Agreement {
                    profile: Profile { user_id, granted, ..profile(stream, session.metadata) },
                    is_sealed: !session.encoder.is_transparent(),
                    encoder: Box::new(session.encoder),
                    decoder: Box::new(session.decoder),
                    takes_pings: session.heartbeats,
                    input,
                });
            }
        }
    }
}

/// Holds back the name of our mechanism until the peer has spoken. libzmq hangs up as soon as it
/// reads one that it does not use, and would never get to name its own.
async fn trade_openings(stream: &mut Stream, input: &mut Vec<u8>, greeting: &mut Vec<u8>) {
    // The handshake meets any failure again.
    let _ = send(&stream.writer, &mut greeting.drain(..OPENING).collect()).await;
    let opening =
        async { while input.len() < OPENING && matches!(receive(stream, input).await, Ok(1..)) {} };
    let _ = tokio::time::timeout(OPENING_GRACE, opening).await;
}

async fn receive(stream: &mut Stream, input: &mut Vec<u8>) -> io::Result<usize> {
    input.reserve(READ_SIZE);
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
