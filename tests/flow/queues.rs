//! High-water marks, conflation, `immediate` and `flush`.

use zestmq::{
    Closed, Dealer, DiscardReason, DropReason, Options, Pub, Pull, Push, Router, SendError, kind,
};
use zestmq_tests::options::{hwm, narrow};
use zestmq_tests::polling::{parked, parked_send, would_wait};
use zestmq_tests::sockets::{bound, dialling, subscriber, until_connected};
use zestmq_tests::traffic::{
    expect_numbered, fill, ledger, next, numbered, parts, show, until_unread, waiting,
};
use zestmq_tests::wire::{Wire, WireListener};
use zestmq_tests::{KIB, MIB, Place, both_flavours, number, until};

both_flavours!(
    the_waiting_types_take_exactly_their_hwm,
    the_byte_hwm_counts_headers_and_admits_one_message_past_it,
    zero_means_no_limit,
    a_full_receiver_stops_reading_and_drops_nothing,
    raising_the_send_hwm_releases_a_waiting_send,
    lowering_the_send_hwm_drops_nothing,
    raising_the_receive_hwm_resumes_reading,
    a_conflating_sender_keeps_the_newest_whole_message,
    a_conflating_publisher_never_tears_a_message,
    a_conflating_receiver_keeps_the_newest_of_each_peer,
    conflation_can_start_on_full_queues,
    immediate_queues_only_while_connected,
    flush_waits_for_the_kernel,
    flush_ignores_later_messages,
    flush_ends_when_the_peer_leaves_or_the_socket_closes,
    a_mandatory_send_waits_for_room,
    a_mandatory_send_fails_when_its_full_peer_leaves,
);

fn small(number: usize) -> zestmq::Message {
    numbered(number, 8)
}

async fn the_waiting_types_take_exactly_their_hwm() {
    let nobody = Place::tcp();
    assert_eq!(fill(&dialling::<kind::Push>(&nobody, hwm(7)), small), 7);
    assert_eq!(fill(&dialling::<kind::Dealer>(&nobody, hwm(7)), small), 7);
    assert_eq!(fill(&dialling::<kind::Pair>(&nobody, hwm(7)), small), 7);
    assert_eq!(fill(&dialling::<kind::Push>(&nobody, Options::default()), small), 1000);

    let push: Push = dialling(&nobody, hwm(7));
    push.connect(&nobody).unwrap();
    assert_eq!(fill(&push, small), 14, "each peer has its own");
    assert!(would_wait(push.send("late")).await);
    assert_eq!(ledger(&push.stats()), [0, 0, 14]);
}

async fn the_byte_hwm_counts_headers_and_admits_one_message_past_it() {
    let nobody = Place::tcp();
    for (size, admitted) in [(98, 10), (97, 11), (0, 500), (MIB, 1)] {
        let push: Push = dialling(&nobody, hwm(0).send_hwm_bytes(1000));
        assert_eq!(fill(&push, |_| vec![0; size].into()), admitted);
        assert_eq!(push.stats().queued().bytes(), (admitted * size) as u64);
    }
    let push: Push = dialling(&nobody, Options::default());
    assert_eq!(fill(&push, |_| vec![0; MIB].into()), 64);
}

async fn zero_means_no_limit() {
    let (place, unlimited) = (Place::inproc(), hwm(0).send_hwm_bytes(0).recv_hwm_bytes(0));
    let frame = zestmq::Bytes::from(vec![0; MIB]);
    let push: Push = dialling(&place, unlimited.clone());
    (0..5000).for_each(|_| push.try_send(&frame).unwrap());
    let pull: Pull = bound(&place, unlimited).await;
    assert_eq!(pull.stats().unread().bytes(), 5000 * MIB as u64);
}

/// Queues far more than `limits` let the receiver hold, and waits until it holds that much.
async fn backlog(place: &Place, limits: Options, count: usize) -> (Push, Pull) {
    let pull: Pull = bound(place, narrow(limits)).await;
    let push: Push = dialling(place, narrow(hwm(0)));
    (0..count).for_each(|number| push.try_send(numbered(number, KIB)).unwrap());
    until(|| pull.stats().unread().messages() >= 10).await;
    (push, pull)
}

async fn a_full_receiver_stops_reading_and_drops_nothing() {
    for (limits, most) in [(hwm(10), 15), (hwm(0).recv_hwm_bytes(10 * KIB), 21)] {
        for place in Place::all() {
            let (push, pull) = backlog(&place, limits.clone(), 1000).await;
            for number in 0..1000 {
                tokio::task::yield_now().await;
                let unread = pull.stats().unread().messages();
                assert!(unread <= most, "{unread} unread over {place}");
                expect_numbered(&pull, [number], KIB).await;
            }
            push.flush().await.unwrap();
            assert_eq!(ledger(&push.stats()), [1000, 0, 0]);
        }
    }
}

async fn raising_the_send_hwm_releases_a_waiting_send() {
    let nobody = Place::tcp();
    for (low, high) in [(hwm(2), hwm(3)), (hwm(0).send_hwm_bytes(26), hwm(0).send_hwm_bytes(39))] {
        let push: Push = dialling(&nobody, low);
        assert_eq!(fill(&push, small), 2);
        let sending = parked_send(&push, small(2)).await;
        push.update_options(|_| high);
        sending.await.unwrap().unwrap();
        assert_eq!(fill(&push, small), 0);
    }
}

async fn lowering_the_send_hwm_drops_nothing() {
    for place in Place::all() {
        let push: Push = dialling(&place, hwm(100));
        (0..50).for_each(|number| push.try_send(small(number)).unwrap());
        push.update_options(|it| it.send_hwm(5));
        let sending = parked_send(&push, small(50)).await;
        expect_numbered(&bound::<kind::Pull>(&place, hwm(1)).await, 0..=50, 8).await;
        sending.await.unwrap().unwrap();
    }
}

async fn raising_the_receive_hwm_resumes_reading() {
    for place in Place::all() {
        let (_push, pull) = backlog(&place, hwm(10), 500).await;
        pull.update_options(|_| hwm(500));
        until_unread(&pull, 500).await;
        pull.update_options(|_| hwm(1));
        expect_numbered(&pull, 0..500, KIB).await;
    }
}

async fn a_conflating_sender_keeps_the_newest_whole_message() {
    for place in Place::all() {
        let push: Push = dialling(&place, hwm(1));
        push.set_conflate(true);
        (0..100).for_each(|number| push.try_send(numbered(number, 100 * number)).unwrap());
        assert_eq!(ledger(&push.stats()), [0, 99, 1]);
        assert_eq!(push.stats().dropped_for(DropReason::Conflated).messages(), 99);
        expect_numbered(&bound::<kind::Pull>(&place, hwm(1)).await, [99], 9900).await;
    }
}

async fn a_conflating_publisher_never_tears_a_message() {
    const SIZE: usize = 100 * KIB;
    for place in Place::all() {
        let publisher: Pub = bound(&place, narrow(hwm(1))).await;
        publisher.set_conflate(true);
        let slow = subscriber(&place, narrow(hwm(1)), "");
        publisher.wait_for_subscribers("", 1).await.unwrap();
        for number in 0..200 {
            assert_eq!(publisher.send(numbered(number, SIZE)).await.unwrap().taken(), 1);
            assert!(publisher.stats().queued().messages() <= 2, "one under way, and the newest");
            tokio::task::yield_now().await;
        }
        let mut seen = Vec::new();
        while seen.last() != Some(&199) {
            let message = slow.recv().await.unwrap();
            seen.push(number(&message[0]));
            assert_eq!(message, numbered(number(&message[0]), SIZE));
        }
        assert!(seen.len() < 20 && seen.is_sorted(), "{seen:?}");
        publisher.flush().await.unwrap();
        assert_eq!(ledger(&publisher.stats()), [seen.len() as u64, 200 - seen.len() as u64, 0]);
    }
}

async fn a_conflating_receiver_keeps_the_newest_of_each_peer() {
    for place in Place::all() {
        let pull: Pull = bound(&place, hwm(1)).await;
        pull.set_conflate(true);
        for name in ["a", "b"] {
            let push: Push = dialling(&place, hwm(1));
            for number in 0..100 {
                push.send([name, "", &number.to_string()]).await.unwrap();
            }
            _ = push.close().await;
        }
        until(|| pull.stats().received().messages() == 200).await;
        let mut newest = waiting(&pull);
        newest.sort();
        assert_eq!(newest, ["a||99", "b||99"]);
        assert_eq!(pull.stats().discarded_for(DiscardReason::Conflated).messages(), 198);
    }
}

async fn conflation_can_start_on_full_queues() {
    let push: Push = dialling(Place::inproc(), hwm(3));
    fill(&push, small);
    let sending = parked_send(&push, "newest").await;
    push.set_conflate(true);
    sending.await.unwrap().unwrap();
    assert_eq!(ledger(&push.stats()), [0, 3, 1]);
    for dropped in [23, 43] {
        (0..20).for_each(|_| push.try_send("newer").unwrap());
        assert_eq!(ledger(&push.stats()), [0, dropped, 1]);
    }

    for place in Place::all() {
        let (_push, pull) = backlog(&place, hwm(10), 500).await;
        pull.set_conflate(true);
        until(|| pull.stats().received().messages() == 500).await;
        expect_numbered(&pull, [499], KIB).await;
    }
}

async fn immediate_queues_only_while_connected() {
    let place = Place::ipc();
    let push: Push = dialling(&place, narrow(hwm(5)).immediate(true));
    let sending = parked_send(&push, "first").await;
    let listener = WireListener::bind(&place).await;
    let silent = listener.accept().await;
    assert_eq!(fill(&push, small), 0, "a handshake under way does not count");

    let mut peer = silent.handshake("PULL").await;
    sending.await.unwrap().unwrap();
    assert_eq!(show(peer.recv().await), "first");
    push.flush().await.unwrap();
    assert_eq!(fill(&push, |number| numbered(number, MIB)), 5);
    drop(peer);
    push.flush().await.unwrap();
    assert_eq!(ledger(&push.stats()), [1, 5, 0]);
    assert_eq!(push.stats().dropped_for(DropReason::Disconnect).messages(), 5);
    assert_eq!(fill(&push, small), 0);
}

/// A PUSH with three messages queued, each far larger than the kernel holds.
async fn stuck() -> (Push, Wire) {
    let place = Place::ipc();
    let push: Push = bound(&place, narrow(hwm(10)).linger(std::time::Duration::ZERO)).await;
    let peer = Wire::connect(&place).await.handshake("PULL").await;
    for number in 0..3 {
        push.send(numbered(number, MIB)).await.unwrap();
    }
    (push, peer)
}

async fn parked_flush(push: &Push) -> tokio::task::JoinHandle<Result<(), Closed>> {
    let push = push.clone();
    parked(async move { push.flush().await }).await
}

async fn flush_waits_for_the_kernel() {
    assert!(!would_wait(Push::new().flush()).await);
    let (push, mut peer) = stuck().await;
    let flushing = parked_flush(&push).await;
    for _ in 0..3 {
        assert!(would_wait(push.flush()).await && !flushing.is_finished());
        peer.recv().await;
    }
    flushing.await.unwrap().unwrap();
    assert_eq!(ledger(&push.stats()), [3, 0, 0]);
}

async fn flush_ignores_later_messages() {
    let (push, mut peer) = stuck().await;
    let flushing = parked_flush(&push).await;
    push.send(numbered(3, MIB)).await.unwrap();
    for _ in 0..3 {
        peer.recv().await;
    }
    flushing.await.unwrap().unwrap();
    assert_eq!(ledger(&push.stats()), [3, 0, 1]);
}

async fn flush_ends_when_the_peer_leaves_or_the_socket_closes() {
    let (push, peer) = stuck().await;
    let flushing = parked_flush(&push).await;
    drop(peer);
    flushing.await.unwrap().unwrap();
    assert_eq!(ledger(&push.stats()), [0, 1, 2], "what was never written waits for another peer");

    let (push, _peer) = stuck().await;
    let flushing = parked_flush(&push).await;
    assert_eq!(push.close().await.unsent(), 3);
    assert_eq!(flushing.await.unwrap(), Err(Closed));
}

/// A mandatory ROUTER, and its peer `slow`, which has one message unread and four to come.
async fn full_route(place: &Place) -> (Router, Dealer) {
    let router: Router = bound(place, narrow(hwm(4))).await;
    router.set_mandatory(true);
    let dealer = Dealer::with_options(narrow(hwm(1)));
    dealer.set_routing_id("slow").unwrap();
    dealer.connect(place).unwrap();
    until_connected(&router, 1).await;
    let job = |_| ("slow", vec![0; MIB]).into();
    router.send(job(0)).await.unwrap();
    router.flush().await.unwrap();
    until_unread(&dealer, 1).await;
    assert_eq!(fill(&router, job), 4);
    (router, dealer)
}

async fn a_mandatory_send_waits_for_room() {
    for place in Place::all() {
        let (router, dealer) = full_route(&place).await;
        let sending = parked_send(&router, ("slow", "last")).await;
        for _ in 0..5 {
            assert_eq!(dealer.recv().await.unwrap().byte_len(), MIB);
        }
        assert_eq!(next(&dealer).await, "last");
        sending.await.unwrap().unwrap();
    }
}

async fn a_mandatory_send_fails_when_its_full_peer_leaves() {
    for place in Place::all() {
        let (router, dealer) = full_route(&place).await;
        let sending = parked_send(&router, ("slow", "last")).await;
        drop(dealer);
        assert_eq!(sending.await.unwrap(), Err(SendError::Unroutable(parts("slow|last"))));
    }
}
