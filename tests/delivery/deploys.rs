//! A receiver closes in good order, is killed, or was never up.

use zestmq::{Cause, ConfirmError, Dealer, DropReason, Pull, Push, Rep, Req, RequestError, Router};
use zestmq_tests::events::{connect_failed, disconnected};
use zestmq_tests::relay::Fault;
use zestmq_tests::{Flavour, both_flavours, until};

use crate::*;

both_flavours!(
    a_slow_collector_is_redeployed_three_times,
    two_workers_are_replaced,
    a_request_that_was_not_taken_goes_to_another_server,
    a_named_peer_leaves_its_messages_to_its_successor,
    messages_for_a_successor_may_expire_first,
    a_successor_that_takes_over_at_once_inherits_too,
    a_closing_router_gives_a_stranger_nothing,
    a_req_never_gets_the_reply_to_its_predecessor,
    what_a_killed_receiver_may_have_taken_is_counted_or_sent_again,
    a_proxy_that_takes_no_more_requests_still_passes_on_replies,
    a_request_fails_when_nobody_listens_any_more,
    a_worker_that_is_down_strands_no_job,
    messages_that_come_back_still_expire,
);

const TOTAL: usize = 20_000;

async fn a_slow_collector_is_redeployed_three_times() {
    for (place, collector_binds) in
        Place::tcp_and_ipc().iter().flat_map(|it| [(it, true), (it, false)])
    {
        let push: Push = if collector_binds {
            dialling(place, patient())
        } else {
            bound(place, patient()).await
        };
        let collecting = async {
            for part in 0..4 {
                let pull: Pull = if collector_binds {
                    bound(place, patient()).await
                } else {
                    dialling(place, patient())
                };
                expect(&pull, part * TOTAL / 4..(part + 1) * TOTAL / 4).await;
                until(|| part == 3 || pull.stats().unread().messages() > 0).await;
                let mut events = push.events();
                let stats = pull.close().await.stats().clone();
                assert_eq!(stats.returned(), stats.discarded().messages());
                // A successor that came before the sender had heard the goodbye would get newer messages first.
                disconnected(&mut events).await;
            }
        };
        tokio::join!(send_all(&push, 0..TOTAL, 50), collecting);
        push.confirmed().await.unwrap();
        let report = push.close().await;
        assert_eq!((report.unconfirmed(), report.stats().sent().messages()), (0, TOTAL as u64));
    }
}

async fn two_workers_are_replaced() {
    let place = Place::tcp();
    let push: Push = bound(&place, patient()).await;
    let done = std::cell::RefCell::new(Vec::new());
    let work = async |jobs| {
        let pull: Pull = dialling(&place, patient());
        for _ in 0..jobs {
            let job = next(&pull).await;
            done.borrow_mut().push(job);
        }
        _ = pull.close().await;
    };
    let succession = async |first| {
        work(first).await;
        work(TOTAL / 2 - first).await;
    };
    tokio::join!(send_all(&push, 0..TOTAL, 50), succession(1000), succession(3000));
    done.borrow_mut().sort_unstable();
    assert_eq!(done.take(), Vec::from_iter(0..TOTAL));
    push.confirmed().await.unwrap();
}

async fn a_request_that_was_not_taken_goes_to_another_server() {
    let place = Place::tcp();
    let req: Req = bound(&place, patient()).await;
    let first: Rep = dialling(&place, patient());
    let serving = async {
        until(|| first.stats().unread().messages() == 1).await;
        _ = first.close().await;
        let second: Rep = dialling(&place, patient());
        second.send(second.recv().await.unwrap()).await.unwrap();
        second
    };
    assert_eq!(&tokio::join!(req.request("ask"), serving).0.unwrap()[0], b"ask");
}

fn named<K: zestmq::kind::Addressable>(name: &str, place: &Place) -> Socket<K> {
    let socket = Socket::with_options(patient());
    socket.set_routing_id(name).unwrap();
    socket.connect(place).unwrap();
    socket
}

async fn a_named_peer_leaves_its_messages_to_its_successor() {
    let place = Place::tcp();
    let router: Router = bound(&place, patient()).await;
    let (mut events, first) = (router.events(), named::<zestmq::kind::Dealer>("worker", &place));
    router.wait_for_peers(1).await.unwrap();
    for number in 0..10 {
        router.send(("worker", number.to_string(), "")).await.unwrap();
    }
    expect(&first, 0..4).await;
    _ = first.close().await;
    disconnected(&mut events).await;
    let stranger: Dealer = named("other", &place);
    stranger.wait_for_peers(1).await.unwrap();
    expect(&named::<zestmq::kind::Dealer>("worker", &place), 4..10).await;
    assert_eq!(stranger.stats().received().messages(), 0);
}

async fn messages_for_a_successor_may_expire_first() {
    let place = Place::tcp();
    let router: Router = bound(&place, patient().send_expiry(Duration::from_millis(500))).await;
    let first: Dealer = named("worker", &place);
    first.wait_for_peers(1).await.unwrap();
    router.send(("worker", "0", "")).await.unwrap();
    router.flush().await.unwrap();
    _ = first.close().await;
    until(|| router.stats().dropped_for(DropReason::Expired).messages() == 1).await;
    assert_eq!(router.stats().absent_bytes(), 0);
    let second: Dealer = named("worker", &place);
    send_all(&second, 0..1, 0).await;
    expect(&router, 0..1).await;
}

async fn a_successor_that_takes_over_at_once_inherits_too() {
    let place = Place::tcp();
    let router: Router = bound(&place, patient().resend_unconfirmed(true)).await;
    router.set_handover(true);
    let first = Dealer::with_options(patient().redial_interval(None));
    first.set_routing_id("worker").unwrap();
    first.connect(&place).unwrap();
    router.wait_for_peers(1).await.unwrap();
    router.send(("worker", "0", "")).await.unwrap();
    until(|| first.stats().unread().messages() == 1).await;
    expect(&named::<zestmq::kind::Dealer>("worker", &place), 0..1).await;
}

async fn a_closing_router_gives_a_stranger_nothing() {
    let (place, [first, stranger]) =
        (Place::tcp(), [(); 2].map(|()| Dealer::with_options(patient())));
    first.set_routing_id("worker").unwrap();
    first.bind(&place).await.unwrap();
    let router: Router = dialling(&place, patient().linger(None));
    router.wait_for_peers(1).await.unwrap();
    let mut events = router.events();
    router.send(("worker", "private")).await.unwrap();
    router.flush().await.unwrap();
    _ = first.close().await;
    disconnected(&mut events).await;
    let (report, bind) = tokio::join!(router.close(), stranger.bind(&place));
    assert_eq!(
        (report.unsent(), bind.is_ok(), stranger.stats().received().messages()),
        (1, true, 0)
    );
}

async fn a_req_never_gets_the_reply_to_its_predecessor() {
    let place = Place::tcp();
    let router: Router = bound(&place, patient()).await;
    let (relay, first) =
        (Relay::to(&place).await, Req::with_options(patient().redial_interval(None)));
    first.set_routing_id("asker").unwrap();
    first.connect(relay.endpoint()).unwrap();
    first.send("first").await.unwrap();
    let request = router.recv().await.unwrap();
    relay.cut();
    until(|| router.stats().absent_peers() == 1).await;
    router.send(request).await.unwrap();
    let second: Req = named("asker", &place);
    let answering = async { router.send(router.recv().await.unwrap()).await.unwrap() };
    assert_eq!(&tokio::join!(second.request("second"), answering).0.unwrap()[0], b"second");
    assert_eq!(router.stats().dropped_for(DropReason::Disconnect).messages(), 1);
}

async fn what_a_killed_receiver_may_have_taken_is_counted_or_sent_again() {
    for resends in [false, true] {
        let place = Place::tcp();
        let push: Push =
            bound(&place, impatient().resend_unconfirmed(resends).send_buffer(4 * KIB)).await;
        let (relay, mut events) = (Relay::to(&place).await, push.events());
        let doomed: Pull = dialling(relay.endpoint(), patient());
        send_all(&push, 0..10, 0).await;
        expect(&doomed, 0..4).await;
        until(|| push.stats().pending() == 6 && push.stats().queued().messages() == 0).await;
        relay.set_both(Fault::Stall);
        send_all(&push, 10..300, 50 * KIB).await;
        let _port = relay.close();
        let ended = wait_for(&mut events, |kind| matches!(kind, EventKind::SessionEnded(_))).await;
        assert!(matches!(ended.cause(), Some(Cause::SessionTimeout)), "{ended}");

        let lost = if resends { 0 } else { unconfirmed(&mut events).await };
        assert!(resends || (6..200).contains(&lost), "{lost}");
        let successor: Pull = dialling(&place, patient());
        expect(&successor, 4 + lost as usize..300).await;
        match push.confirmed().await {
            Err(ConfirmError::Lost { dropped: 0, unconfirmed, .. }) => {
                assert_eq!(unconfirmed, lost)
            }
            outcome => assert_eq!((outcome, lost), (Ok(()), 0)),
        }
        assert_eq!(push.confirmed().await, Ok(()), "a loss is reported once");
        assert_eq!(push.close().await.unconfirmed(), lost);
    }
}

async fn a_proxy_that_takes_no_more_requests_still_passes_on_replies() {
    let (front, back) = (Place::tcp(), Place::tcp());
    let (router, dealer): (Router, Dealer) =
        (bound(&front, patient()).await, bound(&back, patient()).await);
    let (client, worker): (Req, Rep) = (dialling(&front, patient()), dialling(&back, patient()));
    let proxy = zestmq::Proxy::new(&router, &dealer);
    let exchange = async {
        send_all(&client, 7..8, 0).await;
        let request = worker.recv().await.unwrap();
        router.stop_receiving();
        worker.send(request).await.unwrap();
        expect(&client, 7..8).await;
        dealer.stop_receiving();
    };
    tokio::join!(proxy.run(), exchange);
}

async fn a_request_fails_when_nobody_listens_any_more() {
    let (req, rep) = (Req::with_options(patient()), Rep::with_options(patient()));
    let relay = relayed(&req, &rep).await;
    let dying = async {
        rep.recv().await.unwrap();
        relay.close()
    };
    assert_eq!(tokio::join!(req.request("ask"), dying).0, Err(RequestError::Disconnected));
}

async fn a_worker_that_is_down_strands_no_job() {
    let (down, up) = (Place::tcp(), Place::tcp());
    let push: Push = dialling(&down, Options::default());
    let mut events = push.events();
    push.connect(&up).unwrap();
    send_all(&push, 0..2000, 0).await;
    connect_failed(&mut events).await;
    let pull: Pull = bound(&up, Options::default()).await;
    let reading = async {
        let mut jobs = Vec::new();
        while jobs.len() < 3000 {
            jobs.push(next(&pull).await);
        }
        jobs.sort_unstable();
        assert_eq!(jobs, Vec::from_iter(0..3000));
    };
    let sending = async {
        send_all(&push, 2000..3000, 0).await;
        assert_eq!(push.close().await.unsent(), 0);
    };
    tokio::join!(reading, sending);
}

async fn messages_that_come_back_still_expire() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient()).await;
    let push: Push = dialling(&place, patient().send_expiry(Duration::from_secs(1)));
    push.wait_for_peers(1).await.unwrap();
    send_all(&push, 0..5, 0).await;
    push.flush().await.unwrap();
    _ = pull.close().await;
    until(|| push.stats().dropped_for(DropReason::Expired).messages() == 5).await;
    assert_eq!(push.stats().sent().messages(), 0);
}

#[test]
fn a_receiver_that_ends_with_its_runtime_hands_back() {
    for flavour in [Flavour::CurrentThread, Flavour::MultiThread] {
        let push = zestmq::blocking::Push::with_options(patient());
        let endpoint = push.bind("tcp://127.0.0.1:0").unwrap();
        let (sender, address) = (push.clone(), endpoint.clone());
        flavour.run(move || async move {
            let pull: Pull = dialling(address, patient());
            send_all(&sender, 0..6, 0).await;
            expect(&pull, 0..2).await;
            // It is dropped with the runtime's other tasks, in any order.
            tokio::spawn(async move {
                let _held = pull;
                std::future::pending::<()>().await
            });
        });
        flavour.run(move || async move {
            expect(&dialling::<zestmq::kind::Pull>(endpoint, patient()), 2..6).await;
            assert_eq!(push.stats().unconfirmed(), 0);
        });
    }
}
