//! A connected byte stream, as two halves that are used independently.

use std::io::{self, IoSlice, Read};
use std::net::Shutdown;
use std::pin::pin;
use std::sync::OnceLock;
#[cfg(all(feature = "shm", target_os = "linux"))]
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BufMut;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::{TcpStream, tcp};
#[cfg(unix)]
use tokio::net::{UnixStream, unix};

use crate::Address;
#[cfg(all(feature = "shm", target_os = "linux"))]
use crate::Descriptors;
use crate::system::{self, SEND_FLAGS, descriptor};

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
    #[cfg(all(feature = "shm", target_os = "linux"))]
    descriptors: Weak<Descriptors>,
}

/// The sending half of a [`Stream`]. Dropping it does not shut the stream down.
#[derive(Debug)]
pub struct WriteHalf {
    writer: Option<Writer>,
    /// The same socket in another runtime, which is used from then on.
    moved: OnceLock<Writer>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::tls::Session>,
    #[cfg(all(feature = "shm", target_os = "linux"))]
    descriptors: Weak<Descriptors>,
}

#[derive(Debug)]
enum Reader {
    Tcp(tcp::OwnedReadHalf),
    #[cfg(unix)]
    Ipc(unix::OwnedReadHalf),
    #[cfg(windows)]
    Pipe(std::sync::Arc<crate::ipc::Pipe>),
}

#[derive(Debug)]
enum Writer {
    Tcp(tcp::OwnedWriteHalf),
    #[cfg(unix)]
    Ipc(unix::OwnedWriteHalf),
    #[cfg(windows)]
    Pipe(std::sync::Arc<crate::ipc::Pipe>),
}

/// Evaluates `$body` on the half of a socket, whose kinds share names but no trait, or else
/// `$on_pipe` on a named pipe.
macro_rules! on_either {
    ($kind:ident, $value:expr, $half:ident => $body:expr, $pipe:pat => $on_pipe:expr) => {
        match $value {
            $kind::Tcp($half) => $body,
            #[cfg(unix)]
            $kind::Ipc($half) => $body,
            #[cfg(windows)]
            $kind::Pipe($pipe) => $on_pipe,
        }
    };
}

impl Stream {
    pub(crate) fn tcp(stream: TcpStream, address: Address) -> Self {
        let descriptor = descriptor(&stream);
        let (reader, writer) = stream.into_split();
        Self::new(Reader::Tcp(reader), Writer::Tcp(writer), address, descriptor)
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
        let (reader, writer) = stream.into_split();
        Self::new(Reader::Ipc(reader), Writer::Ipc(writer), address, descriptor)
    }

    #[cfg(windows)]
    pub(crate) fn pipe(pipe: crate::ipc::Pipe, address: Address) -> Self {
        let (descriptor, pipe) = (pipe.descriptor(), std::sync::Arc::new(pipe));
        Self::new(Reader::Pipe(pipe.clone()), Writer::Pipe(pipe), address, descriptor)
    }

    fn new(reader: Reader, writer: Writer, address: Address, descriptor: i64) -> Self {
        let reader = ReadHalf {
            reader,
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(all(feature = "shm", target_os = "linux"))]
            descriptors: Weak::new(),
        };
        let writer = WriteHalf {
            writer: Some(writer),
            moved: OnceLock::new(),
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(all(feature = "shm", target_os = "linux"))]
            descriptors: Weak::new(),
        };
        Self { reader, writer, address, descriptor }
    }

    /// Has reads and writes pass descriptors, for as long as the result is kept. `None` unless the peer
    /// is a local process of the same user.
    #[cfg(all(feature = "shm", target_os = "linux"))]
    pub fn pass_descriptors(&mut self) -> Option<Arc<Descriptors>> {
        let user = Some(rustix::process::geteuid().as_raw());
        let is_trusted = matches!(self.address, Address::Ipc { uid, .. } if uid == user);
        let descriptors = is_trusted.then(Arc::default)?;
        self.reader.descriptors = Arc::downgrade(&descriptors);
        self.writer.descriptors = Arc::downgrade(&descriptors);
        Some(descriptors)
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
        let room = limit.min(buffer.capacity() - buffer.len());
        if room == 0 {
            return Poll::Ready(Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "no room to read",
            )));
        }
        #[cfg(all(feature = "shm", target_os = "linux"))]
        if let (Reader::Ipc(half), Some(descriptors)) = (&self.reader, self.descriptors.upgrade()) {
            return descriptors.poll_read(cx, half.as_ref(), buffer, room);
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls
                .poll_read(buffer, room, |sealed, room| self.reader.poll_read(cx, sealed, room));
        }
        self.reader.poll_read(cx, buffer, room)
    }

    /// Makes one non-blocking read, whatever the runtime believes about readiness.
    pub fn read_now(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(all(feature = "shm", target_os = "linux"))]
        if let (Reader::Ipc(half), Some(descriptors)) = (&self.reader, self.descriptors.upgrade()) {
            return descriptors.read(half.as_ref(), buffer);
        }
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return tls.read_now(buffer, |sealed| self.reader.read_now(sealed));
        }
        self.reader.read_now(buffer)
    }

    /// Has the current runtime serve this stream, whose own has ended. It fails for a named pipe.
    pub fn move_to_this_runtime(&mut self, writer: &WriteHalf) -> io::Result<()> {
        let (reader, moved) = match &self.reader {
            Reader::Tcp(half) => {
                let copy = SockRef::from(half.as_ref()).try_clone()?;
                copy.set_nonblocking(true)?;
                let (reader, writer) = TcpStream::from_std(copy.into())?.into_split();
                (Reader::Tcp(reader), Writer::Tcp(writer))
            }
            #[cfg(unix)]
            Reader::Ipc(half) => {
                let copy = SockRef::from(half.as_ref()).try_clone()?;
                let (reader, writer) = UnixStream::from_std(copy.into())?.into_split();
                (Reader::Ipc(reader), Writer::Ipc(writer))
            }
            #[cfg(windows)]
            Reader::Pipe(_) => return Err(io::ErrorKind::Unsupported.into()),
        };
        self.reader = reader;
        writer.moved.set(moved).map_err(|_| io::Error::other("the stream has been moved before"))
    }
}

impl Reader {
    #[inline]
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        on_either!(Reader, self,
            half => pin!(half.read_buf(&mut buffer.limit(room))).poll(cx),
            pipe => pipe.poll_read(cx, room, |bytes| buffer.extend_from_slice(bytes))
        )
    }

    fn read_now(&self, buffer: &mut [u8]) -> io::Result<usize> {
        on_either!(Reader, self,
            half => (&*SockRef::from(half.as_ref())).read(buffer),
            pipe => pipe.read_now(buffer)
        )
    }
}

impl WriteHalf {
    /// Makes one non-blocking write, from any thread, and says how many bytes the system took.
    /// After [`io::ErrorKind::WouldBlock`], wait with [`poll_writable`](Self::poll_writable).
    pub fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let slices = &slices[..slices.len().min(MAX_SLICES)];
        #[cfg(all(feature = "shm", target_os = "linux"))]
        if let (Writer::Ipc(half), Some(descriptors)) = (self.writer(), self.descriptors.upgrade())
        {
            return descriptors.write(half.as_ref(), slices);
        }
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
        if let Writer::Pipe(pipe) = self.writer() {
            return pipe.flush();
        }
        Ok(())
    }

    /// Gives up on what [`try_flush`](Self::try_flush) has yet to write, before the stream is closed.
    /// Returns whether all of it had reached the system after all.
    pub fn stop_flushing(&self) -> bool {
        #[cfg(windows)]
        if let Writer::Pipe(pipe) = self.writer() {
            pipe.cancel_write();
        }
        self.try_flush().is_ok()
    }

    pub(crate) fn write_socket(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let send = |socket: SockRef<'_>| match slices {
            [only] => socket.send_with_flags(only, SEND_FLAGS),
            _ => socket.send_vectored_with_flags(slices, SEND_FLAGS),
        };
        on_either!(Writer, self.writer(), half => {
            let stream = half.as_ref();
            attempt(|send| stream.try_io(Interest::WRITABLE, send), || send(SockRef::from(stream)))
        }, pipe => pipe.write(slices))
    }

    /// Waits until a write may succeed. Only the latest caller is woken.
    pub fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either!(Writer, self.writer(),
            half => half.as_ref().poll_write_ready(cx),
            pipe => pipe.poll_writable(cx)
        )
    }

    /// Waits until the peer has stopped sending for good, even if what it sent is still unread.
    /// Off Linux that shows up to 50 ms late, and on a named pipe only once the peer has closed it.
    /// Cancel safe.
    pub async fn hung_up(&self) {
        let waited = on_either!(Writer, self.writer(),
            half => system::hung_up(|interest| half.ready(interest)).await,
            pipe => pipe.hung_up().await
        );
        if waited.is_err() {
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
        let _ = on_either!(Writer, self.writer(), half => {
            SockRef::from(half.as_ref()).shutdown(Shutdown::Write)
        }, pipe => pipe.shutdown());
    }

    /// Makes closing discard whatever the system has yet to deliver over the network.
    pub fn reset_on_close(&self) {
        // This fails only on a broken connection, which delivers nothing either.
        let _ = on_either!(Writer, self.writer(), half => {
            SockRef::from(half.as_ref()).set_linger(Some(Duration::ZERO))
        }, _ => Ok(()));
    }

    /// Discards all input from now on, so that the system goes on delivering what was written after the stream is
    /// closed. It would otherwise answer the peer's next byte with a reset, and drop the rest. Returns whether that
    /// took effect, as it does only for TCP on Linux.
    pub fn ignore_input(&self) -> bool {
        let Writer::Tcp(half) = self.writer() else { return false };
        let socket = SockRef::from(half.as_ref());
        let is_ignored = system::ignore_input(&socket).is_ok();
        if is_ignored {
            // Closing with unread input resets the connection too. This ends when there is none.
            let _ = io::copy(&mut &*socket, &mut io::sink());
        }
        is_ignored
    }

    /// Lowers what the system holds for the peer to about `bytes`, unless it is lower.
    #[cfg(all(feature = "shm", target_os = "linux"))]
    pub fn limit_buffer(&self, bytes: usize) {
        on_either!(Writer, self.writer(), half => {
            let socket = SockRef::from(half.as_ref());
            if socket.send_buffer_size().is_ok_and(|size| size > bytes) {
                // Linux doubles it. This fails only on a broken connection.
                let _ = socket.set_send_buffer_size(bytes / 2);
            }
        }, _ => ())
    }

    fn writer(&self) -> &Writer {
        self.moved.get().or(self.writer.as_ref()).expect("only drop takes the writer")
    }
}

/// Makes a `call` through the runtime's `try_io`, which learns from it that the stream is full, or
/// else directly: a runtime that is kept busy does not know that there is room again.
pub(crate) fn attempt(
    try_io: impl FnOnce(&mut dyn FnMut() -> io::Result<usize>) -> io::Result<usize>,
    mut call: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    let mut is_made = false;
    let outcome = try_io(&mut || {
        is_made = true;
        call()
    });
    if is_made { outcome } else { call() }
}

impl Drop for WriteHalf {
    fn drop(&mut self) {
        for writer in [self.writer.take(), self.moved.take()].into_iter().flatten() {
            on_either!(Writer, writer, half => half.forget(), _ => ());
        }
    }
}
