//! What rustls asks of either end about its peer.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use crate::presented::Presented;
use crate::trust::Trust;
use crate::{nist521, provider, refusal};

#[derive(Debug)]
pub struct Verifier {
    /// `None` accepts any certificate.
    trust: Option<Trust>,
    hints: Vec<DistinguishedName>,
    checks_name: bool,
    ring: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(trust: Trust, checks_name: bool) -> Self {
        Self { hints: trust.hints(), trust: Some(trust), checks_name, ..Self::accepting_anyone() }
    }

    pub fn accepting_anyone() -> Self {
        let ring = provider().signature_verification_algorithms;
        Self { hints: Vec::new(), trust: None, checks_name: false, ring }
    }

    fn verify(
        &self,
        leaf: &Presented<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let Some(trust) = &self.trust else { return Ok(()) };
        let algorithms = [self.ring.all, nist521::ALGORITHMS.all].concat();
        trust.verify(leaf, chain, &algorithms, now).map_err(refusal::from_webpki)
    }

    fn algorithms_for(&self, signature: &DigitallySignedStruct) -> &WebPkiSupportedAlgorithms {
        if signature.scheme == nist521::SCHEME { &nist521::ALGORITHMS } else { &self.ring }
    }
}

/// The methods that rustls's two traits have in common.
macro_rules! handshake_signatures {
    () => {
        handshake_signatures!(verify_tls12_signature);
        handshake_signatures!(verify_tls13_signature);

        /// P-521 comes last, since in TLS 1.2 its number stands for SHA-512 with any curve.
        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.ring.supported_schemes().into_iter().chain([nist521::SCHEME]).collect()
        }
    };
    ($verify:ident) => {
        fn $verify(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let leaf = Presented::new(certificate, false);
            $verify(message, leaf.der(), signature, self.algorithms_for(signature))
        }
    };
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = Presented::new(certificate, self.checks_name);
        self.verify(&leaf, chain, now)?;
        if self.checks_name {
            rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf.der())?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    handshake_signatures!();
}

impl ClientCertVerifier for Verifier {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(&Presented::new(certificate, false), chain, now)?;
        Ok(ClientCertVerified::assertion())
    }

    handshake_signatures!();
}
