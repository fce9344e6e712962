//! What a receiver still takes after a signal: the messages that their senders cannot take back.

use zestmq::Message;
use zestmq::SocketType::{Gather, Pull, Router};

use crate::socket::Socket;

pub struct Remainder<'a> {
    socket: &'a Socket,
    /// How many to take before the socket stops. It is a count, so that a busy peer cannot prolong this.
    arrived: u64,
    has_stopped: bool,
}

impl<'a> Remainder<'a> {
    pub fn of(socket: &'a Socket) -> Self {
        // The peers of other types, such as a bound PUB or a REP, may have nobody else to give a message to.
        let goes_elsewhere = matches!(socket.socket_type(), Pull | Gather | Router);
        let arrived = if goes_elsewhere { 0 } else { socket.stats().unread().messages() };
        Self { socket, arrived, has_stopped: false }
    }

    /// `None` once all is read, and other senders than zestmq have hung up.
    pub async fn next(&mut self) -> Option<Message> {
        match self.try_next() {
            None => self.socket.recv().await.ok(),
            message => message,
        }
    }

    pub fn try_next(&mut self) -> Option<Message> {
        if self.arrived > 0
            && let Some(message) = self.socket.try_recv()
        {
            self.arrived -= 1;
            return Some(message);
        }
        if !self.has_stopped {
            (self.arrived, self.has_stopped) = (0, true);
            // A sender that never hangs up must not use up the time in which the command must end.
            let linger = self.socket.options().get_linger();
            self.socket.update_options(|it| it.linger(linger.map(|it| it / 2)));
            self.socket.stop_receiving();
            self.socket.update_options(|it| it.linger(linger));
        }
        self.socket.try_recv()
    }
}
