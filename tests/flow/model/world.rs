//! The sockets of one run, what can be done to them, and the record of what was.

use std::any::Any;
use std::collections::BTreeSet;

use zestmq::kind::{Receives, Sends};
use zestmq::{
    Dealer, Delivery, DropReason, EventKind, Events, Message, PeerId, Router, SendError, Socket,
    SocketType, Stats, Verbosity, XPub, XSub,
};
use zestmq_tests::events::{disconnected, ready, wait_for};
use zestmq_tests::options::hwm;
use zestmq_tests::polling::yield_times;
use zestmq_tests::{KIB, Place};

use super::audit::{Amount, is_full};

pub const RECEIVERS: usize = 3;

pub struct World<S: Sends, R: Receives> {
    pub sender: Socket<S>,
    events: Events,
    sender_dials: bool,
    waits: bool,
    pub receivers: Vec<Receiver<R>>,
    pub unmatched: Amount,
    pub unroutable: Amount,
    /// How many sends were handed back or cancelled.
    pub refused: usize,
    /// Messages that were queued for one receiver may have gone to another.
    pub may_have_redealt: bool,
}

pub struct Receiver<R: Receives> {
    pub socket: Socket<R>,
    events: Events,
    _place: Place,
    topics: BTreeSet<&'static str>,
    /// What the sender calls it, and how much it had been offered before it got that id.
    pub id: PeerId,
    pub offered_before: Amount,
    pub taken: Vec<Message>,
    pub missed: Amount,
    pub delivered: Vec<Message>,
}

fn cast<T: 'static>(value: &dyn Any) -> Option<&T> {
    value.downcast_ref()
}

/// Cancels `operation` unless it completes within so many turns of the runtime.
async fn within<T>(turns: usize, operation: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        outcome = operation => Some(outcome),
        () = yield_times(turns) => None,
    }
}

/// Waits until a connection has ended and its successor is ready. Returns the successor's id.
async fn replacement(events: &mut Events) -> PeerId {
    // A listener may see the new connection before the end of the old one.
    let is_either =
        |kind: &EventKind| matches!(kind, EventKind::Ready | EventKind::Disconnected(_));
    let both = [wait_for(events, is_either).await, wait_for(events, is_either).await];
    both.iter().find(|event| event.cause().is_none()).unwrap().peer().unwrap()
}

/// Reads, so that no connection stays paused, until `done`.
async fn read_until(
    socket: &Socket<impl Receives>,
    delivered: &mut Vec<Message>,
    done: impl Future,
) {
    let reading = async {
        loop {
            delivered.push(socket.recv().await.unwrap());
        }
    };
    tokio::select! {
        _ = done => {}
        () = reading => {}
    }
}

impl<S: Sends, R: Receives> World<S, R> {
    pub async fn new(new_place: fn() -> Place, sender_dials: bool) -> Self {
        let options = hwm(2).send_buffer(4 * KIB).recv_buffer(32 * KIB).linger(None);
        let sender = Socket::<S>::with_options(options.clone());
        let (mut events, mut receivers) = (sender.events(), Vec::new());
        cast(&sender).inspect(|it: &&XPub| it.set_verbosity(Verbosity::Verboser));
        cast(&sender).inspect(|it: &&Router| it.set_handover(true));
        for index in 0..RECEIVERS {
            let (socket, place) = (Socket::<R>::with_options(options.clone()), new_place());
            let (name, mut own_events) = (index.to_string(), socket.events());
            cast(&socket).inspect(|it: &&Dealer| it.set_routing_id(&name).unwrap());
            if sender_dials {
                socket.bind(&place).await.unwrap();
                let named = cast(&sender).map(|it: &Router| it.connect_as(&place, &name));
                named.unwrap_or_else(|| sender.connect(&place)).unwrap();
            } else {
                socket.connect(sender.bind(&place).await.unwrap()).unwrap();
            }
            ready(&mut own_events).await;
            receivers.push(Receiver {
                socket,
                events: own_events,
                _place: place,
                topics: BTreeSet::new(),
                id: ready(&mut events).await.peer().unwrap(),
                offered_before: Amount::default(),
                taken: Vec::new(),
                missed: Amount::default(),
                delivered: Vec::new(),
            });
        }
        let (unmatched, unroutable, refused, waits, may_have_redealt) = Default::default();
        let mut world = Self {
            sender,
            events,
            sender_dials,
            waits,
            receivers,
            unmatched,
            unroutable,
            refused,
            may_have_redealt,
        };
        for (receiver, topic) in ["", "a", "b"].into_iter().enumerate() {
            world.toggle(receiver, topic).await;
        }
        world
    }

    fn peer_stats(&self) -> Vec<Stats> {
        self.receivers.iter().map(|it| self.sender.peer(it.id).unwrap().stats().clone()).collect()
    }

    /// Who should be offered the message, unless the sender is free to choose.
    fn audience(&self, to: usize, message: &Message) -> Option<Vec<usize>> {
        let is_subscribed = |index: &usize| {
            self.receivers[*index].topics.iter().any(|it| message[0].starts_with(it.as_bytes()))
        };
        let subscribers = cast(&self.sender).map(|_: &XPub| (0..RECEIVERS).filter(is_subscribed));
        let addressee = cast(&self.sender).map(|_: &Router| (to..RECEIVERS).take(1));
        subscribers.map(Vec::from_iter).or(addressee.map(Vec::from_iter))
    }

    /// Sends a message. A ROUTER addresses receiver `to`, who may not exist.
    pub async fn send(&mut self, to: usize, message: Message, patience: Option<usize>) {
        let is_routed = cast::<Router>(&self.sender).is_some();
        let mut addressed = message.clone();
        if is_routed {
            addressed.push_front(to.to_string());
        }
        let (before, audience) = (self.peer_stats(), self.audience(to, &message));
        let options = self.sender.options();
        let was_full = |index: usize| is_full(&before[index], &options);
        let outcome = match patience {
            Some(turns) => within(turns, self.sender.send(addressed.clone())).await,
            None => Some(self.sender.try_send(addressed.clone())),
        };
        let sent = match outcome {
            Some(Ok(sent)) => sent,
            Some(Err(SendError::Unroutable(_))) if to == RECEIVERS && self.waits => return,
            Some(Err(error)) => {
                assert_eq!(error, SendError::Full(addressed));
                assert!(match audience {
                    Some(audience) => self.waits && audience.into_iter().any(was_full),
                    None => self.may_have_redealt || (0..RECEIVERS).all(was_full),
                });
                return self.refused += 1;
            }
            None => return self.refused += 1,
        };

        let after = self.peer_stats();
        let audience = audience.unwrap_or_else(|| {
            let grew = |index: &usize| after[*index].accepted() != before[*index].accepted();
            vec![(0..RECEIVERS).find(grew).expect("somebody took it")]
        });
        let mut missed = 0;
        for &index in &audience {
            let dropped = |stats: &[Stats]| stats[index].dropped_for(DropReason::Hwm);
            if dropped(&before) == dropped(&after) {
                let (queued, mark) = (after[index].queued(), &options);
                let earlier = queued.bytes().saturating_sub(message.byte_len() as u64) as usize;
                let (most, most_bytes) = (mark.get_send_hwm(), mark.get_send_hwm_bytes());
                assert!(most == 0 || queued.messages() <= most as u64);
                // Another peer's message may have been dealt to it since, and be the one that passed the mark.
                assert!(most_bytes == 0 || earlier < most_bytes || self.may_have_redealt);
                self.receivers[index].taken.push(message.clone());
            } else {
                assert!(was_full(index) && !self.waits, "a needless drop");
                self.receivers[index].missed += Amount::of([&message]);
                missed += 1;
            }
        }
        if let Some(delivery) = cast::<Delivery>(&sent) {
            assert_eq!((delivery.taken(), delivery.missed()), (audience.len() - missed, missed));
        }
        if audience.is_empty() {
            let nobody = if is_routed { &mut self.unroutable } else { &mut self.unmatched };
            *nobody += Amount::of([&message]);
        }
    }

    pub async fn receive(&mut self, index: usize, most: usize, patience: usize) {
        let Receiver { socket, delivered, .. } = &mut self.receivers[index];
        for _ in 0..most {
            delivered.extend(within(patience, socket.recv()).await.map(Result::unwrap));
        }
    }

    /// Subscribes or unsubscribes, and waits until the publisher knows.
    pub async fn toggle(&mut self, index: usize, topic: &'static str) {
        let Receiver { socket, topics, .. } = &mut self.receivers[index];
        let Some(subscriber) = cast::<XSub>(socket) else { return };
        if topics.remove(topic) {
            subscriber.unsubscribe(topic).unwrap();
        } else {
            topics.insert(topic);
            subscriber.subscribe(topic).unwrap();
        }
        self.read_subscriptions(1).await;
    }

    async fn read_subscriptions(&self, count: usize) {
        let Some(publisher) = cast::<XPub>(&self.sender) else { return };
        for _ in 0..count {
            publisher.recv().await.unwrap();
        }
    }

    pub fn set_waiting(&mut self, waits: bool) {
        self.waits = waits;
        cast(&self.sender).inspect(|it: &&XPub| it.set_nodrop(waits));
        cast(&self.sender).inspect(|it: &&Router| it.set_mandatory(waits));
    }

    /// Ends a connection from either side, and waits until a new one is in its place.
    pub async fn disconnect(&mut self, index: usize, by_sender: bool) {
        self.may_have_redealt = S::TYPE != SocketType::XPub;
        let receiver = &mut self.receivers[index];
        let Receiver { socket, events, delivered, .. } = receiver;
        assert!(match by_sender {
            true => self.sender.disconnect_peer(receiver.id),
            false => socket.disconnect_peer(socket.peers()[0].id()),
        });
        read_until(socket, delivered, replacement(events)).await;
        let id = replacement(&mut self.events).await;
        assert_eq!(id == receiver.id, self.sender_dials);
        if id != receiver.id {
            (receiver.id, receiver.offered_before) = (id, receiver.offered());
        }
        let cancelled_and_renewed = 2 * receiver.topics.len();
        self.read_subscriptions(cancelled_and_renewed).await;
    }

    /// Closes the sender, reads all that it sent, and checks that. Returns its final counters.
    pub async fn finish(mut self) -> Stats {
        let reading = self.receivers.iter_mut().map(async |receiver| {
            let Receiver { socket, events, delivered, .. } = receiver;
            read_until(socket, delivered, disconnected(events)).await;
            delivered.extend(std::iter::from_fn(|| socket.try_recv().ok()));
        });
        let (report, _) = tokio::join!(self.sender.close(), futures::future::join_all(reading));
        assert_eq!(report.unsent(), 0);
        self.audit_deliveries(report.stats());
        report.stats().clone()
    }
}
