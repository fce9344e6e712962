//! Subscriptions between the two libraries.

use zestmq::{Pub, Sub, XPub, XSub};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::sockets::{join_libzmq, peer_of};
use zestmq_tests::wire::{self, Frame, Wire};
use zestmq_tests::{ANY_PORT, both_flavours, frames, recv};

both_flavours!(
    pub_sends_only_what_matches_the_first_frame,
    libzmq_obeys_our_subscriptions,
    sub_cancels_only_with_the_last_unsubscribe,
    sub_filters_again_and_xsub_does_not,
    xpub_reports_the_first_subscribe_and_the_last_cancel,
    one_cancel_undoes_repeated_subscribes,
    topics_of_any_length_and_content_match,
);

async fn pub_sends_only_what_matches_the_first_frame() {
    // An XSUB does not filter, so it shows all that was sent.
    let publisher = Pub::new();
    let xsub = peer_of(&publisher, &Libzmq::start(), "XSUB").await;
    xsub.send_all(["\x01ab", "\x01abc", "\x01end"].map(|request| frames([request]))).await;
    publisher.wait_for_subscribers("end", 1).await.unwrap();
    let published =
        [["a", "b"], ["abcd", "once"], ["x", "ab"], ["", "ab"], ["ab", ""], ["end", ""]];
    for message in published {
        publisher.send(message).await.unwrap();
    }
    assert_eq!(xsub.recv_many(3).await, [1, 4, 5].map(|index| frames(published[index])));
}

async fn libzmq_obeys_our_subscriptions() {
    let xsub = XSub::new();
    xsub.subscribe("early").unwrap();
    let xpub = peer_of(&xsub, &Libzmq::start(), "XPUB").await;
    xsub.subscribe("late").unwrap();
    xsub.unsubscribe("early").unwrap();
    let requests = ["\x01early", "\x01late", "\x00early"];
    assert_eq!(xpub.recv_many(3).await, requests.map(|request| frames([request])));
    xpub.send_all([frames(["early"]), frames(["later"])]).await;
    assert_eq!(recv(&xsub).await, frames(["later"]));
}

async fn sub_cancels_only_with_the_last_unsubscribe() {
    let (sub, xpub) = (Sub::new(), Libzmq::start().socket("XPUB").await);
    xpub.set("XPUB_VERBOSER", 1).await;
    join_libzmq(&sub, &xpub).await;
    sub.subscribe("a").unwrap();
    sub.subscribe("a").unwrap();
    sub.unsubscribe("a").unwrap();
    sub.unsubscribe("unknown").unwrap();
    sub.subscribe("marker").unwrap();
    sub.unsubscribe("a").unwrap();
    let requests = ["\x01a", "\x01a", "\x01marker", "\x00a"];
    assert_eq!(xpub.recv_many(4).await, requests.map(|request| frames([request])));
}

async fn sub_filters_again_and_xsub_does_not() {
    let (sub, xsub) = (Sub::new(), XSub::new());
    sub.subscribe("wanted").unwrap();
    xsub.subscribe("wanted").unwrap();
    let mut publishers = Vec::new();
    for endpoint in [sub.bind(ANY_PORT).await, xsub.bind(ANY_PORT).await] {
        let mut careless = Wire::connect(endpoint.unwrap()).await.handshake("PUB").await;
        assert_eq!(careless.read_frame().await, Frame::command("SUBSCRIBE", b"wanted"));
        careless
            .write(&[wire::message(["other", "wanted"]), wire::message(["wanted"])].concat())
            .await;
        publishers.push(careless);
    }
    assert_eq!(recv(&sub).await, frames(["wanted"]));
    assert_eq!(recv(&xsub).await, frames(["other", "wanted"]));
}

async fn xpub_reports_the_first_subscribe_and_the_last_cancel() {
    let (xpub, libzmq) = (XPub::new(), Libzmq::start());
    let subs = [peer_of(&xpub, &libzmq, "SUB").await, peer_of(&xpub, &libzmq, "SUB").await];
    for sub in &subs {
        sub.set("SUBSCRIBE", "a").await;
    }
    xpub.wait_for_subscribers("a", 2).await.unwrap();
    subs[0].set("UNSUBSCRIBE", "a").await;
    subs[0].set("SUBSCRIBE", "marker").await;
    assert_eq!([recv(&xpub).await, recv(&xpub).await], [frames(["\x01a"]), frames(["\x01marker"])]);
    let [_stays, leaves] = subs;
    drop(leaves);
    assert_eq!(recv(&xpub).await, frames(["\x00a"]));
}

async fn one_cancel_undoes_repeated_subscribes() {
    // libzmq sends both subscribes, and only the last cancel.
    let publisher = Pub::new();
    let sub = peer_of(&publisher, &Libzmq::start(), "SUB").await;
    for option in ["SUBSCRIBE", "SUBSCRIBE", "UNSUBSCRIBE", "UNSUBSCRIBE"] {
        sub.set(option, "a").await;
    }
    sub.set("SUBSCRIBE", "marker").await;
    publisher.wait_for_subscribers("marker", 1).await.unwrap();
    assert_eq!(publisher.send("a").await.unwrap().taken(), 0);
}

async fn topics_of_any_length_and_content_match() {
    let (publisher, sub, libzmq) = (Pub::new(), Sub::new(), Libzmq::start());
    let their_sub = peer_of(&publisher, &libzmq, "SUB").await;
    let their_pub = peer_of(&sub, &libzmq, "XPUB").await;
    // A SUBSCRIBE command needs a long frame from 246 bytes on.
    for (byte, length) in (0..).zip([1, 245, 246, 255, 256, 5000]) {
        let topic = vec![byte; length];
        their_sub.set("SUBSCRIBE", &topic).await;
        publisher.wait_for_subscribers(&topic, 1).await.unwrap();
        assert_eq!(publisher.send(&topic[1..]).await.unwrap().taken(), 0);
        publisher.send(&topic).await.unwrap();
        assert_eq!(their_sub.recv().await, [&topic[..]]);

        sub.subscribe(&topic).unwrap();
        assert_eq!(their_pub.recv().await[0][1..], topic);
        their_pub.send([&topic]).await;
        assert_eq!(recv(&sub).await, [topic]);
    }
}
