//! One socket serves hundreds of libzmq peers, and drops nothing.

use zestmq::kind::Sends;
use zestmq::{Pub, Router, Socket};
use zestmq_tests::crowd::{allow_many_descriptors, gather, options, unlimited};
use zestmq_tests::{Flavour, frames, isolated};

const PEERS: usize = 300;
const ROUNDS: usize = 5;
const STREAM: usize = 500;
const PAYLOAD: [u8; 64] = [7; 64];

#[test]
fn a_crowd_of_peers_is_served() {
    if isolated("") {
        allow_many_descriptors();
        Flavour::CurrentThread.run(async || {
            route_to_each().await;
            publish_to_all().await;
        });
    }
}

async fn route_to_each() {
    let (router, crowd) = (Router::with_options(options()), unlimited("ROUTER").await);
    router.set_mandatory(true);
    gather(&router, &crowd, PEERS).await;
    let peers = router.peers();
    for index in (0..PEERS).cycle().take(ROUNDS * PEERS).chain([0; STREAM]) {
        router.send([peers[index].routing_id().unwrap(), &PAYLOAD]).await.unwrap();
    }
    assert_eq!(crowd.recv().await[1], PAYLOAD);
    assert_all_sent(&router).await;
}

async fn publish_to_all() {
    let publisher = Pub::with_options(options());
    publisher.set_nodrop(true);
    let (crowd, single) = (unlimited("XSUB").await, unlimited("SUB").await);
    crowd.send([b"\x01all"]).await;
    single.set("SUBSCRIBE", "").await;
    single.connect(gather(&publisher, &crowd, PEERS - 1).await).await;
    publisher.wait_for_subscribers("all", PEERS).await.unwrap();
    for topic in ["all"; ROUNDS].into_iter().chain(["one"; STREAM]) {
        publisher.publish(topic, &PAYLOAD).await.unwrap();
    }
    assert_eq!(crowd.recv().await, frames([&b"all"[..], &PAYLOAD]));
    assert_eq!(single.recv_many(ROUNDS + 1).await[ROUNDS], frames([&b"one"[..], &PAYLOAD]));
    assert_all_sent(&publisher).await;
}

async fn assert_all_sent(hub: &Socket<impl Sends>) {
    hub.flush().await.unwrap();
    assert_eq!(hub.stats().sent().messages() as usize, ROUNDS * PEERS + STREAM);
    assert_eq!((hub.peers().len(), hub.stats().dropped().messages()), (PEERS, 0));
    _ = hub.close().await;
}
