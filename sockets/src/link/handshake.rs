//! Drives the codec's handshake over a stream, and consults the authenticator.

use std::future::poll_fn;
use std::io::{self, IoSlice};

use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Config, Decoder, Encoder, Handshake, Progress};

use crate::engine::Origin;
use crate::peer::Profile;
use crate::{Cause, Metadata, SocketType};

const READ_SIZE: usize = 512;

/// What a handshake leaves to the connection.
pub(super) struct Agreement {
    pub profile: Profile,
    /// `None` for an unframed connection.
    pub codec: Option<(Encoder, Decoder)>,
    pub takes_pings: bool,
    /// What was read beyond the handshake.
    pub input: Vec<u8>,
}

pub(super) async fn agree(
    socket_type: Option<SocketType>,
    origin: &Origin,
    stream: &mut Stream,
) -> Result<Agreement, Cause> {
    let Some(socket_type) = socket_type else {
        let profile = profile(stream, Metadata::default());
        return Ok(Agreement { profile, codec: None, takes_pings: false, input: Vec::new() });
    };
    let exchange = exchange(socket_type, origin, stream);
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
    let (mut user_id, mut granted) = (None, Metadata::default());
    loop {
        let progress = handshake.advance(&mut input, &mut output);
        // A peer that has hung up may have said why, so reading gets the last word.
        let _ = send(&stream.writer, &mut output).await;
        match progress? {
            Progress::NeedInput => {
                input.reserve(READ_SIZE);
                let room = input.capacity() - input.len();
                if poll_fn(|cx| stream.reader.poll_read(cx, &mut input, room)).await? == 0 {
                    return Err(Cause::ClosedByPeer);
                }
            }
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
                let profile = Profile { user_id, granted, ..profile(stream, session.metadata) };
                let codec = Some((session.encoder, session.decoder));
                return Ok(Agreement { profile, codec, takes_pings: session.heartbeats, input });
            }
        }
    }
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
