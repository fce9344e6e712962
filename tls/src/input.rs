//! Finding certificates and keys in PEM or DER.
//!
//! rustls's reader of PEM frees a key's text without wiping it, and passes over indented sections and
//! OpenSSL's `TRUSTED CERTIFICATE`. So the sections are found here.

use std::fmt;

use base64ct::{Base64, Encoding};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_cert::der::{Reader, SliceReader};
use zeroize::Zeroizing;

use crate::Error;

const CERTIFICATE_LABELS: [&str; 3] = ["CERTIFICATE", "TRUSTED CERTIFICATE", "X509 CERTIFICATE"];

/// The content of a file or an option: PEM or DER.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    name: &'a str,
    bytes: &'a [u8],
}

/// A certificate, and the limits on its use that OpenSSL may have put after it.
pub(crate) struct Entry {
    pub certificate: CertificateDer<'static>,
    pub trailer: Vec<u8>,
}

impl<'a> Input<'a> {
    /// Errors call it by `name`.
    pub fn new(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, bytes }
    }

    pub(crate) fn name(self) -> &'a str {
        self.name
    }

    pub(crate) fn error(self, fault: impl fmt::Display) -> Error {
        Error(format!("{} {fault}", self.name))
    }

    /// There is at least one.
    pub(crate) fn certificates(self) -> Result<Vec<Entry>, Error> {
        let sections = self.sections(|label| CERTIFICATE_LABELS.contains(&label))?;
        if sections.is_empty() {
            return entries_in_der(self.bytes).ok_or_else(|| {
                self.error(
                    "has no certificate: it must hold one in PEM or DER, \
                     not a key, a request, a PKCS bundle or the name of a file",
                )
            });
        }
        let entries = sections.iter().zip(1..).map(|(der, number)| {
            let (certificate, trailer) = split_certificate(der).ok_or_else(|| {
                self.error(format_args!("is damaged in certificate {number}: export that again"))
            })?;
            Ok(Entry { certificate, trailer: trailer.to_vec() })
        });
        entries.collect()
    }

    /// The first one.
    pub(crate) fn key(self) -> Result<Zeroizing<PrivateKeyDer<'static>>, Error> {
        let sections = self.sections(|label| label.ends_with("PRIVATE KEY"))?;
        let der = sections.first().map_or(self.bytes, |der| der);
        let key = PrivateKeyDer::try_from(der).map_err(|_| {
            self.error(
                "has no unencrypted private key: it must hold one in PEM or DER, \
                 not a certificate, a PKCS #12 bundle or the name of a file",
            )
        })?;
        Ok(Zeroizing::new(key.clone_key()))
    }

    /// Decodes the PEM sections that have a wanted label. No buffer grows, since that would leave a copy.
    fn sections(self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
        let malformed = || {
            self.error(
                "is not well-formed PEM: it needs BEGIN and END on lines of their own, \
                 and only base64 between them",
            )
        };
        // PEM is ASCII. This leaves out byte order marks, C's terminator and the zeros of UTF-16.
        let ascii = self.bytes.iter().filter(|byte| matches!(byte, 1..=127));
        let mut text = Zeroizing::new(String::with_capacity(self.bytes.len()));
        text.extend(ascii.map(|&byte| char::from(byte)));

        let (mut lines, mut sections) = (text.split(['\r', '\n']).map(str::trim), Vec::new());
        while let Some(rest) = lines.find_map(|line| line.strip_prefix("-----BEGIN ")) {
            let label = rest.strip_suffix("-----").filter(|label| !label.contains("--"));
            let label = label.ok_or_else(malformed)?;
            let mut words = Vec::new();
            loop {
                match lines.next().ok_or_else(malformed)? {
                    line if line.strip_prefix("-----END ") == Some(rest) => break,
                    line => words.extend(line.split_whitespace()),
                }
            }
            if !is_wanted(label) {
                continue;
            }
            if label.starts_with("ENCRYPTED") || words.contains(&"4,ENCRYPTED") {
                return Err(self.error("has an encrypted key: decrypt it with `openssl pkey`"));
            }
            let mut body = Zeroizing::new(words.concat().into_bytes());
            let der = Base64::decode_in_place(&mut body).map_err(|_| malformed())?;
            sections.push(Zeroizing::new(der.to_vec()));
        }
        Ok(sections)
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("name", &self.name).finish_non_exhaustive()
    }
}

/// The certificate at the front, and what follows it.
fn split_certificate(der: &[u8]) -> Option<(CertificateDer<'static>, &[u8])> {
    let first = SliceReader::new(der).ok()?.tlv_bytes().ok()?;
    let certificate = CertificateDer::from(first);
    webpki::anchor_from_trusted_cert(&certificate).ok()?;
    Some((certificate.into_owned(), &der[first.len()..]))
}

fn entries_in_der(mut der: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    // Programs in C often count a terminator.
    while entries.is_empty() || !matches!(der, [] | [0]) {
        let (certificate, rest) = split_certificate(der)?;
        entries.push(Entry { certificate, trailer: Vec::new() });
        der = rest;
    }
    Some(entries)
}
