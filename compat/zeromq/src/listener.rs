//! Listening sockets that the caller made.

use std::io;
use std::net::TcpListener;
#[cfg(unix)]
use std::os::unix::net::UnixListener;

use zestmq::AnySocket;

use crate::{Endpoint, ZmqResult};

/// What [`bind_listener`](crate::Socket::bind_listener) takes over.
#[derive(Debug)]
#[non_exhaustive]
pub enum Listener {
    /// A TCP socket.
    Tcp(TcpListener),
    /// A Unix socket.
    #[cfg(unix)]
    Ipc(UnixListener),
}

impl Listener {
    /// Where it listens.
    pub(crate) fn endpoint(&self) -> io::Result<Endpoint> {
        Ok(match self {
            Self::Tcp(listener) => Endpoint::from_tcp_addr(listener.local_addr()?),
            #[cfg(unix)]
            Self::Ipc(listener) => {
                Endpoint::Ipc(listener.local_addr()?.as_pathname().map(Into::into))
            }
        })
    }

    pub(crate) fn hand_to(self, socket: &AnySocket) -> ZmqResult<zestmq::Endpoint> {
        let endpoint = self.endpoint()?.to_string();
        let descriptor = match self {
            Self::Tcp(listener) => listener.into(),
            #[cfg(unix)]
            Self::Ipc(listener) => listener.into(),
        };
        socket.adopt_at(&endpoint, descriptor).map_err(crate::ZmqError::of_attach)
    }
}

impl From<TcpListener> for Listener {
    fn from(tcp: TcpListener) -> Self {
        Self::Tcp(tcp)
    }
}

#[cfg(unix)]
impl From<UnixListener> for Listener {
    fn from(unix: UnixListener) -> Self {
        Self::Ipc(unix)
    }
}
