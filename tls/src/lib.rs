//! From certificates and keys, as people make them, to rustls's configurations.
//!
//! The `zestmq` command and the C library share these rules, which `docs/web.md` lists. Programs in Rust
//! make their own configurations, and have no need of this crate.

#![forbid(unsafe_code)]

mod identity;
mod input;
mod nist521;
mod presented;
mod refusal;
mod trust;
mod verifier;

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ServerConfig};

pub use identity::Identity;
pub use input::Input;
pub use refusal::cure;
use trust::{Purpose, Trust};
use verifier::Verifier;

/// Why there can be no configuration. It names the input and the cure, and quotes no content.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Which servers a client accepts.
#[derive(Debug)]
pub struct Servers<'a> {
    /// Authorities, and the certificates of single servers.
    pub trusted: Option<Input<'a>>,
    /// Whether the system's authorities are trusted.
    pub trusts_system: bool,
    /// Whether a server's certificate must have the name that was dialled.
    pub checks_name: bool,
}

/// A server's configuration. With `clients`, it admits only the holders of those certificates, or
/// of ones that they issued.
pub fn server(identity: Identity, clients: Option<Input<'_>>) -> Result<Arc<ServerConfig>, Error> {
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error(error.to_string()))?;
    let builder = match clients {
        Some(clients) => {
            let trust = Trust::new(Purpose::Client, Some(clients), false)?;
            builder.with_client_cert_verifier(Arc::new(Verifier::new(trust, false)))
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(builder.with_cert_resolver(identity.into_resolver())))
}

/// A client's configuration. It blocks to read the system's authorities, if those are trusted.
pub fn client(
    identity: Option<Identity>,
    servers: Servers<'_>,
) -> Result<Arc<ClientConfig>, Error> {
    let trust = Trust::new(Purpose::Server, servers.trusted, servers.trusts_system)?;
    client_with(identity, Verifier::new(trust, servers.checks_name))
}

/// A client that encrypts, and accepts any server, an impostor included. It is for protocols whose
/// users ask for that by name, as with PostgreSQL's `sslmode=require`.
pub fn dangerous_client_of_any_server(
    identity: Option<Identity>,
) -> Result<Arc<ClientConfig>, Error> {
    client_with(identity, Verifier::accepting_anyone())
}

fn client_with(identity: Option<Identity>, verifier: Verifier) -> Result<Arc<ClientConfig>, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error(error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match identity {
        Some(identity) => builder.with_client_cert_resolver(identity.into_resolver()),
        None => builder.with_no_client_auth(),
    }))
}

#[allow(deprecated, reason = "of the providers, only ring builds quickly and runs on every CPU")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
