//! Seeing and managing peers: `peers()`, `events()`, `disconnect_peer` and `max_peers`.

use std::collections::HashSet;

use futures::StreamExt;
use zestmq::kind::{Receives, Sends};
use zestmq::{
    Address, Cause, Dealer, DropReason, Limit, Metadata, Options, Pull, Push, Rep, Req, Router,
    Socket, XPub, kind,
};
use zestmq_tests::events::{disconnected, handshake_failed, ready};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::{hwm, narrow};
use zestmq_tests::sockets::{bound, dialling, subscriber, until_connected};
use zestmq_tests::traffic::{expect_numbered, fill, next, numbered, parts};
use zestmq_tests::wire::Wire;
use zestmq_tests::{MIB, Place, both_flavours};

both_flavours!(
    a_peer_shows_its_address_identity_and_metadata,
    a_connect_is_one_peer_through_its_redials,
    every_message_names_its_peer,
    disconnecting_one_peer_spares_the_others,
    peers_beyond_the_cap_wait_for_a_vacancy,
    events_tell_a_connections_whole_story,
    a_reader_that_falls_behind_stalls_nothing,
);

fn named(name: &str) -> Options {
    let mut metadata = Metadata::default();
    metadata.insert("X-Name", name.as_bytes());
    hwm(10).metadata(metadata)
}

async fn a_peer_shows_its_address_identity_and_metadata() {
    let (libzmq, [tcp, ipc]) = (Libzmq::start(), Place::of_libzmq());
    let router: Router = bound(&tcp, Options::default()).await;
    router.bind(&ipc).await.unwrap();
    let _still_greeting = Wire::connect(&tcp).await;
    for place in [&tcp, &ipc] {
        let theirs = libzmq.socket("DEALER").await;
        theirs.set("ROUTING_ID", &place.endpoint()[..3]).await;
        theirs.connect(place).await;
        theirs.send(["hello"]).await;

        let peer = router.peer(router.recv().await.unwrap().peer().unwrap()).unwrap();
        assert_eq!(peer.endpoint().to_string(), place.endpoint());
        assert_eq!(peer.routing_id(), Some(&place.endpoint().as_bytes()[..3]));
        assert_eq!(peer.metadata().unwrap().get("Socket-Type"), Some(&b"DEALER"[..]));
        match peer.address().unwrap() {
            Address::Ipc { pid, .. } => assert_eq!(*pid, Some(libzmq.pid() as i32)),
            address => assert_eq!(address.ip(), Some([127, 0, 0, 1].into())),
        }
        assert_eq!(router.peers().len(), 1);
        drop(theirs);
        until_connected(&router, 0).await;
        assert!(router.peer(peer.id()).is_none());
    }
}

async fn a_connect_is_one_peer_through_its_redials() {
    for place in Place::all() {
        let pull: Pull = dialling(&place, hwm(10));
        let id = pull.peers()[0].id();
        for name in ["first", "second"] {
            assert!(pull.peer(id).unwrap().address().is_none() && !pull.disconnect_peer(id));
            let push: Push = bound(&place, named(name)).await;
            push.send("hello").await.unwrap();
            _ = push.close().await;
            until_connected(&pull, 0).await;
        }
        for name in ["first", "second"] {
            let message = pull.recv().await.unwrap();
            assert_eq!(message.peer(), Some(id));
            assert_eq!(message.property("X-Name"), Some(name.as_bytes()));
        }
        assert_eq!(pull.peer(id).unwrap().stats().received().messages(), 2);
        pull.disconnect(&place).unwrap();
        assert!(pull.peers().is_empty());
    }
}

async fn every_message_names_its_peer() {
    assert_eq!(parts("never received").peer(), None);
    names_its_peer::<kind::Push, kind::Pull>().await;
    names_its_peer::<kind::Dealer, kind::Dealer>().await;
    names_its_peer::<kind::Req, kind::Router>().await;
    names_its_peer::<kind::XSub, kind::XPub>().await;

    let place = Place::inproc();
    let (rep, req): (Rep, Req) = (bound(&place, hwm(1)).await, dialling(&place, hwm(1)));
    req.send("ask").await.unwrap();
    assert_eq!(rep.recv().await.unwrap().peer(), Some(rep.peers()[0].id()));
    rep.send("answer").await.unwrap();
    assert_eq!(req.recv().await.unwrap().peer(), Some(req.peers()[0].id()));

    let place = Place::inproc();
    let publisher: XPub = bound(&place, hwm(1)).await;
    let subscriber = subscriber(&place, hwm(1), "");
    let id = publisher.peers()[0].id();
    publisher.send("news").await.unwrap();
    assert_eq!(subscriber.recv().await.unwrap().peer(), Some(subscriber.peers()[0].id()));
    _ = subscriber.close().await;
    assert_eq!([(); 2].map(|()| publisher.try_recv().unwrap().peer()), [Some(id); 2]);
}

async fn names_its_peer<S: Sends, R: Receives>() {
    for place in Place::all() {
        let receiver: Socket<R> = bound(&place, hwm(10)).await;
        let names = ["short".to_owned(), "long".repeat(100)];
        let senders: [Socket<S>; 2] = names.each_ref().map(|name| dialling(&place, named(name)));
        for (sender, name) in senders.iter().zip(&names) {
            sender.send(name).await.unwrap();
        }
        for _ in &senders {
            let message = receiver.recv().await.unwrap();
            let peer = receiver.peer(message.peer().unwrap()).unwrap();
            assert_eq!(peer.metadata().unwrap().get("X-Name"), message.frames().last());
        }
    }
}

async fn disconnecting_one_peer_spares_the_others() {
    let place = Place::ipc();
    let push: Push = bound(&place, narrow(hwm(3))).await;
    let mut events = push.events();
    let mut stuck = Wire::connect(&place).await.handshake("PULL").await;
    let id = ready(&mut events).await.peer().unwrap();
    assert_eq!(fill(&push, |number| numbered(number, MIB)), 3);
    let other: Pull = dialling(&place, hwm(3));
    ready(&mut events).await;

    assert!(!other.disconnect_peer(id), "an id means nothing to another socket");
    assert!(push.disconnect_peer(id) && !push.disconnect_peer(id));
    assert!(stuck.closed().await.len() < MIB);
    let ended = events.recv().await.unwrap();
    assert!(ended.peer() == Some(id) && matches!(ended.cause(), Some(Cause::Closed)), "{ended}");
    // Only the message that was partly written is lost.
    assert_eq!(push.stats().dropped_for(DropReason::Disconnect).messages(), 1);
    expect_numbered(&other, 1..3, MIB).await;
    for number in 0..3 {
        push.send(numbered(number, 0)).await.unwrap();
    }
    expect_numbered(&other, 0..3, 0).await;
}

async fn peers_beyond_the_cap_wait_for_a_vacancy() {
    for place in Place::all() {
        let pull: Pull = bound(&place, hwm(10).max_peers(1)).await;
        let mut events = pull.events();
        let first: Push = dialling(&place, hwm(10));
        until_connected(&pull, 1).await;

        let mut turned_away = async |text: &str| {
            while events.try_recv().is_some() {}
            let push: Push = dialling(&place, hwm(10));
            push.send(text).await.unwrap();
            let refusal = handshake_failed(&mut events).await;
            assert!(matches!(refusal, Cause::Limit(Limit::Peers(1))), "{refusal}");
            assert_eq!(pull.peers().len(), 1);
            push
        };
        let _second = turned_away("second").await;
        _ = first.close().await;
        assert_eq!(next(&pull).await, "second");
        let _third = turned_away("third").await;
        pull.update_options(|_| hwm(10).max_peers(2));
        assert_eq!(next(&pull).await, "third");
    }
}

async fn events_tell_a_connections_whole_story() {
    for place in Place::tcp_and_ipc() {
        let (server, client) = (Dealer::new(), Dealer::new());
        let (mut watch, served, dialled) = (server.events(), server.events(), client.events());
        server.bind(&place).await.unwrap();
        client.connect(&place).unwrap();
        until_connected(&server, 1).await;
        until_connected(&client, 1).await;
        let ids = [&server, &client].map(|socket| socket.peers()[0].id());
        _ = client.close().await;
        disconnected(&mut watch).await;
        _ = server.close().await;

        let stories = [
            &[
                "listening",
                "accepted",
                "ready",
                "disconnected: closed by the peer",
                "stopped listening",
            ][..],
            &["connecting", "connected", "ready", "disconnected: closed by this socket"],
        ];
        for ((events, story), id) in [served, dialled].into_iter().zip(stories).zip(ids) {
            let events: Vec<_> = events.collect().await;
            assert_eq!(Vec::from_iter(events.iter().map(|it| it.kind().to_string())), story);
            assert!(events.iter().all(|it| it.endpoint().to_string() == place.endpoint()));
            assert!(events[1..4].iter().all(|it| it.peer() == Some(id) && it.address().is_some()));
        }
    }
}

async fn a_reader_that_falls_behind_stalls_nothing() {
    const VISITS: usize = 2500;
    let place = Place::inproc();
    let pull: Pull = bound(&place, hwm(1)).await;
    let (mut behind, mut prompt) = (pull.events(), pull.events());
    drop(pull.events());
    let mut seen = Vec::new();
    for number in 0..VISITS {
        let push: Push = dialling(&place, hwm(1));
        push.send(numbered(number, 0)).await.unwrap();
        expect_numbered(&pull, [number], 0).await;
        _ = push.close().await;
        seen.extend(std::iter::from_fn(|| prompt.try_recv()).map(|it| it.to_string()));
    }
    assert_eq!(prompt.missed(), 0);
    assert!(seen.iter().collect::<HashSet<_>>().len() >= 2 * VISITS);
    let kept: Vec<_> = std::iter::from_fn(|| behind.try_recv()).map(|it| it.to_string()).collect();
    assert_eq!(kept.len(), 4096);
    assert_eq!(kept, seen[behind.missed() as usize..], "the newest are kept");
}
