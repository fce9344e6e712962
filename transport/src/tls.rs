//! TLS on a stream whose halves are used independently, and so share one session under a lock.

use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use rustls::Connection;
use rustls::pki_types::CertificateDer;

use crate::{Stream, WriteHalf};

/// The most that one write encrypts, and so the most that waits here for the system. Seven records fit
/// two of the kernel's 64 KiB segments; with an eighth, the rate fell by up to 40%.
const MOST_SEALED: usize = 7 * 16 * 1024;
const READ_SIZES: (usize, usize) = (4 * 1024, 128 * 1024);

#[derive(Clone, Debug)]
pub(crate) struct Session(Arc<Mutex<Connection>>);

/// The socket beneath a session.
struct Beneath<'a>(&'a WriteHalf);

impl Write for Beneath<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write_socket(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn flush(connection: &mut Connection, half: &WriteHalf) -> io::Result<()> {
    while connection.wants_write() {
        connection.write_tls(&mut Beneath(half))?;
    }
    Ok(())
}

/// Gives the session the front of `sealed`.
fn open(connection: &mut Connection, sealed: &mut &[u8]) -> io::Result<()> {
    if connection.read_tls(sealed)? == 0 {
        // Nothing counts after the peer's goodbye.
        *sealed = &[];
    }
    let opened = connection.process_new_packets();
    opened.map(drop).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

impl Session {
    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn write(&self, slices: &[IoSlice<'_>], half: &WriteHalf) -> io::Result<usize> {
        let mut connection = self.lock();
        flush(&mut connection, half)?;
        let taken = connection.writer().write_vectored(slices)?;
        // The next write or flush meets any error again.
        let _ = flush(&mut connection, half);
        Ok(taken)
    }

    pub fn flush(&self, half: &WriteHalf) -> io::Result<()> {
        flush(&mut self.lock(), half)
    }

    /// If the system has no room for it, the peer sees a plain end, which loses nothing.
    pub fn say_goodbye(&self, half: &WriteHalf) {
        self.lock().send_close_notify();
        let _ = self.flush(half);
    }
}

#[derive(Debug)]
pub(crate) struct Decrypter {
    session: Session,
    /// rustls would read 4 KiB at a time.
    sealed: Vec<u8>,
    opened: usize,
}

impl Decrypter {
    /// Appends up to `room` bytes of what has been read. `None` means that more must be read.
    fn take(&mut self, room: usize, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        let (mut connection, mut taken) = (self.session.lock(), 0);
        while taken < room {
            let mut reader = connection.reader();
            match reader.fill_buf() {
                Ok([]) => return Ok(Some(taken)),
                Ok(plain) => {
                    let length = plain.len().min(room - taken);
                    buffer.extend_from_slice(&plain[..length]);
                    reader.consume(length);
                    taken += length;
                }
                Err(_) if self.opened == self.sealed.len() => break,
                Err(_) => {
                    let mut rest = &self.sealed[self.opened..];
                    match open(&mut connection, &mut rest) {
                        Ok(()) => self.opened = self.sealed.len() - rest.len(),
                        // The session keeps its error for the next call.
                        Err(_) if taken > 0 => break,
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok((taken > 0).then_some(taken))
    }

    /// An end with no goodbye is a plain one: the protocol above knows if a message was cut short.
    pub fn poll_read(
        &mut self,
        buffer: &mut Vec<u8>,
        room: usize,
        mut read: impl FnMut(&mut Vec<u8>, usize) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        loop {
            if let Some(taken) = self.take(room, buffer)? {
                return Poll::Ready(Ok(taken));
            }
            let size = room.clamp(READ_SIZES.0, READ_SIZES.1);
            self.sealed.clear();
            self.sealed.reserve(size);
            self.opened = 0;
            match read(&mut self.sealed, size) {
                Poll::Ready(Ok(1..)) => {}
                outcome => {
                    // An idle connection holds no buffer.
                    self.sealed = Vec::new();
                    return outcome;
                }
            }
        }
    }
}

impl Stream {
    /// Does a TLS handshake, after which both halves carry plain text. Returns the certificate that
    /// the peer has proved to be its own, if any.
    ///
    /// A fault of TLS is an [`ErrorKind::InvalidData`] that holds a [`rustls::Error`]. If this fails or
    /// is cancelled, the stream is of no more use.
    pub async fn secure(
        &mut self,
        mut connection: Connection,
    ) -> io::Result<Option<CertificateDer<'static>>> {
        let (mut sealed, mut opened) = (Vec::with_capacity(READ_SIZES.0), 0);
        while connection.is_handshaking() || connection.wants_write() {
            if connection.wants_write() {
                poll_fn(|cx| self.writer.poll_writable(cx)).await?;
                match flush(&mut connection, &self.writer) {
                    Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                    _ => continue,
                }
            } else if opened == sealed.len() {
                sealed.clear();
                opened = 0;
                if poll_fn(|cx| self.reader.poll_read(cx, &mut sealed, usize::MAX)).await? == 0 {
                    return Err(io::Error::new(
                        ErrorKind::UnexpectedEof,
                        "the peer hung up during the TLS handshake",
                    ));
                }
            }
            let mut rest = &sealed[opened..];
            // An alert tells the peer why.
            open(&mut connection, &mut rest)
                .inspect_err(|_| drop(flush(&mut connection, &self.writer)))?;
            opened = sealed.len() - rest.len();
        }
        connection.set_buffer_limit(Some(MOST_SEALED));
        let certificate = connection.peer_certificates().and_then(<[_]>::first).cloned();
        let session = Session(Arc::new(Mutex::new(connection)));
        self.writer.tls = Some(session.clone());
        self.reader.tls = Some(Box::new(Decrypter { session, sealed, opened }));
        Ok(certificate)
    }
}
