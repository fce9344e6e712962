//! The sending half of a stream, which also ends it.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{WriteHalf, Writer};
#[cfg(target_os = "linux")]
use crate::socket::Socket;
use crate::system;

/// `IOV_MAX`: the system refuses a longer list outright.
const MAX_SLICES: usize = 1024;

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

    /// Whether a write would go through, if it goes to a ring. The descriptor then becomes *readable* when
    /// there is room again.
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

    /// Takes the stream from its runtime, which is no longer woken for it. The next poll of either half gives
    /// it to the runtime that is then current. Returns false for a named pipe, which cannot move.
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
