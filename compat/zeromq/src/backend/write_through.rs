//! Writing from the caller's thread, on the sockets where the original does.
//!
//! Its users send a few messages and then block the runtime's only thread, which would leave those
//! in the queue. A system call for every message would cap throughput, so the calls are rationed.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use zestmq::AnySocket;

use crate::{IS_0_6, SocketType};

const WRITES_PER_PERIOD: u32 = 64;
const PERIOD: Duration = Duration::from_millis(10);

/// The start of the current period and the writes in it, if the socket writes through.
pub struct WriteThrough(Option<Mutex<(Instant, u32)>>);

impl WriteThrough {
    pub fn new(socket_type: SocketType) -> Self {
        let is_wanted = match socket_type {
            // The engine does it for requests and replies.
            SocketType::REQ | SocketType::REP => false,
            SocketType::SUB | SocketType::XSUB | SocketType::XPUB => true,
            _ => IS_0_6,
        };
        Self(is_wanted.then(|| Mutex::new((Instant::now(), 0))))
    }

    #[inline]
    pub fn after_queueing(&self, socket: &AnySocket) {
        if self.0.as_ref().is_some_and(|ration| take(&mut ration.lock())) {
            socket.write_now();
        }
    }
}

fn take((start, writes): &mut (Instant, u32)) -> bool {
    if start.elapsed() >= PERIOD {
        (*start, *writes) = (Instant::now(), 0);
    }
    *writes += 1;
    *writes <= WRITES_PER_PERIOD
}
