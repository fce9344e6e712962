//! Ready-made authenticators.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::{Admission, Applicant, Authenticator, Credentials, Refusal};

/// Admits everyone, with no user id.
#[derive(Clone, Copy, Debug)]
pub struct AllowAny;

impl Authenticator for AllowAny {
    async fn authenticate(&self, _: Applicant) -> Result<Admission, Refusal> {
        Ok(Admission::default())
    }
}

/// Admits PLAIN clients by user name and password. The user id is the user name.
#[derive(Clone)]
pub struct AllowPasswords(HashMap<String, Zeroizing<Vec<u8>>>);

impl AllowPasswords {
    /// Admits these pairs of user name and password.
    pub fn new(logins: impl IntoIterator<Item = (impl Into<String>, impl AsRef<[u8]>)>) -> Self {
        let logins = logins.into_iter();
        Self(logins.map(|(user, word)| (user.into(), word.as_ref().to_vec().into())).collect())
    }
}

impl Authenticator for AllowPasswords {
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        if let Credentials::Plain(login) = applicant.credentials()
            && let Ok(username) = str::from_utf8(login.username())
            && let Some(password) = self.0.get(username)
            && bool::from(password.ct_eq(login.password()))
        {
            return Ok(Admission::user(username));
        }
        Err(Refusal::Denied)
    }
}

impl fmt::Debug for AllowPasswords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AllowPasswords").field("users", &self.0.keys()).finish_non_exhaustive()
    }
}

/// Admits TCP peers by IP address, with no user id. IPC peers have no address and are denied.
#[derive(Clone, Debug)]
pub struct AllowAddresses(Vec<IpNet>);

impl AllowAddresses {
    /// Admits these addresses and ranges, such as `"127.0.0.1"`, `"10.0.0.0/8"` and `"fd00::/8"`.
    /// An IPv4 peer of a dual-stack listener is matched as IPv4.
    pub fn new(
        ranges: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, AddressRangeError> {
        ranges
            .into_iter()
            .map(|text| parse_range(text.as_ref()))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Authenticator for AllowAddresses {
    async fn authenticate(&self, applicant: Applicant) -> Result<Admission, Refusal> {
        let ip = applicant.address().ip().ok_or(Refusal::Denied)?;
        let allowed = self.0.iter().any(|range| range.contains(&ip));
        allowed.then(Admission::default).ok_or(Refusal::Denied)
    }
}

fn parse_range(text: &str) -> Result<IpNet, AddressRangeError> {
    let text = text.trim();
    let single = text.parse().map(|ip: IpAddr| ip.to_canonical().into());
    single.or_else(|_| text.parse()).map_err(|_| AddressRangeError(text.into()))
}

/// Text that is neither an IP address nor a range of them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither an IP address nor a range such as 10.0.0.0/8")]
pub struct AddressRangeError(String);
