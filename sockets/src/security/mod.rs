//! Who may connect, and whether traffic is encrypted.
//!
//! A [`Security`] value picks one of ZMTP's three mechanisms. NULL, the default, has no credentials
//! and no encryption. PLAIN sends a password in the clear. CURVE encrypts, and proves each end's
//! key to the other. Which end is the server does not depend on which end binds. A server asks its
//! [`Authenticator`] about every peer.
//!
//! ```
//! # #[cfg(feature = "curve")] {
//! use zestmq::security::{AllowKeys, SecretKey, Security};
//!
//! let (server_key, client_key) = (SecretKey::generate(), SecretKey::generate());
//! let clients = AllowKeys::new([client_key.public_key()]);
//!
//! let client = Security::curve_client(server_key.public_key(), client_key);
//! let server = Security::curve_server(server_key, clients);
//! # }
//! ```

mod allow;
mod authenticator;
#[cfg(feature = "curve")]
mod certificate;
mod filter;
#[cfg(feature = "curve")]
mod key_folder;
#[cfg(feature = "curve")]
mod keys;

use std::any::TypeId;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_core::future::BoxFuture;
use futures_lite::FutureExt;
use zestmq_zmtp::Mechanism;
pub use zestmq_zmtp::{Credentials, Login, LoginError};
#[cfg(feature = "curve")]
pub use zestmq_zmtp::{KeyError, PublicKey, SecretKey};

pub use self::allow::{AddressRangeError, AllowAddresses, AllowAny, AllowPasswords};
pub(crate) use self::authenticator::Revocations;
pub use self::authenticator::{Admission, Applicant, Authenticator, Refusal};
#[cfg(feature = "curve")]
pub use self::certificate::{Certificate, CertificateError, InvalidCertificate};
pub use self::filter::AcceptFilter;
#[cfg(feature = "curve")]
pub use self::keys::AllowKeys;

/// A socket's security mechanism, its role in it, and its authenticator.
///
/// The default is NULL, open to everyone. Secrets are zeroed on drop and hidden from `Debug`.
#[derive(Clone)]
pub struct Security {
    /// `None` in options whose security nobody has chosen, which means NULL.
    mechanism: Option<Arc<Mechanism>>,
    authenticator: Option<Arc<dyn BoxedAuthenticator>>,
}

impl Security {
    /// NULL, but open only to the peers that `authenticator` admits, by address for example.
    pub fn null(authenticator: impl Authenticator) -> Self {
        Self::guarded(Mechanism::Null, authenticator)
    }

    /// Logs in to a PLAIN server. The password and all messages travel in the clear.
    ///
    /// Fails if the user name or the password is longer than 255 bytes.
    pub fn plain_client(
        username: impl AsRef<[u8]>,
        password: impl AsRef<[u8]>,
    ) -> Result<Self, LoginError> {
        let login = Login::new(username, password)?;
        Ok(Self { mechanism: Some(Mechanism::PlainClient { login }.into()), authenticator: None })
    }

    /// Asks each peer for a user name and password, which `authenticator` judges.
    pub fn plain_server(authenticator: impl Authenticator) -> Self {
        Self::guarded(Mechanism::PlainServer, authenticator)
    }

    /// Encrypts, and talks only to a server that holds the secret half of `server_key`.
    #[cfg(feature = "curve")]
    pub fn curve_client(server_key: PublicKey, secret_key: SecretKey) -> Self {
        let mechanism = Mechanism::CurveClient { server_key, secret_key };
        Self { mechanism: Some(mechanism.into()), authenticator: None }
    }

    /// Encrypts, and has `authenticator` judge each client's key. With [`AllowAny`], everyone who
    /// knows this server's public key gets in.
    #[cfg(feature = "curve")]
    pub fn curve_server(secret_key: SecretKey, authenticator: impl Authenticator) -> Self {
        Self::guarded(Mechanism::CurveServer { secret_key }, authenticator)
    }

    /// `"NULL"`, `"PLAIN"` or `"CURVE"`.
    pub fn mechanism_name(&self) -> &'static str {
        self.mechanism().name()
    }

    /// Whether this is the server of PLAIN or CURVE.
    pub fn is_server(&self) -> bool {
        self.mechanism().is_server()
    }

    fn guarded(mechanism: Mechanism, authenticator: impl Authenticator) -> Self {
        Self { mechanism: Some(mechanism.into()), authenticator: Some(Arc::new(authenticator)) }
    }

    pub(crate) fn mechanism(&self) -> &Mechanism {
        self.mechanism.as_deref().unwrap_or(&Mechanism::Null)
    }

    pub(crate) fn unchosen() -> Self {
        Self { mechanism: None, authenticator: None }
    }

    pub(crate) fn is_chosen(&self) -> bool {
        self.mechanism.is_some()
    }

    /// Whether it has a mechanism other than NULL, or an authenticator.
    pub(crate) fn is_set(&self) -> bool {
        !self.is_null() || self.authenticates()
    }

    fn is_null(&self) -> bool {
        matches!(self.mechanism(), Mechanism::Null)
    }

    /// What an endpoint with this security becomes when its socket gets the `later` one. It gains
    /// what it lacks and loses nothing, since `later` may be looser, and meant for another endpoint.
    pub(crate) fn tightened_by(&self, later: &Self) -> Option<Self> {
        let authenticator = match (self.judge(), later.judge()) {
            (Some(first), Some(second)) => Some(Arc::new(Shared(first).and(Shared(second))) as _),
            (first, second) => first.or(second).or_else(|| later.authenticator.clone()),
        };
        // A client asks no authenticator, so that role would undo this endpoint's.
        let replaces_null =
            self.is_null() && !later.is_null() && (later.is_server() || self.judge().is_none());
        let replaces_open_plain = (self.mechanism_name(), later.mechanism_name())
            == ("PLAIN", "CURVE")
            && self.is_server()
            && later.is_server()
            && self.judge().is_none();
        if replaces_null || replaces_open_plain {
            return Some(Self { mechanism: later.mechanism.clone(), authenticator });
        }
        let takes_judge = self.judge().is_none()
            && later.judge().is_some()
            && self.mechanism_name() == later.mechanism_name()
            && self.is_server() == later.is_server();
        takes_judge
            .then(|| Self { mechanism: Some(self.mechanism().clone().into()), authenticator })
    }

    /// Its authenticator, unless that is [`AllowAny`].
    fn judge(&self) -> Option<Arc<dyn BoxedAuthenticator>> {
        self.authenticator.clone().filter(|it| !it.admits_anyone())
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.mechanism.as_ref().map(Arc::as_ptr) == other.mechanism.as_ref().map(Arc::as_ptr)
    }

    pub(crate) fn authenticates(&self) -> bool {
        self.authenticator.is_some()
    }

    pub(crate) async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        let authenticator = self.authenticator.as_ref().ok_or(Refusal::Failed)?;
        // The call itself goes inside, since it may panic before it has made a future.
        let verdict = AssertUnwindSafe(async { authenticator.call(applicant).await });
        verdict.catch_unwind().await.unwrap_or(Err(Refusal::Failed))
    }
}

impl Default for Security {
    fn default() -> Self {
        Self { mechanism: Some(Mechanism::Null.into()), authenticator: None }
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security")
            .field("mechanism", self.mechanism())
            .field("authenticates", &self.authenticates())
            .finish()
    }
}

/// [`Authenticator`] in a form that can be a trait object.
trait BoxedAuthenticator: Send + Sync {
    fn call(&self, applicant: Applicant) -> BoxFuture<'_, Result<Admission, Refusal>>;
    fn admits_anyone(&self) -> bool;
}

impl<A: Authenticator> BoxedAuthenticator for A {
    fn call(&self, applicant: Applicant) -> BoxFuture<'_, Result<Admission, Refusal>> {
        Box::pin(self.authenticate(applicant))
    }

    fn admits_anyone(&self) -> bool {
        TypeId::of::<A>() == TypeId::of::<AllowAny>()
    }
}

/// A boxed authenticator, made fit to be combined with another.
struct Shared(Arc<dyn BoxedAuthenticator>);

impl Authenticator for Shared {
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        self.0.call(applicant).await
    }
}
