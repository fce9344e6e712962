//! Subscribers whose links break.

use zestmq::{DropReason, Notice, Pub, Sub, XPub};
use zestmq_tests::both_flavours;
use zestmq_tests::relay::Fault;

use crate::*;

both_flavours!(
    a_subscriber_gets_what_its_hwm_allows_and_a_count_of_the_rest,
    subscriptions_that_were_in_flight_arrive_once,
    an_absent_subscriber_holds_up_no_other_and_loses_nothing,
    a_subscriber_can_tell_a_restart_from_a_long_break,
);

fn subscriber(options: Options) -> Sub {
    let sub = Sub::with_options(options);
    sub.set_notices(true);
    sub.subscribe("").unwrap();
    sub
}

async fn expect_gap(sub: &Sub, expected: (u64, DropReason)) {
    let message = sub.recv().await.unwrap();
    let Some(Notice::Missed { count, reason, .. }) = message.notice() else {
        panic!("{message:?}")
    };
    assert_eq!((count, reason), expected);
}

async fn a_subscriber_gets_what_its_hwm_allows_and_a_count_of_the_rest() {
    for publisher_binds in [true, false] {
        let (publisher, sub) = (Pub::with_options(patient().send_hwm(10)), subscriber(patient()));
        let relay = if publisher_binds {
            relayed(&sub, &publisher).await
        } else {
            relayed(&publisher, &sub).await
        };
        publisher.wait_for_subscribers("", 1).await.unwrap();
        send_all(&publisher, 0..3, 0).await;
        expect(&sub, 0..3).await;
        relay.set_both(Fault::Stall);
        send_all(&publisher, 3..8, 0).await;
        publisher.flush().await.unwrap();
        sever(&relay, &publisher).await;
        send_all(&publisher, 8..30, 0).await;
        relay.set_both(Fault::None);

        expect_gap(&sub, (5, DropReason::Disconnect)).await;
        expect(&sub, 8..18).await;
        expect_gap(&sub, (12, DropReason::Hwm)).await;
        assert_eq!((sub.stats().missed(), publisher.stats().unconfirmed()), (17, 5));
    }
}

async fn subscriptions_that_were_in_flight_arrive_once() {
    let (publisher, sub) = (XPub::with_options(patient()), Sub::with_options(patient()));
    publisher.set_verbosity(zestmq::Verbosity::Verboser);
    sub.subscribe("a").unwrap();
    let relay = relayed(&sub, &publisher).await;
    assert_eq!(&publisher.recv().await.unwrap()[0], b"\x01a");
    relay.set_both(Fault::Stall);
    sub.subscribe("b").unwrap();
    sub.unsubscribe("a").unwrap();
    sever(&relay, &publisher).await;
    sub.subscribe("c").unwrap();
    relay.set_both(Fault::None);
    for change in [b"\x01b", b"\x00a", b"\x01c"] {
        assert_eq!(&publisher.recv().await.unwrap()[0], change);
    }
}

async fn an_absent_subscriber_holds_up_no_other_and_loses_nothing() {
    let (publisher, [absent, present]) =
        (Pub::with_options(patient().send_hwm(10)), [(); 2].map(|()| subscriber(patient())));
    publisher.set_nodrop(true);
    let (relay, _direct) =
        (relayed(&absent, &publisher).await, relayed(&present, &publisher).await);
    publisher.wait_for_subscribers("", 2).await.unwrap();
    relay.set_both(Fault::Stall);
    send_all(&publisher, 0..5, 0).await;
    sever(&relay, &publisher).await;
    tokio::join!(send_all(&publisher, 5..5000, 0), expect(&present, 0..5000));
    relay.set_both(Fault::None);
    expect(&absent, 0..5000).await;
}

async fn a_subscriber_can_tell_a_restart_from_a_long_break() {
    let (place, sub) = (Place::tcp(), subscriber(patient()));
    let (first, relay) =
        (bound::<zestmq::kind::Pub>(&place, impatient()).await, Relay::to(&place).await);
    sub.connect(relay.endpoint()).unwrap();
    first.wait_for_subscribers("", 1).await.unwrap();
    let mut events = first.events();
    relay.set_both(Fault::Stall);
    relay.cut();
    wait_for(&mut events, |kind| matches!(kind, EventKind::SessionEnded(_))).await;
    relay.set_both(Fault::None);
    assert_eq!(sub.recv().await.unwrap().notice(), Some(Notice::Interrupted));

    _ = first.close().await;
    let second: Pub = bound(&place, patient()).await;
    second.wait_for_subscribers("", 1).await.unwrap();
    send_all(&second, 0..1, 0).await;
    assert_eq!(sub.recv().await.unwrap().notice(), Some(Notice::Restarted));
    expect(&sub, 0..1).await;
}
