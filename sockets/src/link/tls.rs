//! The TLS handshake of `tls://` and `wss://`, as a bind's or a connect's options ask for it.

use std::io;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::server::{NoServerSessionStorage, ProducesTickets};
use rustls::{ClientConnection, Connection, ServerConnection};
use zestmq_transport::Stream;

use crate::pipes::{Origin, Role};
use crate::{Cause, Options};

/// libzmq leaves the rest of a longer record unread until more traffic comes.
const LONGEST_WSS_RECORD: Option<usize> = Some(8192);

/// Why the origin cannot do TLS, if so.
pub(super) fn check(origin: &Origin) -> Result<(), &'static str> {
    match origin.role {
        _ if !origin.endpoint.has_tls() => Ok(()),
        Role::Bind if origin.options.tls_server.is_none() => {
            Err("it needs a certificate, in the option tls_server")
        }
        Role::Connect if origin.options.tls_client.is_none() => {
            Err("it needs someone to trust, in the option tls_client")
        }
        Role::Connect if server_name(origin).is_none() => {
            Err("no certificate can name its host: set tls_server_name")
        }
        _ => Ok(()),
    }
}

fn server_name(origin: &Origin) -> Option<ServerName<'static>> {
    origin.options.tls_server_name.clone().or_else(|| origin.endpoint.host()?.try_into().ok())
}

/// No session is resumed, since that checks no certificate: one that had expired would go on working.
fn connection(origin: &Origin, terms: &Options) -> Option<Result<Connection, rustls::Error>> {
    let longest_record = origin.endpoint.websocket_path().and(LONGEST_WSS_RECORD);
    Some(if origin.role == Role::Bind {
        let mut config = terms.tls_server.as_deref()?.clone();
        config.max_fragment_size = config.max_fragment_size.or(longest_record);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.ticketer = Arc::new(NoTickets);
        ServerConnection::new(config.into()).map(Connection::from)
    } else {
        let mut config = origin.options.tls_client.as_deref()?.clone();
        config.max_fragment_size = config.max_fragment_size.or(longest_record);
        config.resumption = Resumption::disabled();
        ClientConnection::new(config.into(), server_name(origin)?).map(Connection::from)
    })
}

/// rustls keeps its own such type private.
#[derive(Debug)]
struct NoTickets;

impl ProducesTickets for NoTickets {
    fn enabled(&self) -> bool {
        false
    }

    fn lifetime(&self) -> u32 {
        0
    }

    fn encrypt(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn decrypt(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// Returns the peer's certificate, if it has one.
pub(super) async fn secure(
    origin: &Origin,
    terms: &Options,
    stream: &mut Stream,
) -> Result<Option<Vec<u8>>, Cause> {
    if !origin.endpoint.has_tls() {
        return Ok(None);
    }
    let connection =
        connection(origin, terms).ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
    let certificate = Box::pin(stream.secure(connection.map_err(io::Error::other)?)).await?;
    if certificate.is_none() && origin.role == Role::Bind {
        origin.gate.note_anonymous_client(terms);
    }
    Ok(certificate.map(|certificate| certificate.to_vec()))
}
