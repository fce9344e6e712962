//! Why a peer's certificate was refused, and what to do about it.

use std::sync::Arc;

use rustls::{CertificateError, Error, OtherError};
use webpki::Error as Fault;

/// rustls chooses its alert by the variant, so the peer learns of the common faults too.
pub(crate) fn from_webpki(fault: Fault) -> Error {
    Error::InvalidCertificate(match fault {
        Fault::CertExpired { time, not_after } => {
            CertificateError::ExpiredContext { time, not_after }
        }
        Fault::CertNotValidYet { time, not_before } => {
            CertificateError::NotValidYetContext { time, not_before }
        }
        Fault::UnknownIssuer => CertificateError::UnknownIssuer,
        Fault::CertRevoked => CertificateError::Revoked,
        Fault::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        Fault::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        fault => CertificateError::Other(OtherError(Arc::new(fault))),
    })
}

/// What would mend a handshake that failed like this, where the error's own words do not say.
pub fn cure(error: &Error) -> Option<&'static str> {
    let Error::InvalidCertificate(error) = error else { return None };
    Some(match error {
        CertificateError::NotValidForNameContext { .. } => {
            "check for a name that it has, or issue it again with this one in subjectAltName; \
             a common name counts only as the certificate's one name"
        }
        CertificateError::UnknownIssuer => {
            "trust the peer's authority or its own certificate, \
             and have it send any authorities in between"
        }
        CertificateError::BadSignature => {
            "the trusted authority of that name did not sign it, or has an RSA key under 2048 bits"
        }
        CertificateError::InvalidPurpose => {
            "issue it again with serverAuth or clientAuth in extendedKeyUsage"
        }
        CertificateError::Revoked => "the trust settings of a TRUSTED CERTIFICATE rule it out",
        CertificateError::Other(other) => match other.0.downcast_ref()? {
            Fault::CaUsedAsEndEntity => {
                "the peer's certificate is an authority's: trust that very certificate, \
                 or issue it again with -addext basicConstraints=CA:FALSE"
            }
            Fault::UnsupportedCertVersion | Fault::EndEntityUsedAsCa => {
                "an authority in the peer's chain is not marked as one: \
                 issue that again with basicConstraints=CA:TRUE"
            }
            Fault::UnsupportedSignatureAlgorithmContext(_)
            | Fault::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                "sign it again with SHA-256, by a key of RSA, P-256, P-384, P-521 or Ed25519"
            }
            _ => return None,
        },
        _ => return None,
    })
}
