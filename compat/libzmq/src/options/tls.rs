//! What the `ZMQ_WSS_*` options ask of one bind or connect.

use zestmq::Options;
use zestmq::rustls::pki_types::ServerName;
use zestmq_tls::{Identity, Input, Servers};

use super::Loose;
use super::network::{Network, text};
use crate::errno::{Result, invalid};

impl Network {
    pub(super) fn with_tls_server(&self, options: Options, is_wss: bool) -> Result<Options> {
        let checks_clients = uses_client_certificates(is_wss)?;
        if checks_clients && self.trusts_system {
            return Err(invalid(
                "ZMQ_WSS_TRUST_SYSTEM would have a bind admit anyone with a public certificate: \
                 turn it off, and put the clients' authority in ZMQ_WSS_TRUST_PEM",
            ));
        }
        let clients = self.trust_pem.as_deref().filter(|_| checks_clients).map(trusted);
        let config = zestmq_tls::server(self.identity()?, clients).map_err(invalid)?;
        Ok(options.tls_server(config))
    }

    pub(super) fn with_tls_client(&self, options: Options, is_wss: bool) -> Result<Options> {
        let has_identity = !(self.certificate_pem.is_empty() && self.key_pem.is_empty());
        let identity = (has_identity && uses_client_certificates(is_wss)?).then(|| self.identity());
        let name = Some(text(&self.hostname)?).filter(|name| !name.is_empty());
        let name = (name.map(ServerName::try_from).transpose()).map_err(|_| {
            invalid("ZMQ_WSS_HOSTNAME must be a host's name or address, with no port")
        })?;
        // Under the system's authorities, any name would admit anyone.
        let may_skip_name = is_wss && name.is_none() && !self.trusts_system;
        let servers = Servers {
            trusted: self.trust_pem.as_deref().filter(|pem| !pem.is_empty()).map(trusted),
            trusts_system: self.trusts_system,
            checks_name: !(may_skip_name && Loose::AnyHostName.is_restored()?),
        };
        let has_trust = servers.trusted.is_some();
        let config = zestmq_tls::client(identity.transpose()?, servers).map_err(|error| {
            if has_trust { invalid(error) } else { invalid(format!("{error}, in {TRUST_PEM}")) }
        })?;
        Ok(options.tls_client(config).tls_server_name(name))
    }

    fn identity(&self) -> Result<Identity> {
        let chain = Input::new("ZMQ_WSS_CERT_PEM", &self.certificate_pem);
        Identity::new(chain, Input::new("ZMQ_WSS_KEY_PEM", &self.key_pem)).map_err(invalid)
    }
}

const TRUST_PEM: &str = "ZMQ_WSS_TRUST_PEM";

fn trusted(pem: &[u8]) -> Input<'_> {
    Input::new(TRUST_PEM, pem)
}

fn uses_client_certificates(is_wss: bool) -> Result<bool> {
    Ok(!(is_wss && Loose::NoClientCertificates.is_restored()?))
}
