//! Our own certificate and key.

use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};

use crate::presented::Presented;
use crate::{Error, Input, nist521, provider};

/// A certificate, its chain and its key.
#[derive(Debug)]
pub struct Identity(CertifiedKey);

impl Identity {
    /// Our certificate comes first in `chain`. One input may serve as both.
    pub fn new(chain: Input<'_>, key: Input<'_>) -> Result<Self, Error> {
        let certificates: Vec<_> =
            chain.certificates()?.into_iter().map(|entry| entry.certificate).collect();
        let signer = load(&*key.key()?).ok_or_else(|| {
            key.error(
                "has a key that cannot be used: make one of RSA with 2048 to 4096 bits, \
                 P-256, P-384, P-521 or Ed25519",
            )
        })?;
        let ours = Presented::new(&certificates[0], false).der().clone().into_owned();
        match CertifiedKey::new(vec![ours], Arc::clone(&signer)).keys_match() {
            Ok(()) => Ok(Self(CertifiedKey::new(certificates, signer))),
            Err(rustls::Error::InconsistentKeys(_)) => Err(key.error(format_args!(
                "does not have the key of the first certificate in {}: \
                 give that key, and put authorities last",
                chain.name()
            ))),
            Err(error) => Err(chain.error(format_args!(
                "starts with a certificate that peers would refuse, so issue it again: {error}"
            ))),
        }
    }

    pub(crate) fn into_resolver(self) -> Arc<SingleCertAndKey> {
        Arc::new(self.0.into())
    }
}

fn load(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    // The provider wipes the copy that it is given.
    provider().key_provider.load_private_key(key.clone_key()).ok().or_else(|| nist521::load(key))
}
