//! A close waits until its peers have read what they were sent.

use std::pin::pin;
use std::time::Duration;

use futures::poll;
use tokio::time::timeout;
use zestmq::{Dealer, Options, Push};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{ANY_PORT, Flavour, Place, both_flavours, numbered, payload};

both_flavours!(
    a_slow_libzmq_reader_with_heartbeats_gets_the_tail,
    a_peer_that_has_answered_everything_is_not_awaited,
    a_peer_that_speaks_first_is_awaited,
    waiting_can_be_turned_off,
);

/// No deadline, so that a close that waits in vain never ends.
fn patient() -> Options {
    Options::default().linger(None)
}

async fn a_slow_libzmq_reader_with_heartbeats_gets_the_tail() {
    for place in Place::of_libzmq() {
        let pull = Libzmq::start().socket("PULL").await;
        for (option, value) in
            [("RCVHWM", 10), ("HEARTBEAT_IVL", 10), ("HEARTBEAT_TIMEOUT", 600_000)]
        {
            pull.set(option, value).await;
        }
        let (endpoint, mut messages) = (pull.bind(&place).await, numbered(0..500));
        messages.iter_mut().for_each(|message| message.push(payload(100)));
        let (flavour, sent) = (Flavour::current(), messages.clone());
        // A program whose runtime ends right after the close, as when `main` returns.
        let program = std::thread::Builder::new().name("sender".into()).spawn(move || {
            flavour.run(async || {
                let push = Push::with_options(patient());
                push.connect(endpoint).unwrap();
                sent.into_iter().for_each(|message| push.try_send(message).unwrap());
                assert_eq!(push.close().await.unsent(), 0);
            });
        });
        for batch in messages.chunks(50) {
            // It is the slowness that is under test.
            tokio::time::sleep(Duration::from_millis(30)).await;
            assert_eq!(pull.recv_many(batch.len()).await, batch);
        }
        program.unwrap().join().unwrap();
    }
}

async fn dealer_and_peer(options: Options) -> (Dealer, Wire) {
    let dealer = Dealer::with_options(options);
    let peer = Wire::connect(dealer.bind(ANY_PORT).await.unwrap()).await.handshake("DEALER").await;
    (dealer, peer)
}

async fn a_peer_that_has_answered_everything_is_not_awaited() {
    let (dealer, mut peer) = dealer_and_peer(patient()).await;
    for request in numbered(0..3) {
        dealer.send(request).await.unwrap();
        let reply = wire::message(peer.recv().await);
        peer.write(&reply).await;
        dealer.recv().await.unwrap();
    }
    _ = dealer.close().await;
    assert_eq!(peer.closed().await, b"");
}

async fn a_peer_that_speaks_first_is_awaited() {
    let (dealer, mut peer) = dealer_and_peer(patient()).await;
    peer.write(&wire::message(["request"])).await;
    dealer.send(dealer.recv().await.unwrap()).await.unwrap();
    let mut closing = pin!(dealer.close());
    assert!(poll!(&mut closing).is_pending());
    assert_eq!(peer.closed().await, wire::message(["request"]));
    assert!(timeout(Duration::from_millis(200), &mut closing).await.is_err());
    drop(peer);
    _ = closing.await;
}

async fn waiting_can_be_turned_off() {
    let (dealer, mut peer) = dealer_and_peer(patient().linger_until_read(false)).await;
    dealer.send("unread").await.unwrap();
    _ = dealer.close().await;
    assert_eq!(peer.closed().await, wire::message(["unread"]));
}
