//! Routing ids that come back, clash or change.

use zestmq::{Cause, Events, Options, Router, SendError};
use zestmq_tests::events::{disconnected, handshake_failed, ready};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::options::{cramped, eager};
use zestmq_tests::sockets::listening;
use zestmq_tests::{Place, both_flavours, frames, recv, until};

both_flavours!(
    a_departed_peers_id_is_free_though_nothing_was_received,
    #[cfg_attr(windows, ignore = "wine sees no orderly end behind unread data")]
    a_departed_peers_id_is_free_though_its_queue_is_full,
    a_live_duplicate_is_disconnected_and_gets_in_later,
    handover_disconnects_the_holder,
    only_the_latest_id_routes_after_a_reconnect,
    anonymous_libzmq_clients_get_distinct_identities,
);

async fn mandatory_router(options: Options, place: &Place) -> (Router, Events) {
    let router = Router::with_options(options);
    router.set_mandatory(true);
    let events = router.events();
    router.bind(place).await.unwrap();
    (router, events)
}

async fn dealer_named(id: &str, libzmq: &Libzmq) -> libzmq::Socket {
    let dealer = libzmq.socket("DEALER").await;
    dealer.set("ROUTING_ID", id).await;
    dealer
}

async fn assert_routes_to(router: &Router, id: &str, dealer: &libzmq::Socket) {
    router.send([id, "for you"]).await.unwrap();
    assert_eq!(dealer.recv().await, frames(["for you"]));
}

async fn a_departed_peers_id_is_free_though_nothing_was_received() {
    let libzmq = Libzmq::start();
    for place in Place::of_libzmq() {
        let (router, mut events) = mandatory_router(eager(), &place).await;
        for life in ["1", "2", "3"] {
            let dealer = dealer_named("worker", &libzmq).await;
            dealer.connect(&place).await;
            dealer.send([life]).await;
            ready(&mut events).await;
            assert_routes_to(&router, "worker", &dealer).await;
            drop(dealer);
            disconnected(&mut events).await;
        }
        let mut unread = [recv(&router).await, recv(&router).await, recv(&router).await];
        unread.sort();
        assert_eq!(unread, ["1", "2", "3"].map(|life| frames(["worker", life])));
    }
}

async fn a_departed_peers_id_is_free_though_its_queue_is_full() {
    for place in Place::tcp_and_ipc() {
        let (router, mut events) = mandatory_router(cramped(), &place).await;
        let libzmq = Libzmq::start();
        let dealer = dealer_named("worker", &libzmq).await;
        dealer.connect(&place).await;
        dealer.send(["fills the queue"]).await;
        ready(&mut events).await;
        until(|| router.stats().unread().messages() == 1).await;
        dealer.send(["waits in the kernel"]).await;
        drop(dealer);
        libzmq.terminate().await;

        let successor = dealer_named("worker", &Libzmq::start()).await;
        successor.connect(&place).await;
        ready(&mut events).await;
        assert_routes_to(&router, "worker", &successor).await;
        for body in ["fills the queue", "waits in the kernel"] {
            assert_eq!(recv(&router).await, frames(["worker", body]));
        }
    }
}

async fn a_live_duplicate_is_disconnected_and_gets_in_later() {
    let (libzmq, place) = (Libzmq::start(), Place::tcp());
    let (router, mut events) = mandatory_router(eager(), &place).await;
    let (holder, newcomer) =
        (dealer_named("twin", &libzmq).await, dealer_named("twin", &libzmq).await);
    holder.connect(&place).await;
    ready(&mut events).await;
    newcomer.connect(&place).await;
    assert!(matches!(handshake_failed(&mut events).await, Cause::DuplicateRoutingId));
    newcomer.wait_for("DISCONNECTED").await;
    assert_routes_to(&router, "twin", &holder).await;
    drop(holder);
    ready(&mut events).await;
    assert_routes_to(&router, "twin", &newcomer).await;
}

async fn handover_disconnects_the_holder() {
    let (libzmq, place) = (Libzmq::start(), Place::tcp());
    let (router, mut events) = mandatory_router(eager(), &place).await;
    router.set_handover(true);
    let (holder, newcomer) =
        (dealer_named("twin", &libzmq).await, dealer_named("twin", &libzmq).await);
    // Otherwise it would come back and take the id in turn.
    holder.set("RECONNECT_IVL", -1).await;
    holder.connect(&place).await;
    ready(&mut events).await;
    newcomer.connect(&place).await;
    assert!(matches!(disconnected(&mut events).await, Cause::HandedOver));
    holder.wait_for("DISCONNECTED").await;
    assert_routes_to(&router, "twin", &newcomer).await;
    newcomer.send(["mine now"]).await;
    assert_eq!(recv(&router).await, frames(["twin", "mine now"]));
}

async fn only_the_latest_id_routes_after_a_reconnect() {
    let (router, place) = (Router::with_options(eager()), Place::tcp());
    router.set_mandatory(true);
    let mut events = router.events();
    router.connect(&place).unwrap();
    for (id, other) in [("old", "new"), ("new", "old")] {
        let libzmq = Libzmq::start();
        let dealer = dealer_named(id, &libzmq).await;
        dealer.bind(&place).await;
        ready(&mut events).await;
        let stray = [other, "stray"];
        assert_eq!(router.send(stray).await, Err(SendError::Unroutable(stray.into())));
        assert_routes_to(&router, id, &dealer).await;
        libzmq.kill();
        disconnected(&mut events).await;
    }
}

async fn anonymous_libzmq_clients_get_distinct_identities() {
    let (router, endpoint, _): (Router, _, _) = listening(Options::default()).await;
    let libzmq = Libzmq::start();
    let clients = [(libzmq.socket("DEALER").await, "a"), (libzmq.socket("DEALER").await, "b")];
    for (client, name) in &clients {
        client.connect(&endpoint).await;
        client.send([name]).await;
    }
    let requests = [router.recv().await.unwrap(), router.recv().await.unwrap()];
    assert_ne!(requests[0][0], requests[1][0]);
    for request in requests {
        router.send(request).await.unwrap();
    }
    for (client, name) in &clients {
        assert_eq!(client.recv().await, frames([name]));
    }
}
