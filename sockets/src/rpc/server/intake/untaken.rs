//! The requests of one client with the extension that have arrived and are not taken, and its room for more.
//!
//! The server reads all that such a client sends, so that a cancellation or a stream's credit never waits behind
//! requests. The receive HWM therefore holds through the room that the client is given.

use std::collections::VecDeque;

use tokio::time::Instant;
use zestmq_zmtp::calls::{FIRST_ROOM, FromServer, LARGEST_NUMBER, weight};

use crate::rpc::wire::{Continuity, ENVELOPE};
use crate::settings::options::or_unlimited;
use crate::{Count, Message, Options};

/// What a request's head said, and its number.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub call: u64,
    pub slot: u32,
    pub is_stream: bool,
    pub deadline: Option<Instant>,
}

pub(super) struct Waiting {
    pub terms: Terms,
    pub body: Message,
}

impl Waiting {
    /// As it was received.
    #[inline]
    pub fn count(&self) -> Count {
        Count { messages: 1, bytes: (ENVELOPE.bytes + self.body.byte_len()) as u64 }
    }

    #[inline]
    fn weight(&self) -> i64 {
        weight(self.body.len(), self.body.byte_len())
    }
}

pub(super) struct Untaken {
    pub continuity: Continuity,
    /// In the order of their numbers.
    waiting: VecDeque<Waiting>,
    weight: i64,
    received: u64,
    /// The requests and the weight that the client may still send.
    room: [i64; 2],
    has_given_room: bool,
    has_said_leaving: bool,
}

impl Untaken {
    pub fn new(continuity: Continuity) -> Box<Self> {
        let (waiting, weight, received, has_given_room, has_said_leaving) = Default::default();
        let room = FIRST_ROOM;
        Box::new(Self {
            continuity,
            waiting,
            weight,
            received,
            room,
            has_given_room,
            has_said_leaving,
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    #[inline]
    pub fn received(&self) -> u64 {
        self.received
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.room.iter().all(|&left| left > 0)
    }

    #[inline]
    pub fn push(&mut self, request: Waiting) {
        let weight = request.weight();
        self.room = [self.room[0] - 1, self.room[1] - weight];
        (self.weight, self.received) = (self.weight + weight, request.terms.call);
        self.waiting.push_back(request);
    }

    #[inline]
    pub fn first(&self) -> Option<&Terms> {
        self.waiting.front().map(|request| &request.terms)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Waiting> {
        self.waiting.pop_front().inspect(|request| self.weight -= request.weight())
    }

    pub fn remove(&mut self, call: u64) -> Option<Waiting> {
        let index = self.waiting.binary_search_by_key(&call, |it| it.terms.call).ok()?;
        self.waiting.remove(index).inspect(|request| self.weight -= request.weight())
    }

    /// More room, once there is half a HWM to give. A client that has made few calls needs none yet.
    #[inline]
    pub fn give_room(&mut self, options: &Options) -> Option<FromServer> {
        let has_plenty = (0..2).all(|at| 2 * self.room[at] > FIRST_ROOM[at]);
        if self.has_said_leaving || (has_plenty && !self.has_given_room) {
            return None;
        }
        let mark = |hwm, most: u64| (or_unlimited(hwm) as u64).min(most / 2) as i64;
        let marks =
            [mark(options.recv_hwm, u32::MAX.into()), mark(options.recv_hwm_bytes, LARGEST_NUMBER)];
        let held = [self.len() as i64, self.weight];
        let free = [0, 1].map(|at| (marks[at] - held[at] - self.room[at]).max(0));
        if (0..2).all(|at| 2 * free[at] < marks[at]) {
            return None;
        }
        (self.room, self.has_given_room) = ([0, 1].map(|at| self.room[at] + free[at]), true);
        Some(FromServer::Room { requests: free[0] as u32, weight: free[1] as u64 })
    }

    /// The message that tells the client which requests were taken, or `None` if it has been told.
    /// The caller must then discard all that waits.
    pub fn say_leaving(&mut self) -> Option<FromServer> {
        let taken = self.first().map_or(self.received, |first| first.call - 1);
        (!std::mem::replace(&mut self.has_said_leaving, true))
            .then_some(FromServer::Leaving { taken })
    }
}
