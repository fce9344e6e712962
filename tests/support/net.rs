//! Endpoints and plain connections, made without the code under test.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

/// An endpoint that stays free for one test, to be bound late or many times over.
#[derive(Debug)]
pub struct Place {
    endpoint: String,
    _port: Option<Socket>,
    _directory: Option<TempDir>,
}

impl Place {
    /// A loopback port. It refuses connections until it is bound.
    pub fn tcp() -> Self {
        // A socket that is bound but not listening keeps the port from being handed out, yet lets
        // a listener with SO_REUSEADDR share it.
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        let endpoint = format!("tcp://{}", socket.local_addr().unwrap().as_socket().unwrap());
        Self { endpoint, _port: Some(socket), _directory: None }
    }

    /// A path in a new temporary directory.
    pub fn ipc() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let endpoint = format!("ipc://{}/socket", directory.path().display());
        Self { endpoint, _port: None, _directory: Some(directory) }
    }

    /// The same, for `shm://`.
    pub fn shm() -> Self {
        let place = Self::ipc();
        Self { endpoint: place.endpoint.replace("ipc://", "shm://"), ..place }
    }

    /// A loopback port, with another scheme that runs on TCP.
    pub fn over_tcp(scheme: &str) -> Self {
        let place = Self::tcp();
        let path = if scheme.starts_with("ws") { "/feed" } else { "" };
        Self { endpoint: place.endpoint.replace("tcp", scheme) + path, ..place }
    }

    /// The same port as a `tcp://` endpoint.
    pub fn beneath(&self) -> String {
        format!("tcp://{}", self.endpoint.split('/').nth(2).unwrap())
    }

    /// A new inproc name.
    pub fn inproc() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let endpoint = format!("inproc://place-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        Self { endpoint, _port: None, _directory: None }
    }

    /// One place for each transport that reaches another process.
    pub fn tcp_and_ipc() -> [Self; 2] {
        [Self::tcp(), Self::ipc()]
    }

    /// One place for each transport.
    pub fn all() -> [Self; 3] {
        [Self::tcp(), Self::ipc(), Self::inproc()]
    }

    /// The endpoint, for bind and connect alike.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.endpoint)
    }
}

pub(crate) trait Link: AsyncRead + AsyncWrite + Send + Unpin + fmt::Debug {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + fmt::Debug> Link for T {}

pub(crate) async fn connect(endpoint: &str) -> io::Result<Box<dyn Link>> {
    match endpoint.split_once("://") {
        Some(("tcp", address)) => without_delay(TcpStream::connect(address).await?),
        #[cfg(unix)]
        Some(("ipc", path)) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
        _ => panic!("cannot connect a plain socket to {endpoint}"),
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Link>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

#[derive(Debug)]
pub(crate) enum Acceptor {
    Tcp(TcpListener),
    #[cfg(unix)]
    Ipc(tokio::net::UnixListener),
}

impl Acceptor {
    /// The listener, and its endpoint with the real port.
    pub(crate) async fn bind(endpoint: &str) -> (Self, String) {
        match endpoint.split_once("://") {
            Some(("tcp", address)) => {
                let listener = TcpListener::bind(address).await.unwrap();
                let endpoint = format!("tcp://{}", listener.local_addr().unwrap());
                (Self::Tcp(listener), endpoint)
            }
            #[cfg(unix)]
            Some(("ipc", path)) => {
                (Self::Ipc(tokio::net::UnixListener::bind(path).unwrap()), endpoint.to_owned())
            }
            _ => panic!("cannot bind a plain socket to {endpoint}"),
        }
    }

    pub(crate) async fn accept(&self) -> Box<dyn Link> {
        match self {
            Self::Tcp(listener) => without_delay(listener.accept().await.unwrap().0).unwrap(),
            #[cfg(unix)]
            Self::Ipc(listener) => Box::new(listener.accept().await.unwrap().0),
        }
    }
}
