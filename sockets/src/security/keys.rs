//! Admitting CURVE clients by their keys.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::key_folder::KeyFolder;
use super::{
    Admission, Applicant, Authenticator, CertificateError, Credentials, PublicKey, Refusal,
};

/// Admits CURVE clients by key. The user id is the key in Z85.
#[derive(Clone, Debug)]
pub struct AllowKeys(Source);

#[derive(Clone, Debug)]
enum Source {
    Fixed(HashSet<PublicKey>),
    Folder(Arc<KeyFolder>),
}

impl AllowKeys {
    /// Admits these keys.
    pub fn new(keys: impl IntoIterator<Item = PublicKey>) -> Self {
        Self(Source::Fixed(keys.into_iter().collect()))
    }

    /// Admits the keys of the `*.key` certificates in `directory`, as it changes. A new certificate
    /// counts at once. Deleting or renaming one revokes it within two seconds, and ends its
    /// connections with [`Cause::Revoked`](crate::Cause::Revoked).
    ///
    /// This call blocks while it reads the certificates, and fails if any is unreadable. One that
    /// becomes unreadable later is revoked. A warning is logged for each that is skipped, and if
    /// there is no key.
    pub fn from_directory(directory: impl AsRef<Path>) -> Result<Self, CertificateError> {
        Ok(Self(Source::Folder(Arc::new(KeyFolder::open(directory.as_ref())?))))
    }
}

impl Authenticator for AllowKeys {
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        let &Credentials::Curve(key) = applicant.credentials() else {
            return Err(Refusal::Denied);
        };
        let admission = Admission::user(key.to_string());
        match &self.0 {
            Source::Fixed(keys) => keys.contains(&key).then_some(admission).ok_or(Refusal::Denied),
            Source::Folder(folder) => {
                folder.check(key).await?;
                let folder = Arc::clone(folder);
                Ok(admission.until(move || Box::pin(Arc::clone(&folder).revoked(key))))
            }
        }
    }
}
