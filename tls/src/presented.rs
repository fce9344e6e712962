//! A peer's certificate, in a form that webpki can judge.
//!
//! webpki reads only version 3, and takes names only from `subjectAltName`. A certificate of version 1, or
//! with only a common name, is therefore restated in that form. webpki then applies its own rules for dates,
//! paths, name constraints and wildcards, while the issuer's signature is checked against the original.

use std::net::IpAddr;

use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
    TrustAnchor, UnixTime,
};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::der::asn1::{Ia5String, OctetString};
use x509_cert::der::oid::{AssociatedOid, db::rfc4519::COMMON_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{SubjectAltName, name::GeneralName};
use x509_cert::{Certificate, TbsCertificate, Version};

/// x509-cert sorts the parts of a name in quadratic time, so a stranger's long certificate could stall
/// the thread. One with no alternative names has about 2,200 bytes with the largest RSA keys.
const LONGEST_RESTATED: usize = 4096;

pub struct Presented<'a> {
    original: &'a CertificateDer<'a>,
    restated: Option<Restated>,
}

#[derive(Debug)]
struct Restated {
    der: CertificateDer<'static>,
    /// The part that webpki takes to be signed.
    body: Vec<u8>,
    /// The part that the issuer did sign.
    signed_body: Vec<u8>,
}

impl<'a> Presented<'a> {
    /// A common name is taken for a host's only if `needs_name`, since a client's is often a person's.
    pub fn new(original: &'a CertificateDer<'a>, needs_name: bool) -> Self {
        let is_short = original.len() <= LONGEST_RESTATED;
        Self { original, restated: is_short.then(|| restate(original, needs_name)).flatten() }
    }

    pub fn original(&self) -> &CertificateDer<'a> {
        self.original
    }

    /// It has the original's key.
    pub fn der(&self) -> &CertificateDer<'_> {
        self.restated.as_ref().map_or(self.original, |restated| &restated.der)
    }

    /// Looks for a valid path through `chain` to one of the `anchors`.
    pub fn verify(
        &self,
        algorithms: &[&'static dyn SignatureVerificationAlgorithm],
        anchors: &[TrustAnchor<'_>],
        chain: &[CertificateDer<'_>],
        now: UnixTime,
        usage: KeyUsage,
    ) -> Result<(), webpki::Error> {
        let restated = self.restated.as_ref();
        let checks: Vec<_> =
            algorithms.iter().map(|&algorithm| OfOriginal { algorithm, restated }).collect();
        let checks: Vec<_> = checks.iter().map(|check| check as _).collect();
        let leaf = EndEntityCert::try_from(self.der())?;
        leaf.verify_for_usage(&checks, anchors, chain, now, usage, None, None).map(drop)
    }
}

/// `None` if there is nothing to change, or no way to.
fn restate(original: &[u8], needs_name: bool) -> Option<Restated> {
    let mut certificate = Certificate::from_der(original).ok()?;
    let body = &mut certificate.tbs_certificate;
    let signed_body = body.to_der().ok()?;
    if body.extensions.is_none() {
        body.version = Version::V3;
    }
    if needs_name && let Some(extension) = common_name_as_extension(body) {
        body.extensions.get_or_insert_default().push(extension);
    }
    let body = body.to_der().ok().filter(|body| *body != signed_body)?;
    Some(Restated { der: certificate.to_der().ok()?.into(), body, signed_body })
}

/// Of two common names an authority may have checked either, so then neither counts.
fn common_name_as_extension(body: &TbsCertificate) -> Option<Extension> {
    let attributes = body.subject.0.iter().flat_map(|part| part.0.iter());
    let names: Vec<_> = attributes.filter(|attribute| attribute.oid == COMMON_NAME).collect();
    let ([name], Ok(None)) = (&names[..], body.get::<SubjectAltName>()) else { return None };
    let name = str::from_utf8(name.value.value()).ok()?;
    let name = match name.parse() {
        Ok(IpAddr::V4(address)) => GeneralName::IpAddress(OctetString::new(address.octets()).ok()?),
        Ok(IpAddr::V6(address)) => GeneralName::IpAddress(OctetString::new(address.octets()).ok()?),
        Err(_) => GeneralName::DnsName(Ia5String::new(name).ok()?),
    };
    let extn_value = OctetString::new(SubjectAltName(vec![name]).to_der().ok()?).ok()?;
    Some(Extension { extn_id: SubjectAltName::OID, critical: false, extn_value })
}

/// An algorithm that, asked about the restated certificate, checks the original.
#[derive(Debug)]
struct OfOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    restated: Option<&'a Restated>,
}

impl SignatureVerificationAlgorithm for OfOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = match self.restated {
            Some(restated) if restated.body == message => &restated.signed_body,
            _ => message,
        };
        self.algorithm.verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
