//! Peers that come late, restart or leave.

use std::time::Duration;

use zestmq::{Pub, Pull, Push, Sub};
use zestmq_tests::any::{EitherSocket, Library, PAIRINGS};
use zestmq_tests::events::{connect_failed, disconnected, ready};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::{cramped, eager};
use zestmq_tests::{ANY_PORT, Place, both_flavours, frames, numbered, recv, until};

both_flavours!(
    every_type_resumes_after_a_hundred_restarts_of_its_peer,
    every_type_resumes_after_libzmq_crashes,
    what_is_queued_before_the_peer_binds_arrives_in_order,
    every_topic_is_live_after_each_reconnect,
    libzmq_gets_every_topic_after_each_reconnect,
    a_departed_peer_leaves_the_rotation,
    a_departed_sender_is_no_error,
);

/// A zestmq socket that has connected to a place where peers come and go.
struct Survivor {
    socket: EitherSocket,
    events: zestmq::Events,
    place: Place,
    peer_type: &'static str,
    speaks_first: bool,
}

impl Survivor {
    /// One for each end of each pairing.
    async fn all(new_place: fn() -> Place) -> Vec<Self> {
        let mut survivors = Vec::new();
        for (first, second) in PAIRINGS {
            for (own_type, peer_type, speaks_first) in
                [(first, second, true), (second, first, false)]
            {
                let (socket, place) = (Library::zestmq(eager()).open(own_type).await, new_place());
                let events = socket.events();
                socket.connect(&place).await;
                survivors.push(Self { socket, events, place, peer_type, speaks_first });
            }
        }
        survivors
    }

    /// Starts a peer, and checks that messages flow.
    async fn meet(&self, library: &Library, round: usize) -> EitherSocket {
        let peer = library.open(self.peer_type).await;
        peer.bind(&self.place).await;
        let (first, second) =
            if self.speaks_first { (&self.socket, &peer) } else { (&peer, &self.socket) };
        first.wait_for_peer().await;
        first.converse(second, &frames([round.to_string()])).await;
        peer
    }
}

async fn every_type_resumes_after_a_hundred_restarts_of_its_peer() {
    let zestmq = &Library::zestmq(eager());
    for new_place in [Place::tcp, Place::ipc, Place::inproc] {
        let lives = Survivor::all(new_place).await.into_iter().map(|mut survivor| async move {
            for round in 0..100 {
                survivor.meet(zestmq, round).await.close().await;
                disconnected(&mut survivor.events).await;
            }
        });
        futures::future::join_all(lives).await;
    }
}

async fn every_type_resumes_after_libzmq_crashes() {
    let mut survivors = Survivor::all(Place::tcp).await;
    survivors.extend(Survivor::all(Place::ipc_of_libzmq).await);
    for round in 0..3 {
        let process = Libzmq::start();
        let libzmq = Library::Libzmq(process.clone());
        let mut peers = Vec::new();
        for survivor in &mut survivors {
            // Failed attempts would crowd out the event that is waited for.
            survivor.events = survivor.socket.events();
            peers.push(survivor.meet(&libzmq, round).await);
        }
        process.kill();
        futures::future::join_all(survivors.iter_mut().map(|it| disconnected(&mut it.events)))
            .await;
    }
}

async fn what_is_queued_before_the_peer_binds_arrives_in_order() {
    let [zestmq, libzmq] = Library::both();
    for (sender, receiver) in [("PUSH", "PULL"), ("DEALER", "DEALER"), ("PAIR", "PAIR")] {
        for (place, library) in [Place::tcp(), Place::ipc_of_libzmq(), Place::inproc()]
            .iter()
            .zip([&libzmq, &libzmq, &zestmq])
        {
            let sender = Library::zestmq(eager()).open(sender).await;
            let mut events = sender.events();
            sender.connect(place).await;
            for message in numbered(0..100) {
                sender.send(message).await;
            }
            if !place.endpoint().starts_with("inproc") {
                connect_failed(&mut events).await;
            }
            let receiver = library.open(receiver).await;
            receiver.bind(place).await;
            for message in numbered(0..100) {
                assert_eq!(receiver.recv().await, message);
            }
        }
    }
}

const TOPICS: usize = 100_000;

/// Of one length, so that none is a prefix of another.
fn topics() -> impl Iterator<Item = String> {
    (0..TOPICS).map(|number| format!("{number:05}"))
}

fn subscriber_to_every_topic() -> Sub {
    let sub = Sub::with_options(cramped());
    topics().for_each(|topic| sub.subscribe(topic).unwrap());
    sub
}

async fn every_topic_is_live_after_each_reconnect() {
    let (sub, place) = (subscriber_to_every_topic(), Place::tcp());
    sub.connect(&place).unwrap();
    for _ in 0..2 {
        let publisher = Pub::with_options(eager().recv_hwm(1));
        publisher.set_nodrop(true);
        publisher.bind(&place).await.unwrap();
        until(|| publisher.topic_count() == TOPICS).await;
        // The subscriptions are through, and the check need not crawl.
        sub.update_options(|_| eager());
        let publishing = async {
            for topic in topics() {
                publisher.send(topic).await.unwrap();
            }
        };
        let reading = async {
            for topic in topics() {
                assert_eq!(&sub.recv().await.unwrap()[0], topic.as_bytes());
            }
        };
        tokio::join!(publishing, reading);
        sub.update_options(|_| cramped());
        _ = publisher.close().await;
    }
}

async fn libzmq_gets_every_topic_after_each_reconnect() {
    let (sub, place) = (subscriber_to_every_topic(), Place::tcp());
    sub.connect(&place).unwrap();
    for _ in 0..2 {
        let libzmq = Libzmq::start();
        let publisher = libzmq.socket("PUB").await;
        publisher.bind(&place).await;
        while publisher.get("TOPICS_COUNT").await != TOPICS as i64 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        libzmq.kill();
    }
}

async fn a_departed_peer_leaves_the_rotation() {
    for push_binds in [true, false] {
        let (push, libzmq) = (Push::with_options(eager()), Libzmq::start());
        let mut events = push.events();
        let (places, mut workers) =
            ([Place::tcp(), Place::tcp(), Place::ipc_of_libzmq()], Vec::new());
        for place in &places {
            let worker = libzmq.socket("PULL").await;
            if push_binds {
                worker.connect(push.bind(place).await.unwrap()).await;
            } else {
                push.connect(worker.bind(place).await).unwrap();
            }
            ready(&mut events).await;
            workers.push(worker);
        }
        workers.remove(1);
        disconnected(&mut events).await;
        for message in numbered(100..200) {
            push.send(message).await.unwrap();
        }
        let mut received =
            [workers[0].recv_many(50).await, workers[1].recv_many(50).await].concat();
        received.sort();
        assert_eq!(received, numbered(100..200));
    }
}

async fn a_departed_sender_is_no_error() {
    let pull = Pull::new();
    let mut events = pull.events();
    let endpoint = pull.bind(ANY_PORT).await.unwrap();
    let (doomed, lasting) = (Libzmq::start(), Libzmq::start());
    let pushes = [doomed.socket("PUSH").await, lasting.socket("PUSH").await];
    for push in &pushes {
        push.connect(&endpoint).await;
        ready(&mut events).await;
    }
    let outlive = async {
        doomed.kill();
        disconnected(&mut events).await;
        pushes[1].send(["still here"]).await;
    };
    assert_eq!(tokio::join!(biased; recv(&pull), outlive).0, frames(["still here"]));
}
