//! A connected socket that can leave its runtime, and join one again.
//!
//! A runtime is woken for whatever arrives at its sockets. So one that a caller watches is withdrawn, and
//! the next task to poll it registers it again.

use std::io::{self, IoSlice, Read};
use std::mem;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;
#[cfg(unix)]
use tokio::net::UnixStream;

use crate::system::{self, SEND_FLAGS};

#[derive(Debug)]
pub(crate) struct Socket(RwLock<io::Result<State>>);

#[derive(Debug)]
pub(crate) enum State {
    Registered(Registered),
    Withdrawn(socket2::Socket, Register),
}

/// Shared only with a wait for the peer to hang up.
#[derive(Clone, Debug)]
pub(crate) enum Registered {
    Tcp(Arc<TcpStream>),
    #[cfg(unix)]
    Ipc(Arc<UnixStream>),
}

type Register = fn(socket2::Socket) -> io::Result<Registered>;

/// Evaluates `$body` on either of tokio's streams, which share names but no trait.
macro_rules! on_either {
    ($value:expr, $stream:ident => $body:expr) => {
        match $value {
            Registered::Tcp($stream) => $body,
            #[cfg(unix)]
            Registered::Ipc($stream) => $body,
        }
    };
}

impl Registered {
    /// A wait for the peer to hang up keeps it as it is.
    fn withdraw(self) -> io::Result<State> {
        macro_rules! withdraw {
            ($kind:ident, $type:ty, $stream:ident) => {
                match Arc::try_unwrap($stream) {
                    Ok(stream) => State::Withdrawn(stream.into_std()?.into(), |socket| {
                        Ok(Self::$kind(<$type>::from_std(socket.into())?.into()))
                    }),
                    Err(stream) => State::Registered(Self::$kind(stream)),
                }
            };
        }
        Ok(match self {
            Self::Tcp(stream) => withdraw!(Tcp, TcpStream, stream),
            #[cfg(unix)]
            Self::Ipc(stream) => withdraw!(Ipc, UnixStream, stream),
        })
    }

    /// Repeats `read` while the runtime has the socket for readable and it would block. It also says whether it
    /// has left nothing, which saves the next poll a system call.
    #[inline]
    fn poll_read<T>(
        &self,
        cx: &mut Context<'_>,
        mut read: impl FnMut() -> io::Result<(T, bool)>,
    ) -> Poll<io::Result<T>> {
        loop {
            ready!(on_either!(self, stream => stream.poll_read_ready(cx)))?;
            let mut value = None;
            let attempt = || {
                let (read, is_drained) = read()?;
                value = Some(read);
                if is_drained { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            };
            match (on_either!(self, stream => stream.try_io(Interest::READABLE, attempt)), value) {
                (_, Some(value)) => return Poll::Ready(Ok(value)),
                (Err(error), _) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Poll::Ready(Err(error));
                }
                _ => {}
            }
        }
    }
}

impl State {
    #[inline]
    pub fn socket(&self) -> SockRef<'_> {
        match self {
            Self::Registered(registered) => on_either!(registered, it => SockRef::from(&**it)),
            Self::Withdrawn(socket, _) => socket.into(),
        }
    }
}

/// Keeps a socket as it is.
pub(crate) struct Held<'a>(RwLockReadGuard<'a, io::Result<State>>);

impl Held<'_> {
    /// It fails if the system has refused to move the socket, which closed it.
    #[inline]
    pub fn state(&self) -> io::Result<&State> {
        self.0.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))
    }
}

impl Socket {
    pub fn new(stream: Registered) -> Self {
        Self(RwLock::new(Ok(State::Registered(stream))))
    }

    #[inline]
    pub fn hold(&self) -> Held<'_> {
        Held(self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, change: impl FnOnce(State) -> io::Result<State>) {
        let mut state: RwLockWriteGuard<'_, _> =
            self.0.write().unwrap_or_else(PoisonError::into_inner);
        *state =
            mem::replace(&mut *state, Err(io::ErrorKind::NotConnected.into())).and_then(change);
    }

    pub fn withdraw(&self) {
        self.change(|state| match state {
            State::Registered(registered) => registered.withdraw(),
            withdrawn => Ok(withdrawn),
        });
    }

    /// Registers it with the current runtime first, if it is withdrawn.
    #[inline]
    fn registered<T>(&self, action: impl FnOnce(&Registered) -> T) -> io::Result<T> {
        loop {
            if let State::Registered(registered) = self.hold().state()? {
                return Ok(action(registered));
            }
            self.change(|state| match state {
                State::Withdrawn(socket, register) => register(socket).map(State::Registered),
                registered => Ok(registered),
            });
        }
    }

    /// Makes a `call` that the runtime need not know of.
    #[inline]
    pub fn with<T>(&self, call: impl FnOnce(&socket2::Socket) -> io::Result<T>) -> io::Result<T> {
        call(&self.hold().state()?.socket())
    }

    #[inline]
    pub fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        room: usize,
    ) -> Poll<io::Result<usize>> {
        self.registered(|registered| {
            registered.poll_read(cx, || {
                let length =
                    on_either!(registered, it => it.try_read_buf(&mut buffer.limit(room)))?;
                // Windows reports readiness again only after a read that would block.
                Ok((length, cfg!(unix) && (1..room).contains(&length)))
            })
        })?
    }

    /// Like [`poll_read`](Self::poll_read), with a `read` of the caller's, which also says whether it has left nothing.
    #[cfg(target_os = "linux")]
    pub fn poll_read_with<T>(
        &self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(&socket2::Socket) -> io::Result<(T, bool)>,
    ) -> Poll<io::Result<T>> {
        self.registered(|registered| {
            let socket = on_either!(registered, it => SockRef::from(&**it));
            registered.poll_read(cx, || read(&socket))
        })?
    }

    pub fn read_now(&self, buffer: &mut Vec<u8>, room: usize) -> io::Result<usize> {
        append(buffer, room, |room| self.with(|mut socket| socket.read(room)))
    }

    #[inline]
    pub fn write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.write_with(|socket| match slices {
            [only] => socket.send_with_flags(only, SEND_FLAGS),
            _ => socket.send_vectored_with_flags(slices, SEND_FLAGS),
        })
    }

    /// Makes a `write` through the runtime, which learns from it that the socket is full, or else
    /// directly: a runtime that is kept busy does not know that there is room again.
    #[inline]
    pub fn write_with(
        &self,
        mut write: impl FnMut(&socket2::Socket) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let (held, mut is_made) = (self.hold(), false);
        let state = held.state()?;
        if let State::Registered(registered) = state {
            let attempt = || {
                is_made = true;
                write(&state.socket())
            };
            let outcome = on_either!(registered, it => it.try_io(Interest::WRITABLE, attempt));
            if is_made {
                return outcome;
            }
        }
        write(&state.socket())
    }

    #[inline]
    pub fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.registered(|registered| on_either!(registered, it => it.poll_write_ready(cx)))?
    }

    pub async fn hung_up(&self) -> io::Result<()> {
        let registered = self.registered(Registered::clone)?;
        on_either!(&registered, it => system::hung_up(|interest| it.ready(interest)).await)
    }
}

/// Appends what `read` puts into `room` bytes. They are cleared first, as a call outside tokio needs.
pub(crate) fn append(
    buffer: &mut Vec<u8>,
    room: usize,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    let start = buffer.len();
    buffer.resize(start + room, 0);
    let outcome = read(&mut buffer[start..]);
    buffer.truncate(start + outcome.as_ref().unwrap_or(&0));
    outcome
}
