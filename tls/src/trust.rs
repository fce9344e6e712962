//! Whom one end trusts.

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::{DistinguishedName, RootCertStore};
use webpki::KeyUsage;
use x509_cert::der::asn1::{AnyRef, ContextSpecific, ObjectIdentifier};
use x509_cert::der::oid::db::rfc5280::{
    ANY_EXTENDED_KEY_USAGE, ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH,
};
use x509_cert::der::{self, Decode, Reader, TagNumber};
use x509_cert::ext::pkix::{self, BasicConstraints};
use x509_cert::{Certificate, Version};

use crate::presented::Presented;
use crate::{Error, Input};

/// What the peer is.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Server,
    Client,
}

/// It always trusts someone.
#[derive(Debug)]
pub struct Trust {
    purpose: Purpose,
    authorities: RootCertStore,
    /// Trusted as they stand, whoever issued them.
    pinned: Vec<CertificateDer<'static>>,
    /// Those that OpenSSL's trust settings rule out for this purpose.
    rejected: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub fn new(
        purpose: Purpose,
        given: Option<Input<'_>>,
        with_system: bool,
    ) -> Result<Self, Error> {
        let authorities = RootCertStore::empty();
        let mut trust = Self { purpose, authorities, pinned: Vec::new(), rejected: Vec::new() };
        if let Some(given) = given {
            trust.add(given)?;
        }
        if with_system {
            let system = rustls_native_certs::load_native_certs().certs.into_iter();
            let system = system.filter(|root| !trust.rejected.contains(root));
            trust.authorities.add_parsable_certificates(system);
        }
        if trust.authorities.is_empty() && trust.pinned.is_empty() {
            let cause =
                if with_system { "this system trusts no authority" } else { "nobody is trusted" };
            return Err(Error(format!("{cause}: give the server's authority, or its certificate")));
        }
        Ok(trust)
    }

    fn add(&mut self, given: Input<'_>) -> Result<(), Error> {
        for entry in given.certificates()? {
            match permits(&entry.trailer, self.purpose) {
                Ok(true) => self.pinned.push(entry.certificate),
                Ok(false) | Err(_) => self.rejected.push(entry.certificate),
            }
        }
        if self.pinned.is_empty() {
            return Err(given.error(
                "has trust settings that rule out every certificate for this use: \
                 `openssl x509 -in FILE` prints one without them",
            ));
        }
        let authorities = self.pinned.iter().filter(|certificate| may_issue(certificate));
        self.authorities.add_parsable_certificates(authorities.cloned());
        Ok(())
    }

    /// The issuers to ask a client for. With none it may offer any certificate, as a pinned client must.
    pub fn hints(&self) -> Vec<DistinguishedName> {
        if self.authorities.len() < self.pinned.len() {
            return Vec::new();
        }
        self.authorities.subjects()
    }

    /// Checks all but the name.
    pub fn verify(
        &self,
        leaf: &Presented<'_>,
        chain: &[CertificateDer<'_>],
        algorithms: &[&'static dyn SignatureVerificationAlgorithm],
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        if chain.iter().chain([leaf.original()]).any(|it| self.rejected.contains(it)) {
            return Err(webpki::Error::CertRevoked);
        }
        let usage = match self.purpose {
            Purpose::Server => KeyUsage::server_auth(),
            Purpose::Client => KeyUsage::client_auth(),
        };
        if !self.pinned.contains(leaf.original()) {
            return leaf.verify(algorithms, &self.authorities.roots, chain, now, usage);
        }
        // webpki reports these two only of a certificate whose dates it has found good.
        match leaf.verify(algorithms, &[], &[], now, usage) {
            Err(webpki::Error::UnknownIssuer | webpki::Error::CaUsedAsEndEntity) => Ok(()),
            verdict => verdict,
        }
    }
}

/// webpki lets any root issue certificates, so a pinned peer could otherwise vouch for others.
/// Roots of version 1 have no extensions, and are known by having issued themselves.
fn may_issue(certificate: &CertificateDer<'_>) -> bool {
    let Ok(Certificate { tbs_certificate: body, .. }) = Certificate::from_der(certificate) else {
        // x509-cert is stricter than webpki, which tells an authority by refusing it as a peer.
        let (peer, usage) = (Presented::new(certificate, false), KeyUsage::server_auth());
        let verdict = peer.verify(&[], &[], &[], UnixTime::now(), usage);
        return verdict == Err(webpki::Error::CaUsedAsEndEntity);
    };
    match (body.get::<BasicConstraints>(), body.get::<pkix::KeyUsage>()) {
        (Ok(Some((_, constraints))), _) => constraints.ca,
        (Ok(None), Ok(Some((_, uses)))) => uses.key_cert_sign(),
        _ => body.version == Version::V1 && body.issuer == body.subject,
    }
}

/// The trailer of a `TRUSTED CERTIFICATE` may list the only uses that are trusted, and then uses that
/// are rejected.
fn permits(trailer: &[u8], purpose: Purpose) -> der::Result<bool> {
    type Uses = Vec<ObjectIdentifier>;
    if trailer.is_empty() {
        return Ok(true);
    }
    let ours = match purpose {
        Purpose::Server => ID_KP_SERVER_AUTH,
        Purpose::Client => ID_KP_CLIENT_AUTH,
    };
    let has_ours = |uses: Uses| uses.contains(&ours) || uses.contains(&ANY_EXTENDED_KEY_USAGE);
    AnyRef::from_der(trailer)?.sequence(|fields| {
        let trusted: Option<Uses> = fields.decode()?;
        let rejected = ContextSpecific::<Uses>::decode_implicit(fields, TagNumber::N0)?;
        let _alias_and_key_id = fields.read_slice(fields.remaining_len())?;
        Ok(trusted.is_none_or(has_ours) && !rejected.is_some_and(|uses| has_ours(uses.value)))
    })
}
