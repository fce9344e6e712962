//! A connected byte stream, as two halves that are used independently.

mod reading;
mod writing;

use std::sync::Arc;

use tokio::net::TcpStream;
#[cfg(unix)]
use tokio::net::UnixStream;

use crate::Address;
#[cfg(windows)]
use crate::ipc::Pipe;
#[cfg(target_os = "linux")]
use crate::local::{Descriptors, Local, LocalReader};
use crate::socket::{Registered, Socket};
use crate::system::descriptor;

/// A connection. It closes when both halves have been dropped.
#[derive(Debug)]
pub struct Stream {
    /// The receiving half.
    pub reader: ReadHalf,
    /// The sending half.
    pub writer: WriteHalf,
    /// The remote end.
    pub address: Address,
    /// The system's descriptor, for monitoring only.
    pub descriptor: i64,
}

/// The receiving half of a [`Stream`].
#[derive(Debug)]
pub struct ReadHalf {
    reader: Reader,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Box<crate::tls::Decrypter>>,
}

/// The sending half of a [`Stream`]. Dropping it does not shut the stream down.
#[derive(Debug)]
pub struct WriteHalf {
    writer: Writer,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::tls::Session>,
}

#[derive(Debug)]
enum Reader {
    Socket(Arc<Socket>),
    #[cfg(target_os = "linux")]
    Local(LocalReader),
    #[cfg(windows)]
    Pipe(Arc<Pipe>),
}

#[derive(Debug)]
enum Writer {
    Socket(Arc<Socket>),
    #[cfg(target_os = "linux")]
    Local(Arc<Local>),
    #[cfg(windows)]
    Pipe(Arc<Pipe>),
}

impl Stream {
    pub(crate) fn tcp(stream: TcpStream, address: Address) -> Self {
        let descriptor = descriptor(&stream);
        let socket = Arc::new(Socket::new(Registered::Tcp(stream.into())));
        Self::new(Reader::Socket(socket.clone()), Writer::Socket(socket), address, descriptor)
    }

    #[cfg(unix)]
    pub(crate) fn ipc(stream: UnixStream) -> Self {
        let peer = stream.peer_cred().ok();
        let address = Address::Ipc {
            // Linux reports 0 for a process in another pid namespace.
            pid: peer.and_then(|peer| peer.pid()).filter(|&pid| pid != 0),
            uid: peer.map(|peer| peer.uid()),
            gid: peer.map(|peer| peer.gid()),
        };
        let descriptor = descriptor(&stream);
        let socket = Socket::new(Registered::Ipc(stream.into()));
        #[cfg(target_os = "linux")]
        let (reader, writer) = {
            let local = Arc::new(Local::new(socket));
            (Reader::Local(LocalReader::new(local.clone())), Writer::Local(local))
        };
        #[cfg(not(target_os = "linux"))]
        let (reader, writer) = {
            let socket = Arc::new(socket);
            (Reader::Socket(socket.clone()), Writer::Socket(socket))
        };
        Self::new(reader, writer, address, descriptor)
    }

    #[cfg(windows)]
    pub(crate) fn pipe(pipe: Pipe, address: Address) -> Self {
        let (descriptor, pipe) = (pipe.descriptor(), Arc::new(pipe));
        Self::new(Reader::Pipe(pipe.clone()), Writer::Pipe(pipe), address, descriptor)
    }

    fn new(reader: Reader, writer: Writer, address: Address, descriptor: i64) -> Self {
        let reader = ReadHalf {
            reader,
            #[cfg(feature = "tls")]
            tls: None,
        };
        let writer = WriteHalf {
            writer,
            #[cfg(feature = "tls")]
            tls: None,
        };
        Self { reader, writer, address, descriptor }
    }

    /// The socket, if its peer is a local process of the same user.
    #[cfg(target_os = "linux")]
    fn trusted(&self) -> Option<&Arc<Local>> {
        let Writer::Local(local) = &self.writer.writer else { return None };
        let user = Some(rustix::process::geteuid().as_raw());
        matches!(self.address, Address::Ipc { uid, .. } if uid == user).then_some(local)
    }

    /// Has reads and writes pass descriptors, for as long as the result is kept. `None` unless the peer
    /// is a local process of the same user.
    #[cfg(target_os = "linux")]
    pub fn pass_descriptors(&mut self) -> Option<Descriptors> {
        self.trusted().map(Local::pass_descriptors)
    }

    /// Lets the bytes go through a ring in shared memory once the stream is busy, if the peer calls this too.
    /// That takes a local process of the same user, on Linux. Each way it holds at most `limit`, if given.
    ///
    /// One socket then wakes both halves, so one task must poll both, and ask [`WriteHalf::has_input`] and
    /// [`WriteHalf::can_write`] before it sleeps.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn allow_ring(&mut self, is_dialler: bool, limit: Option<usize>) {
        #[cfg(target_os = "linux")]
        if let Some(local) = self.trusted() {
            if let Some(bytes) = limit {
                local.limit_ring(bytes);
            }
            local.allow_ring(is_dialler);
        }
    }
}
