//! The names of the socket types.

use std::fmt;
use std::str::FromStr;

use crate::{ZmqError, ZmqResult};

macro_rules! socket_types {
    ($($name:ident => $engine:expr,)*) => {
        /// The role that a socket announces. PAIR and STREAM have a name and no socket.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(usize)]
        #[allow(missing_docs, reason = "the names are the protocol's")]
        pub enum SocketType {
            $($name,)*
        }

        /// In the order of the variants.
        const TYPES: &[(SocketType, &str, Option<zestmq::SocketType>)] = {
            use zestmq::SocketType::*;
            &[$((SocketType::$name, stringify!($name), $engine),)*]
        };
    };
}

socket_types! {
    PAIR => Some(Pair),
    PUB => Some(Pub),
    SUB => Some(Sub),
    REQ => Some(Req),
    REP => Some(Rep),
    DEALER => Some(Dealer),
    ROUTER => Some(Router),
    PULL => Some(Pull),
    PUSH => Some(Push),
    XPUB => Some(XPub),
    XSUB => Some(XSub),
    STREAM => None,
}

impl SocketType {
    /// The name used on the wire.
    pub const fn as_str(&self) -> &'static str {
        TYPES[*self as usize].1
    }

    /// Whether the two types may be connected.
    pub fn compatible(&self, other: Self) -> bool {
        let [ours, theirs] = [*self, other].map(|socket_type| TYPES[socket_type as usize].2);
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours.accepts(theirs))
    }
}

impl TryFrom<&[u8]> for SocketType {
    type Error = ZmqError;

    fn try_from(name: &[u8]) -> ZmqResult<Self> {
        let row = TYPES.iter().find(|row| row.1.as_bytes() == name);
        row.map(|row| row.0).ok_or(ZmqError::Other("no socket type has this name"))
    }
}

impl FromStr for SocketType {
    type Err = ZmqError;

    fn from_str(name: &str) -> ZmqResult<Self> {
        name.as_bytes().try_into()
    }
}

impl fmt::Display for SocketType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.as_str())
    }
}
