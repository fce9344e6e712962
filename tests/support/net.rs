//! Endpoints and plain connections, made without the code under test.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};

#[cfg(windows)]
use crate::named_pipe::NamedPipe;

/// An endpoint that stays free for one test, to be bound late or many times over.
#[derive(Debug)]
pub struct Place {
    endpoint: String,
    _port: Option<UdpSocket>,
    _directory: Option<TempDir>,
}

impl Place {
    /// A loopback port. It refuses connections until it is bound.
    pub fn tcp() -> Self {
        // No system hands these out by itself. Whoever has the UDP port of a number has the number.
        let reserve = |port| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            let endpoint = format!("tcp://{}", claim.local_addr().unwrap());
            is_unused(port).then_some(Self { endpoint, _port: Some(claim), _directory: None })
        };
        (0..1000).find_map(|_| reserve(fastrand::u16(10_000..32_000))).expect("a free port")
    }

    /// A path in a new temporary directory.
    pub fn ipc() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let endpoint = format!("ipc://{}/socket", directory.path().display());
        Self { endpoint, _port: None, _directory: Some(directory) }
    }

    /// The same for `shm://`, where there is that.
    pub fn shm() -> Self {
        let (place, scheme) = (Self::ipc(), if cfg!(target_os = "linux") { "shm" } else { "ipc" });
        Self { endpoint: place.endpoint.replacen("ipc", scheme, 1), ..place }
    }

    /// The nearest that libzmq can reach: IPC, but on Windows TCP.
    pub fn ipc_of_libzmq() -> Self {
        if cfg!(unix) { Self::ipc() } else { Self::tcp() }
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

    /// One place with a kernel between the ends, and one without.
    pub fn tcp_and_inproc() -> [Self; 2] {
        [Self::tcp(), Self::inproc()]
    }

    /// One place for each of the transports that libzmq can reach.
    pub fn of_libzmq() -> [Self; 2] {
        [Self::tcp(), Self::ipc_of_libzmq()]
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

/// It does not listen, since a child that another test is starting would keep that up for a moment.
fn is_unused(port: u16) -> bool {
    let probe = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    probe.set_reuse_address(cfg!(unix)).unwrap();
    probe.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into()).is_ok()
}

pub(crate) trait Link: AsyncRead + AsyncWrite + Send + Unpin + fmt::Debug {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + fmt::Debug> Link for T {}

pub(crate) async fn connect(endpoint: &str) -> io::Result<Box<dyn Link>> {
    match endpoint.split_once("://") {
        Some(("tcp", address)) => without_delay(TcpStream::connect(address).await?),
        #[cfg(unix)]
        Some(("ipc", path)) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
        #[cfg(windows)]
        Some(("ipc", _)) => {
            let stream = zestmq_transport::dial(&endpoint.parse()?, &Default::default()).await?;
            Ok(Box::new(NamedPipe(stream)))
        }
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
    #[cfg(windows)]
    Ipc(std::sync::Mutex<zestmq_transport::Listener>),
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
            #[cfg(windows)]
            Some(("ipc", _)) => {
                let (name, settings) = (endpoint.parse().unwrap(), Default::default());
                let listener = zestmq_transport::Listener::bind(&name, &settings).await.unwrap();
                (Self::Ipc(listener.into()), endpoint.to_owned())
            }
            _ => panic!("cannot bind a plain socket to {endpoint}"),
        }
    }

    pub(crate) async fn accept(&self) -> Box<dyn Link> {
        match self {
            Self::Tcp(listener) => without_delay(listener.accept().await.unwrap().0).unwrap(),
            #[cfg(unix)]
            Self::Ipc(listener) => Box::new(listener.accept().await.unwrap().0),
            #[cfg(windows)]
            Self::Ipc(listener) => {
                let accept = std::future::poll_fn(|cx| listener.lock().unwrap().poll_accept(cx));
                Box::new(NamedPipe(accept.await.unwrap()))
            }
        }
    }
}
