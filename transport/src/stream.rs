//! A connected byte stream, as two halves that are used independently.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::net::TcpStream;
#[cfg(unix)]
use tokio::net::UnixStream;

use crate::Address;
#[cfg(windows)]
use crate::ipc::Pipe;
#[cfg(target_os = "linux")]
use crate::local::{Descriptors, Local, LocalReader};
use crate::socket::{Registered, Socket};
use crate::system::{self, descriptor};

/// `IOV_MAX`: the system refuses a longer list outright.
const MAX_SLICES: usize = 1024;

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

    /// Lets the bytes go through a ring in shared memory once the stream is busy, if the peer calls this too. That takes
    /// a local process of the same user, on Linux. Each way it holds at most `limit`, if given.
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

impl ReadHalf {
    /// Appends at most `limit` bytes to `buffer`, within its spare capacity, and says how many.
    /// Zero is the end of the stream, so having no room to read into is an error.
    ///
    /// A short read clears the stream's readiness, which saves the next poll a system call.
    pub fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        self.read(Some(cx), buffer, limit)
    }

    /// The same, whatever the runtime believes about readiness. After `Pending`, the stream's
    /// descriptor becomes readable when there is more.
    #[inline]
    pub fn read_now(&mut self, buffer: &mut Vec<u8>, limit: usize) -> Poll<io::Result<usize>> {
        self.read(None, buffer, limit)
    }

    #[inline]
    fn read(
        &mut self,
        #[allow(unused_mut, reason = "only TLS needs it")] mut cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<io::Result<usize>> {
        let room = limit.min(buffer.capacity() - buffer.len());
        if room == 0 {
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "no room to read",
            )));
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            let read = |sealed: &mut _, room| self.reader.read(cx.as_deref_mut(), sealed, room);
            return tls.poll_read(buffer, room, read);
        }
        self.reader.read(cx, buffer, room)
    }

    /// Whether a short read may leave bytes behind that the stream's descriptor does not show.
    #[inline]
    pub fn reads_ahead(&self) -> bool {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return true;
        }
        false
    }
}

impl Reader {
    #[inline]
    fn read(
        &mut self,
        cx: Option<&mut Context<'_>>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        let outcome = match (self, cx) {
            #[cfg(target_os = "linux")]
            (Self::Local(reader), cx) => return reader.read(cx, buffer, room),
            (Self::Socket(socket), Some(cx)) => return socket.poll_read(cx, buffer, room),
            (Self::Socket(socket), None) => socket.read_now(buffer, room),
            #[cfg(windows)]
            (Self::Pipe(pipe), Some(cx)) => {
                return pipe.poll_read(cx, room, |bytes| buffer.extend_from_slice(bytes));
            }
            #[cfg(windows)]
            (Self::Pipe(pipe), None) => crate::socket::append(buffer, room, |it| pipe.read_now(it)),
        };
        match outcome {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::Pending,
            outcome => Poll::Ready(outcome),
        }
    }
}

/// Evaluates `$body` on a writer's socket, or else `$on_pipe` on its named pipe.
macro_rules! on_socket {
    ($writer:expr, $socket:ident => $body:expr, $pipe:pat => $on_pipe:expr) => {
        match $writer {
            Writer::Socket($socket) => $body,
            #[cfg(target_os = "linux")]
            Writer::Local(local) => {
                let $socket = &local.socket;
                $body
            }
            #[cfg(windows)]
            Writer::Pipe($pipe) => $on_pipe,
        }
    };
}

/// Evaluates `$body` on a Unix socket that may have a ring, or else `$other`.
macro_rules! on_local {
    ($writer:expr, $local:ident => $body:expr, $other:expr) => {
        match $writer {
            #[cfg(target_os = "linux")]
            Writer::Local($local) => $body,
            _ => $other,
        }
    };
}

impl WriteHalf {
    /// Makes one non-blocking write, from any thread, and says how many bytes the system took.
    /// After [`io::ErrorKind::WouldBlock`], wait with [`poll_writable`](Self::poll_writable).
    pub fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let slices = &slices[..slices.len().min(MAX_SLICES)];
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.write(slices, self);
        }
        self.write_socket(slices)
    }

    /// Writes what [`try_write`](Self::try_write) took and has yet to give to the system, as only TLS
    /// and named pipes do. After [`io::ErrorKind::WouldBlock`], wait and call this again.
    #[inline]
    pub fn try_flush(&self) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.flush(self);
        }
        #[cfg(windows)]
        if let Writer::Pipe(pipe) = &self.writer {
            return pipe.flush();
        }
        Ok(())
    }

    /// Gives up on what [`try_flush`](Self::try_flush) has yet to write, before the stream is closed.
    /// Returns whether all of it had reached the system after all.
    pub fn stop_flushing(&self) -> bool {
        #[cfg(windows)]
        if let Writer::Pipe(pipe) = &self.writer {
            pipe.cancel_write();
        }
        self.try_flush().is_ok()
    }

    #[inline]
    pub(crate) fn write_socket(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        on_local!(&self.writer, local => local.write(slices),
            on_socket!(&self.writer, socket => socket.write(slices), pipe => pipe.write(slices)))
    }

    /// Waits until a write may succeed. Only the latest caller is woken.
    pub fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_local!(&self.writer, local => local.poll_writable(cx),
            on_socket!(&self.writer, it => it.poll_writable(cx), it => it.poll_writable(cx)))
    }

    /// Whether a read would bring bytes, if a ring shows that without a system call.
    #[inline]
    pub fn has_input(&self) -> Option<bool> {
        on_local!(&self.writer, local => local.has_input(), None)
    }

    /// Whether a write would go through, if it goes to a ring. The descriptor then becomes *readable* when there is room again.
    #[inline]
    pub fn can_write(&self) -> Option<bool> {
        on_local!(&self.writer, local => local.can_write(), None)
    }

    /// Whether it has memory in a ring.
    #[inline]
    pub fn holds_memory(&self) -> bool {
        on_local!(&self.writer, local => local.holds_memory(), false)
    }

    /// Gives that memory back to the system, if all is read and little was written since the last call.
    pub fn rest(&self) {
        on_local!(&self.writer, local => local.rest(), ())
    }

    /// Takes the stream from its runtime, which is no longer woken for it. The next poll of either half gives it to the runtime that is then
    /// current. Returns false for a named pipe, which cannot move.
    pub fn withdraw(&self) -> bool {
        on_socket!(&self.writer, socket => socket.withdraw(), _ => return false);
        true
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn socket(&self) -> &Socket {
        on_socket!(&self.writer, socket => socket, _ => ())
    }

    /// Waits until the peer has stopped sending for good, even if what it sent is still unread.
    /// Off Linux that shows up to 50 ms late, and on a named pipe only once the peer has closed it.
    /// Cancel safe. The stream cannot be [withdrawn](Self::withdraw) meanwhile.
    pub async fn hung_up(&self) {
        if on_socket!(&self.writer, it => it.hung_up().await, it => it.hung_up().await).is_err() {
            std::future::pending().await
        }
    }

    /// Ends the sending direction once all that was written is delivered. Reading goes on.
    pub fn shutdown(&self) {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            tls.say_goodbye(self);
        }
        // This fails only on a broken connection, which the reader reports.
        let _ = on_socket!(&self.writer,
            socket => socket.with(|it| it.shutdown(Shutdown::Write)),
            pipe => pipe.shutdown()
        );
    }

    /// Makes closing discard whatever the system has yet to deliver over the network.
    pub fn reset_on_close(&self) {
        // This fails only on a broken connection, which delivers nothing either.
        let _ = on_socket!(&self.writer,
            socket => socket.with(|it| it.set_linger(Some(Duration::ZERO))),
            _ => Ok(())
        );
    }

    /// Discards all input from now on, so that the system goes on delivering what was written after the stream is
    /// closed. It would otherwise answer the peer's next byte with a reset, and drop the rest. Returns whether that
    /// took effect, as it does only for TCP on Linux.
    pub fn ignore_input(&self) -> bool {
        let ignore = |mut socket: &socket2::Socket| {
            system::ignore_input(socket)?;
            // Closing with unread input resets the connection too. This ends when there is none.
            let _ = io::copy(&mut socket, &mut io::sink());
            Ok(())
        };
        on_local!(&self.writer, _local => false,
            on_socket!(&self.writer, socket => socket.with(ignore).is_ok(), _ => false))
    }

    /// Lowers what a Unix socket or its ring holds for the peer to about `bytes`, unless it is lower.
    #[cfg(target_os = "linux")]
    pub fn limit_buffer(&self, bytes: usize) {
        let Writer::Local(local) = &self.writer else { return };
        local.limit_ring(bytes);
        // Linux doubles it. This fails only on a broken connection.
        let _ = local.socket.with(|socket| match socket.send_buffer_size()? > bytes {
            true => socket.set_send_buffer_size(bytes / 2),
            false => Ok(()),
        });
    }
}
