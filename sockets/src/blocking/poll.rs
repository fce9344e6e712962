//! Waiting for any of several sockets.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::park::block_reading;
use super::{Socket, WaitError};
use crate::engine::{Core, State, Waiting};
use crate::kind::{Receives, Sends};
use crate::pipes::WakeReason;

/// One direction of one socket, for [`poll`].
#[derive(Clone, Copy)]
pub struct Interest<'a> {
    core: &'a Arc<Core>,
    reason: WakeReason,
}

impl<K: Receives> Socket<K> {
    /// Asks [`poll`] to wait until this socket has a message.
    pub fn readable(&self) -> Interest<'_> {
        Interest { core: &self.0.core, reason: WakeReason::Readable }
    }
}

impl<K: Sends> Socket<K> {
    /// Asks [`poll`] to wait until this socket would take a message. For a mandatory ROUTER that
    /// means for some peer; a publisher always would.
    pub fn writable(&self) -> Interest<'_> {
        Interest { core: &self.0.core, reason: WakeReason::Writable }
    }
}

impl Interest<'_> {
    fn is_ready(self, state: &mut State) -> bool {
        state.check_open().is_err()
            || match self.reason {
                WakeReason::Readable => state.pattern.can_recv(&mut state.pipes),
                _ => state.check_send(None).is_ok(),
            }
    }
}

/// Blocks for at most `limit`, until any of `interests` is ready, and returns the positions of all
/// that are. It takes nothing, so follow it with `try_recv` or `try_send`. A closed socket is
/// ready, and those calls then say so.
///
/// ```
/// use std::time::Duration;
/// use zestmq::blocking::{self, Pull, Push};
///
/// let (jobs, commands, operator) = (Pull::new(), Pull::new(), Push::new());
/// operator.connect(commands.bind("inproc://commands")?)?;
/// operator.send("stop")?;
/// for ready in blocking::poll(&[jobs.readable(), commands.readable()], Duration::MAX)? {
///     match ready {
///         0 => println!("job: {:?}", jobs.try_recv()?),
///         _ => println!("command: {:?}", commands.try_recv()?),
///     }
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn poll(interests: &[Interest<'_>], limit: Duration) -> Result<Vec<usize>, WaitError> {
    let mut lines = Vec::from_iter(interests.iter().map(|interest| interest.core.waiting()));
    let any_ready = poll_fn(|cx| {
        let mut ready = Vec::new();
        for (index, (interest, Waiting { core, waiter })) in
            interests.iter().zip(&mut lines).enumerate()
        {
            let is_ready = core.look(|state| {
                let is_ready = interest.is_ready(state);
                if !is_ready && ready.is_empty() {
                    state.watch(waiter, interest.reason, cx.waker());
                }
                is_ready
            });
            ready.extend(is_ready.then_some(index));
        }
        if ready.is_empty() { Poll::Pending } else { Poll::Ready(ready) }
    });
    let inputs = interests.iter().filter(|interest| interest.reason == WakeReason::Readable);
    block_reading(inputs.map(|interest| interest.core), limit, any_ready).ok_or(WaitError::TimedOut)
}

impl fmt::Debug for Interest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Interest").field(&self.core.kind.socket_type).field(&self.reason).finish()
    }
}
