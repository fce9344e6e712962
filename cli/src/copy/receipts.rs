//! Turning confirmed records into confirmed messages, since one message can hold many records.

use std::cell::RefCell;
use std::collections::VecDeque;

use zestmq::{Peer, SocketType};

use crate::socket::Socket;

/// The messages that a socket has given, until all their records are confirmed.
pub struct Receipts<'a> {
    socket: &'a Socket,
    /// Oldest first.
    runs: RefCell<VecDeque<Run>>,
}

/// Neighbouring messages with the same number of records, so that most inputs need only one.
struct Run {
    messages: u64,
    records_each: u64,
    /// How many records of the first message are confirmed.
    confirmed: u64,
}

impl<'a> Receipts<'a> {
    pub fn new(socket: &'a Socket) -> Self {
        Self { socket, runs: RefCell::default() }
    }

    pub fn note_message(&self, records: usize) {
        let (mut runs, records_each) = (self.runs.borrow_mut(), records as u64);
        match runs.back_mut() {
            Some(run) if run.records_each == records_each => run.messages += 1,
            _ => runs.push_back(Run { messages: 1, records_each, confirmed: 0 }),
        }
    }

    /// Whether the senders would give messages again that are never confirmed. A publisher would not.
    pub fn can_repeat(&self) -> bool {
        self.socket.socket_type() == SocketType::Pull
            && self.socket.peers().iter().any(Peer::has_session)
    }

    pub fn confirm(&self, mut records: u64) {
        let (mut runs, mut messages) = (self.runs.borrow_mut(), 0);
        while let Some(run) = runs.front_mut() {
            records += run.confirmed;
            let whole = records.checked_div(run.records_each).unwrap_or(u64::MAX).min(run.messages);
            (messages, records) = (messages + whole, records - whole * run.records_each);
            run.messages -= whole;
            if run.messages > 0 {
                run.confirmed = records;
                break;
            }
            runs.pop_front();
        }
        self.socket.confirm(messages as usize);
    }
}
