//! The application's say in who may connect.

use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::task::Poll;

use futures_core::future::BoxFuture;
use zestmq_transport::Address;
use zestmq_zmtp::{Credentials, Metadata};

/// Decides who may connect.
///
/// It runs once per connection, on that connection's task, so awaiting holds up nobody else; like
/// any async code it must not block the thread. Its future is dropped when the handshake times out
/// or the socket closes. A panic counts as [`Refusal::Failed`].
///
/// Any closure from [`Applicant`] to a future is an authenticator:
///
/// ```
/// use zestmq::security::{Admission, Applicant, Credentials, Refusal, Security};
/// # async fn role_of(_: &[u8], _: &[u8]) -> Option<String> { None }
///
/// let security = Security::plain_server(|applicant: Applicant| async move {
///     let Credentials::Plain(login) = applicant.credentials() else {
///         return Err(Refusal::Denied);
///     };
///     let role = role_of(login.username(), login.password()).await.ok_or(Refusal::Denied)?;
///     Ok(Admission::default().property("Role", role))
/// });
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Admits or refuses one peer.
    fn authenticate(
        &self,
        applicant: Applicant,
    ) -> impl Future<Output = Result<Admission, Refusal>> + Send;

    /// Admits only those whom both admit, asking `self` first.
    ///
    /// Where both give a user id, or a property of the same name, that of `second` stands.
    fn and<A: Authenticator>(self, second: A) -> impl Authenticator
    where
        Self: Sized,
    {
        Both(self, second)
    }
}

impl<F, V> Authenticator for F
where
    F: Fn(Applicant) -> V + Send + Sync + 'static,
    V: Future<Output = Result<Admission, Refusal>> + Send,
{
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        self(applicant).await
    }
}

struct Both<A, B>(A, B);

impl<A: Authenticator, B: Authenticator> Authenticator for Both<A, B> {
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        let mut first = self.0.authenticate(applicant.clone()).await?;
        let second = self.1.authenticate(applicant).await?;
        first.user_id = second.user_id.or(first.user_id);
        for (name, value) in second.metadata.iter() {
            first.metadata.insert(name, value);
        }
        first.revocations.0.extend(second.revocations.0);
        Ok(first)
    }
}

/// A peer that asks to be let in.
#[derive(Clone, Debug)]
pub struct Applicant {
    credentials: Credentials,
    address: Address,
    certificate: Option<Vec<u8>>,
}

impl Applicant {
    pub(crate) fn new(
        credentials: Credentials,
        address: Address,
        certificate: Option<Vec<u8>>,
    ) -> Self {
        Self { credentials, address, certificate }
    }

    /// What the peer presented. The variant tells the mechanism.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// Where the peer is.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The TLS certificate that the peer has proved to be its own and that rustls has verified, in DER.
    pub fn certificate(&self) -> Option<&[u8]> {
        self.certificate.as_deref()
    }
}

/// Lets a peer in, with what its messages are to say about it. The default says nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    user_id: Option<String>,
    metadata: Metadata,
    revocations: Revocations,
}

impl Admission {
    /// Admits the peer as this user.
    pub fn user(user_id: impl Into<String>) -> Self {
        Self { user_id: Some(user_id.into()), ..Self::default() }
    }

    /// Adds a property, which messages carry apart from those that the peer announced.
    ///
    /// # Panics
    ///
    /// If `name` is not 1 to 255 bytes long.
    #[must_use]
    pub fn property(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.metadata.insert(name, value.as_ref());
        self
    }

    /// Ends the peer's connection when the future that `revoked` makes does.
    #[cfg(feature = "curve")]
    pub(super) fn until(
        mut self,
        revoked: impl Fn() -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) -> Self {
        self.revocations.0.push(Arc::new(revoked));
        self
    }

    pub(crate) fn into_parts(self) -> (Option<String>, Metadata, Revocations) {
        (self.user_id, self.metadata, self.revocations)
    }
}

/// The ways in which an admission can be withdrawn.
#[derive(Clone, Default)]
pub(crate) struct Revocations(Vec<Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>>);

impl Revocations {
    /// Waits for the first of them. `None` if there is none, as for most peers.
    pub fn first(self) -> Option<BoxFuture<'static, ()>> {
        let mut waits = Vec::from_iter(self.0.iter().map(|start| start()));
        (!waits.is_empty()).then(|| {
            Box::pin(poll_fn(move |cx| {
                let is_revoked = waits.iter_mut().any(|wait| wait.as_mut().poll(cx).is_ready());
                if is_revoked { Poll::Ready(()) } else { Poll::Pending }
            })) as _
        })
    }
}

/// Admissions are compared by what they say about the peer.
impl PartialEq for Revocations {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Revocations {}
impl UnwindSafe for Revocations {}
impl RefUnwindSafe for Revocations {}

impl fmt::Debug for Revocations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.len().fmt(f)
    }
}

/// Why a peer is not let in.
///
/// A libzmq peer never dials again after `Denied` or `Failed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Its credentials or address are not allowed. It is told so.
    #[error("access denied")]
    Denied,
    /// The authenticator could not decide. It is told so.
    #[error("the authenticator failed")]
    Failed,
    /// It should try again later. The connection is closed without a word.
    #[error("temporarily refused")]
    Temporary,
}

impl Refusal {
    /// The ZAP status code: 400, 500 or 300, in the order of the variants.
    pub fn status(&self) -> u16 {
        match self {
            Self::Denied => 400,
            Self::Failed => 500,
            Self::Temporary => 300,
        }
    }
}
