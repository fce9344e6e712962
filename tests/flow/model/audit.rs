//! Compares the sockets' counters and deliveries with the record.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use zestmq::kind::{Receives, Sends};
use zestmq::{Count, DropReason, Message, Options, Stats};
use zestmq_tests::traffic::ledger;

use super::world::{Receiver, World};

/// Messages and bytes, counted by the test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount(u64, u64);

impl Amount {
    pub fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        let size = |message: &Message| message.frames().map(<[u8]>::len).sum::<usize>() as u64;
        messages.into_iter().map(|message| Self(1, size(message))).sum()
    }
}

impl From<Count> for Amount {
    fn from(count: Count) -> Self {
        Self(count.messages(), count.bytes())
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// Whether a peer's queue can have been at a mark, had its headers been as long as they can be.
pub fn is_full(peer: &Stats, options: &Options) -> bool {
    const MOST_HEADER_BYTES: u64 = 2 + 3 * 9;
    let Amount(messages, bytes) = peer.queued().into();
    let reaches = |amount: u64, mark: usize| mark != 0 && amount >= mark as u64;
    reaches(messages, options.get_send_hwm())
        || reaches(bytes + messages * MOST_HEADER_BYTES, options.get_send_hwm_bytes())
}

impl<R: Receives> Receiver<R> {
    pub fn offered(&self) -> Amount {
        Amount::of(&self.taken) + self.missed
    }
}

impl<S: Sends, R: Receives> World<S, R> {
    fn total(&self, part: impl Fn(&Receiver<R>) -> Amount) -> Amount {
        self.receivers.iter().map(part).sum()
    }

    /// What must hold at every instant.
    pub fn audit(&self) {
        for receiver in &self.receivers {
            let peer = self.sender.peer(receiver.id).unwrap();
            ledger(peer.stats());
            let accepted = receiver.offered_before + peer.stats().accepted().into();
            assert!(self.may_have_redealt || accepted == receiver.offered(), "{accepted:?}");

            let stats = receiver.socket.stats();
            let unseen = (stats.unread() + stats.discarded()).into();
            assert_eq!(Amount::of(&receiver.delivered) + unseen, stats.received().into());
        }
        let stats = self.sender.stats();
        ledger(&stats);
        assert_eq!(self.total(Receiver::offered) + self.unroutable, stats.accepted().into());
        assert_eq!(self.total(|it| it.missed), stats.dropped_for(DropReason::Hwm).into());
        assert_eq!(self.unroutable, stats.dropped_for(DropReason::Unroutable).into());
        assert_eq!(self.unmatched, stats.unmatched().into());
    }

    /// What must hold once the sender has closed and all has been read.
    pub fn audit_deliveries(&self, sender: &Stats) {
        let mut unseen = Vec::from_iter(self.receivers.iter().flat_map(|it| &it.taken));
        for message in self.receivers.iter().flat_map(|it| &it.delivered) {
            let index = unseen.iter().position(|&it| it == message);
            unseen.swap_remove(index.expect("a message is damaged or repeated"));
        }
        for receiver in self.receivers.iter().filter(|_| !self.may_have_redealt) {
            // An old connection's unread messages take turns with those of its successor.
            let mut delivered = receiver.delivered.clone();
            delivered.sort_by_key(Message::peer);
            let mut taken = receiver.taken.iter();
            for message in &delivered {
                assert!(taken.any(|it| it == message), "damaged, repeated or late: {message:?}");
            }
        }
        let cut_off = sender.dropped_for(DropReason::Disconnect);
        assert_eq!(self.total(|it| Amount::of(&it.taken)), (sender.sent() + cut_off).into());
        let delivered = self.total(|it| Amount::of(&it.delivered));
        let sent = sender.sent().messages();
        assert!(
            (sent - sender.unconfirmed()..=sent).contains(&delivered.0),
            "{delivered:?} of {sender:?}"
        );
    }
}
