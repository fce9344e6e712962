//! Names of peers.

use std::ops::Deref;
use std::str::FromStr;

use bytes::Bytes;
use uuid::Uuid;

use crate::{ZmqError, ZmqResult};

/// A routing id of 1 to 255 bytes. Converting from no bytes gives a random one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PeerIdentity(Bytes);

impl PeerIdentity {
    /// The most bytes that one may have.
    pub const MAX_LENGTH: usize = 255;

    /// The 16 bytes of a random UUID.
    pub fn new() -> Self {
        Self(Bytes::from_owner(Uuid::new_v4()))
    }
}

impl Default for PeerIdentity {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for PeerIdentity {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for PeerIdentity {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl TryFrom<Bytes> for PeerIdentity {
    type Error = ZmqError;

    fn try_from(bytes: Bytes) -> ZmqResult<Self> {
        match bytes.len() {
            0 => Ok(Self::new()),
            1..=Self::MAX_LENGTH => Ok(Self(bytes)),
            _ => Err(ZmqError::PeerIdentity),
        }
    }
}

impl TryFrom<Vec<u8>> for PeerIdentity {
    type Error = ZmqError;

    fn try_from(bytes: Vec<u8>) -> ZmqResult<Self> {
        Bytes::from(bytes).try_into()
    }
}

impl TryFrom<&[u8]> for PeerIdentity {
    type Error = ZmqError;

    fn try_from(bytes: &[u8]) -> ZmqResult<Self> {
        bytes.to_vec().try_into()
    }
}

impl FromStr for PeerIdentity {
    type Err = ZmqError;

    fn from_str(text: &str) -> ZmqResult<Self> {
        text.as_bytes().try_into()
    }
}

impl From<PeerIdentity> for Bytes {
    fn from(identity: PeerIdentity) -> Self {
        identity.0
    }
}

impl From<PeerIdentity> for Vec<u8> {
    fn from(identity: PeerIdentity) -> Self {
        identity.0.into()
    }
}
