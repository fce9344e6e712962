//! The memory that sessions hold.

use zestmq::{Cause, Dealer, Limit, Pull, Push, Router, SendError};
use zestmq_tests::relay::Fault;
use zestmq_tests::{both_flavours, until};

use crate::*;

both_flavours!(
    messages_whose_copies_have_gone_are_counted_if_the_link_breaks,
    a_peer_that_never_confirms_costs_no_other_its_copies,
    a_session_that_holds_too_much_while_away_ends,
    absent_peers_are_bounded_in_number,
);

async fn messages_whose_copies_have_gone_are_counted_if_the_link_breaks() {
    let (push, pull) =
        (Push::with_options(patient().max_unconfirmed(1024 * KIB)), Pull::with_options(patient()));
    let (relay, mut events) = (relayed(&push, &pull).await, push.events());
    relay.set_both(Fault::Discard);
    for number in 0..100 {
        send_all(&push, number..number + 1, 100 * KIB).await;
        push.flush().await.unwrap();
        assert!(push.stats().kept_bytes() <= 1024 * KIB as u64);
    }
    relay.cut_and_mend();
    let lost = unconfirmed(&mut events).await;
    assert!((90..=92).contains(&lost), "{lost}");
    expect(&pull, lost as usize..100).await;
}

async fn a_peer_that_never_confirms_costs_no_other_its_copies() {
    let router = Router::with_options(patient().max_unconfirmed(1024 * KIB));
    let [modest, greedy] = ["modest", "greedy"].map(|name| {
        let dealer = Dealer::with_options(patient().confirm_later(true));
        dealer.set_routing_id(name).unwrap();
        dealer
    });
    let (relay, _other) = (relayed(&modest, &router).await, relayed(&greedy, &router).await);
    router.wait_for_peers(2).await.unwrap();
    relay.set_both(Fault::Discard);
    router.send(("modest", "0", payload(100 * KIB))).await.unwrap();
    for number in 0..50 {
        router.send(("greedy", number.to_string(), payload(100 * KIB))).await.unwrap();
        expect(&greedy, number..number + 1).await;
    }
    relay.cut_and_mend();
    expect(&modest, 0..1).await;
}

async fn a_session_that_holds_too_much_while_away_ends() {
    let router = Router::with_options(patient().max_absent(1024 * KIB).send_hwm(2));
    router.set_mandatory(true);
    let (absent, present) = (Dealer::with_options(patient()), Dealer::with_options(patient()));
    let (relay, _other) = (relayed(&absent, &router).await, relayed(&present, &router).await);
    absent.send("hello").await.unwrap();
    let (name, mut events) = (router.recv().await.unwrap()[0].to_vec(), router.events());
    let _port = relay.close();
    until(|| router.stats().absent_peers() == 1).await;
    let mut accepted = 0;
    let refusal = loop {
        match router.send((&name[..], payload(100 * KIB))).await {
            Ok(()) => accepted += 1,
            Err(refusal) => break refusal,
        }
        assert!(router.stats().absent_bytes() <= 1024 * KIB as u64);
    };
    assert!(matches!(refusal, SendError::Unroutable(_)) && accepted == 11, "{accepted}");
    let ended = wait_for(&mut events, |kind| matches!(kind, EventKind::SessionEnded(_))).await;
    assert!(matches!(ended.cause(), Some(Cause::Limit(Limit::Absent(_)))), "{ended}");
    assert_eq!((router.stats().dropped().messages(), router.stats().absent_bytes()), (11, 0));
}

async fn absent_peers_are_bounded_in_number() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient().max_absent(84 * KIB)).await;
    let (relay, mut events) = (Relay::to(&place).await, pull.events());
    let _pushes = [(); 30].map(|()| dialling::<zestmq::kind::Push>(relay.endpoint(), patient()));
    pull.wait_for_peers(30).await.unwrap();
    let _port = relay.close();
    for _ in 0..20 {
        wait_for(&mut events, |kind| matches!(kind, EventKind::SessionEnded(_))).await;
    }
    until(|| pull.peers().is_empty()).await;
    assert_eq!(pull.stats().absent_peers(), 10);
}
