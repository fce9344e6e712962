//! A subscriber learns where its stream has gaps.

use zestmq::{DropReason, EventKind, Notice};
use zestmq_tests::events::wait_for;
use zestmq_tests::options::curve_pair;
use zestmq_tests::wire::{self, Wire, WireListener};
use zestmq_tests::{both_flavours, frames, until};

use crate::*;

both_flavours!(
    each_gap_is_told_at_its_place,
    without_notices_gaps_are_only_counted,
    a_peer_that_has_not_announced_them_gets_no_commands,
    strange_commands_are_ignored,
    a_publisher_lists_and_reports_subscriptions,
);

/// Checks that messages and gaps add up to the versions from 0 to `count`. Returns the gaps' number.
async fn follow(sub: &Sub, count: usize) -> usize {
    let (mut next, mut gaps) = (0, 0);
    while next < count {
        let message = sub.recv().await.unwrap();
        if let Some(Notice::Missed { count, .. }) = message.notice() {
            (next, gaps) = (next + count as usize, gaps + 1);
        } else {
            assert_eq!(number(&message[1]), next);
            next += 1;
        }
    }
    assert_eq!(next, count);
    gaps
}

async fn each_gap_is_told_at_its_place() {
    let plain = Place::all().into_iter().chain([Place::shm()]).map(|it| (it, Default::default()));
    let sealed = (Place::tcp(), curve_pair());
    for (place, [ours, theirs]) in plain.chain([sealed]) {
        let publisher = Pub::with_options(tight().security(ours));
        publisher.bind(&place).await.unwrap();
        let sub = subscriber(&publisher, &place, tight().security(theirs)).await;
        sub.set_notices(true);
        // Each burst ends in a gap, which no later message reveals.
        let bursts = async {
            for version in 0..4000 {
                publisher.try_send(update(0, version)).unwrap();
                if version % 1000 == 999 {
                    publisher.flush().await.unwrap();
                }
            }
            publisher.close().await
        };
        let (report, gaps) = tokio::join!(biased; bursts, follow(&sub, 4000));
        assert!(gaps > 0);
        assert_eq!(sub.stats().missed(), report.stats().dropped().messages());
    }
}

async fn without_notices_gaps_are_only_counted() {
    for place in Place::all() {
        let (publisher, sub) = feed(&place).await;
        publish(&publisher, 1, 2000).await;
        let dropped = publisher.stats().dropped().messages();
        for _ in 0..2000 - dropped {
            assert_eq!(sub.recv().await.unwrap().len(), 3);
        }
        until(|| sub.stats().missed_for(DropReason::Hwm) == dropped).await;
        assert!(dropped > 1000 && sub.try_recv().is_err());
        assert_eq!(sub.stats().received().messages(), 2000 - dropped);
    }
}

async fn a_peer_that_has_not_announced_them_gets_no_commands() {
    let publisher = Pub::with_options(tight());
    publisher.set_last_value_cache(1 << 20);
    let endpoint = publisher.bind("ipc://*").await.unwrap();
    let mut peer = Wire::connect(endpoint).await.handshake("SUB").await;
    peer.write(&wire::command("SUBSCRIBE", b"")).await;
    publisher.wait_for_subscribers("", 1).await.unwrap();
    publish(&publisher, 1, 2000).await;
    let sent = 2000 - publisher.stats().dropped().messages();
    let read = async move {
        for _ in 0..3 * sent {
            assert_eq!(peer.read_frame().await.flags & wire::COMMAND, 0);
        }
        assert_eq!(peer.closed().await, b"");
    };
    _ = tokio::join!(publisher.close(), read);

    let (listener, sub) = (WireListener::bind("tcp://127.0.0.1:0").await, Sub::new());
    sub.connect(listener.endpoint()).unwrap();
    let mut peer = listener.accept().await.handshake("PUB").await;
    sub.wait_for_peers(1).await.unwrap();
    assert_eq!(sub.refresh(""), 0);
    sub.subscribe("a").unwrap();
    assert_eq!(peer.read_frame().await, wire::Frame::command("SUBSCRIBE", b"a"));
}

async fn strange_commands_are_ignored() {
    let (listener, sub) = (WireListener::bind("tcp://127.0.0.1:0").await, Sub::new());
    sub.set_notices(true);
    sub.subscribe("").unwrap();
    sub.connect(listener.endpoint()).unwrap();
    let mut peer = listener.accept().await.handshake("PUB").await;
    let most = wire::command("FEED-MISSED", &[0, 255, 255, 255, 255, 255, 255, 255, 255]);
    let unknown = wire::command("FEED-MISSED", &[9; 9]);
    let (short, misdirected) =
        (wire::command("FEED-MISSED", &[0]), wire::command("FEED-REFRESH", b""));
    let lookalike = wire::message([b"\x08FEED-ENDa"]);
    peer.write(&[unknown, short, misdirected, lookalike, most.clone(), most].concat()).await;
    let message = sub.recv().await.unwrap();
    assert_eq!((message.notice(), frames(&message)), (None, frames([b"\x08FEED-ENDa"])));
    for _ in 0..2 {
        let message = sub.recv().await.unwrap();
        assert!(matches!(message.notice(), Some(Notice::Missed { count: u64::MAX, .. })));
    }
    assert_eq!(sub.stats().missed(), u64::MAX);
}

async fn a_publisher_lists_and_reports_subscriptions() {
    let (publisher, sub) = (Pub::new(), Sub::new());
    let mut events = publisher.events();
    publisher.set_subscription_events(true);
    sub.connect(publisher.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    sub.wait_for_peers(1).await.unwrap();
    ["b\n", "c", "a"].iter().for_each(|topic| sub.subscribe(topic).unwrap());
    sub.unsubscribe("c").unwrap();
    let first = wait_for(&mut events, |kind| matches!(kind, EventKind::Subscribed(_))).await;
    assert!(first.to_string().ends_with(r#"subscribed to "b\n""#), "{first}");
    wait_for(&mut events, |kind| matches!(kind, EventKind::Unsubscribed(topic) if topic == "c"))
        .await;
    assert_eq!(publisher.subscriptions(first.peer().unwrap()), ["a", "b\n"]);
}
