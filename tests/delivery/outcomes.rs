//! Knowing what became of a message.

use std::time::Duration;

use futures::SinkExt;
use zestmq::{Dealer, Message, Options, Pub, Pull, Push, Rep, Req, Router, Sub};
use zestmq_tests::events::disconnected;
use zestmq_tests::{ANY_PORT, Place, both_flavours, payload};

both_flavours!(
    a_router_tells_of_a_drop,
    a_rep_tells_of_a_requester_that_left,
    a_sinks_flush_and_close_wait_for_the_kernel,
    a_sink_waits_no_longer_than_linger,
    a_servers_sink_waits_for_a_client_that_is_behind,
    a_stalled_subscriber_does_not_hold_up_a_sinks_flush,
    a_reopened_client_takes_no_reply_of_its_predecessor,
);

async fn a_router_tells_of_a_drop() {
    let small = || Options::default().send_hwm(1).recv_hwm(1);
    let (router, dealer) = (Router::with_options(small()), Dealer::with_options(small()));
    dealer.set_routing_id("known").unwrap();
    dealer.connect(router.bind(Place::inproc()).await.unwrap()).unwrap();
    router.wait_for_peers(1).await.unwrap();
    let mut outcomes = Vec::new();
    for peer in ["unknown", "known", "known", "known", "known"] {
        let delivery = router.send_reporting((peer, "hello")).await.unwrap();
        outcomes.push((delivery.taken(), delivery.missed()));
    }
    assert_eq!(outcomes, [(0, 1), (1, 0), (1, 0), (0, 1), (0, 1)]);
}

async fn a_rep_tells_of_a_requester_that_left() {
    let (rep, req) = (Rep::new(), Req::new());
    let mut events = rep.events();
    req.connect(rep.bind(ANY_PORT).await.unwrap()).unwrap();
    req.send("first").await.unwrap();
    assert_eq!(rep.send_reporting(rep.recv().await.unwrap()).await.unwrap().taken(), 1);
    req.recv().await.unwrap();

    req.send("second").await.unwrap();
    let request = rep.recv().await.unwrap();
    _ = req.close().await;
    disconnected(&mut events).await;
    assert_eq!(rep.send_reporting(request).await.unwrap().missed(), 1);
}

async fn a_sinks_flush_and_close_wait_for_the_kernel() {
    for closes in [false, true] {
        let (pull, push) = (Pull::with_options(Options::default().recv_hwm(0)), &mut Push::new());
        push.connect(pull.bind(ANY_PORT).await.unwrap()).unwrap();
        for _ in 0..500 {
            Push::send(push, payload(20_000)).await.unwrap();
        }
        if closes { SinkExt::close(push).await } else { SinkExt::flush(push).await }.unwrap();
        assert_eq!(push.stats().sent().messages(), 500);
    }
}

async fn a_servers_sink_waits_for_a_client_that_is_behind() {
    let mut server = zestmq::Server::with_options(Options::default().linger(None));
    let client = zestmq::Client::with_options(Options::default().recv_hwm(1));
    let place = Place::ipc();
    client.connect(server.bind(&place).await.unwrap()).unwrap();
    client.send("hello").await.unwrap();
    let peer = server.recv().await.unwrap().peer().unwrap();
    for _ in 0..8 {
        server.feed(Message::from(payload(1 << 20)).with_peer(peer)).await.unwrap();
    }
    let early = tokio::time::timeout(Duration::from_millis(200), SinkExt::flush(&mut server)).await;
    assert!(early.is_err(), "it returned with {:?} queued", server.stats().queued());
    tokio::spawn(async move { while client.recv().await.is_ok() {} });
    SinkExt::flush(&mut server).await.unwrap();
    assert_eq!(server.stats().sent().messages(), 8);
}

async fn a_sink_waits_no_longer_than_linger() {
    let (mut push, nobody) =
        (Push::with_options(Options::default().linger(Duration::from_millis(20))), Place::tcp());
    push.connect(&nobody).unwrap();
    push.feed(Message::from("unheard")).await.unwrap();
    SinkExt::close(&mut push).await.unwrap();
    assert_eq!(push.stats().queued().messages(), 1);
}

async fn a_stalled_subscriber_does_not_hold_up_a_sinks_flush() {
    let mut publisher = Pub::with_options(Options::default().linger(None));
    let stalled = Sub::with_options(Options::default().recv_hwm(1));
    stalled.subscribe("").unwrap();
    let place = Place::ipc();
    stalled.connect(publisher.bind(&place).await.unwrap()).unwrap();
    publisher.wait_for_subscribers("", 1).await.unwrap();
    let messages = (0..100).map(|_| Ok(Message::from(payload(100_000))));
    publisher.send_all(&mut futures::stream::iter(messages)).await.unwrap();
    assert!(publisher.stats().queued().messages() > 0);
}

async fn a_reopened_client_takes_no_reply_of_its_predecessor() {
    let router = Router::new();
    router.set_handover(true);
    let (endpoint, mut clients) = (router.bind(ANY_PORT).await.unwrap(), Vec::new());
    let mut requests = Vec::new();
    for body in ["old", "new"] {
        clients.clear();
        let req = Req::new();
        req.set_routing_id("client").unwrap();
        req.set_correlate(true);
        req.connect(&endpoint).unwrap();
        req.send(body).await.unwrap();
        requests.push(router.recv().await.unwrap());
        clients.push(req);
    }
    for request in requests {
        assert_eq!(router.send_reporting(request).await.unwrap().taken(), 1);
    }
    assert_eq!(clients[0].recv().await.unwrap(), "new".into());
}
