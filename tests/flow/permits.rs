//! Waiting for room without giving up a message.

use std::collections::VecDeque;

use zestmq::{Closed, Dealer, Pub, Pull, Push, Rep, Req, Router, SendError, Sub};
use zestmq_tests::options::clogged;
use zestmq_tests::polling::Parked;
use zestmq_tests::sockets::{join, pipeline};
use zestmq_tests::{Place, both_flavours, frames, number, recv};

both_flavours!(
    a_select_loop_loses_nothing_to_cancellation,
    a_permit_keeps_its_room_until_it_is_used_or_dropped,
    a_permit_keeps_its_room_from_a_stream,
    a_router_reserves_for_one_peer,
    a_publisher_reserves_with_every_subscriber,
    a_req_gets_its_permit_when_it_is_its_turn,
    a_permit_whose_peer_has_left_hands_the_message_back,
);

async fn a_select_loop_loses_nothing_to_cancellation() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = pipeline(clogged(), &place).await;
        let mut unsent = VecDeque::from_iter((0..200).map(|n| (n.to_string(), vec![0; 20_000])));
        let mut expected = 0;
        while expected < 200 {
            tokio::select! {
                permit = push.reserve(), if !unsent.is_empty() => {
                    permit.unwrap().send(unsent.pop_front().unwrap()).unwrap();
                }
                message = pull.recv() => {
                    assert_eq!(number(&message.unwrap()[0]), expected);
                    expected += 1;
                }
            }
        }
    }
}

async fn a_permit_keeps_its_room_until_it_is_used_or_dropped() {
    let push = Push::with_options(clogged().send_hwm(2));
    push.connect(Place::inproc()).unwrap();
    let (used, dropped) = (push.reserve().await.unwrap(), push.reserve().await.unwrap());
    assert!(matches!(push.try_send("barging"), Err(SendError::Full(_))));
    let next = Parked::new(push.reserve()).await;
    used.send("first").unwrap();
    assert!(!next.is_woken());
    drop(dropped);
    next.finish().await.unwrap().send("second").unwrap();
    assert_eq!(push.stats().queued().messages(), 2);

    let waiting = Parked::new(push.reserve()).await;
    push.update_options(|it| it.linger(std::time::Duration::ZERO));
    _ = push.close().await;
    assert_eq!(waiting.finish().await.unwrap_err(), Closed);
}

async fn a_permit_keeps_its_room_from_a_stream() {
    let push = Push::with_options(clogged().send_hwm(100));
    push.connect(Place::inproc()).unwrap();
    let permit = push.reserve().await.unwrap();
    assert_eq!((0..200).filter(|_| push.try_send("streamed").is_ok()).count(), 99);
    permit.send("reserved").unwrap();
    assert_eq!(push.stats().queued().messages(), 100);
}

async fn a_router_reserves_for_one_peer() {
    let (router, dealer, place) = (Router::with_options(clogged()), Dealer::new(), Place::tcp());
    router.set_mandatory(true);
    router.connect_as(&place, "late").unwrap();
    router.reserve_for("late").await.unwrap().send(("late", "first")).unwrap();
    let waiting = Parked::new(router.reserve_for("late")).await;
    let unknown = router.reserve_for("unknown").await.unwrap().send(("unknown", "lost"));
    assert!(matches!(unknown, Err(SendError::Unroutable(_))));
    dealer.bind(&place).await.unwrap();
    waiting.finish().await.unwrap().send(("late", "second")).unwrap();
    assert_eq!([recv(&dealer).await, recv(&dealer).await], [frames(["first"]), frames(["second"])]);
}

async fn a_publisher_reserves_with_every_subscriber() {
    let (publisher, subs) = (Pub::with_options(clogged()), [Sub::new(), Sub::new()]);
    publisher.set_nodrop(true);
    for (sub, topic) in subs.iter().zip(["a", "ab"]) {
        sub.subscribe(topic).unwrap();
        join(sub, &publisher, &Place::inproc()).await;
    }
    let permit = publisher.reserve_for("ab").await.unwrap();
    assert!(matches!(publisher.try_send("a"), Err(SendError::Full(_))));
    assert_eq!(permit.send("ab").unwrap().taken(), 2);
    assert_eq!(publisher.try_send("a").unwrap().taken(), 1);
}

async fn a_req_gets_its_permit_when_it_is_its_turn() {
    let (req, rep) = (Req::new(), Rep::new());
    join(&rep, &req, &Place::tcp()).await;
    req.reserve().await.unwrap().send("first").unwrap();
    let waiting = Parked::new(req.reserve()).await;
    rep.send(rep.recv().await.unwrap()).await.unwrap();
    req.recv().await.unwrap();
    waiting.finish().await.unwrap().send("second").unwrap();
    assert_eq!(recv(&rep).await, frames(["second"]));
}

async fn a_permit_whose_peer_has_left_hands_the_message_back() {
    let (push, pull) = (Push::new(), Pull::new());
    join(&push, &pull, &Place::inproc()).await;
    let permit = push.reserve().await.unwrap();
    _ = pull.close().await;
    assert_eq!(permit.send("kept"), Err(SendError::Full("kept".into())));
}
