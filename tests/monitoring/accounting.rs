//! `stats()`, and the warning about drops.

use std::fs;
use std::time::{Duration, Instant};

use zestmq::{
    Count, Dealer, DiscardReason, DropReason, Options, Pub, Pull, Push, Rep, Req, Router, Stats,
    XPub, XSub,
};
use zestmq_tests::options::hwm;
use zestmq_tests::sockets::{bound, dialling, subscriber};
use zestmq_tests::traffic::{fill, ledger, numbered, until_unread, waiting};
use zestmq_tests::{Flavour, Place, both_flavours, isolated, number, until};

both_flavours!(
    both_ends_count_messages_and_bytes,
    totals_outlive_the_peer,
    a_publish_counts_once_for_each_subscriber_or_as_unmatched,
    a_router_counts_what_it_cannot_route_or_queue,
    a_rep_counts_replies_that_cannot_go,
    linger_counts_what_it_gives_up,
    a_subscriber_counts_what_it_never_shows,
    an_xpub_counts_what_waits_for_its_application,
    a_req_counts_the_reply_that_waits_for_its_application,
);

fn amount(count: Count) -> (u64, u64) {
    (count.messages(), count.bytes())
}

/// All that was dropped, which must be for this one reason.
#[track_caller]
fn dropped_only_for(reason: DropReason, stats: &Stats) -> (u64, u64) {
    ledger(stats);
    assert_eq!(stats.dropped(), stats.dropped_for(reason), "{stats:?}");
    amount(stats.dropped())
}

async fn both_ends_count_messages_and_bytes() {
    const SIZES: [usize; 6] = [0, 1, 255, 256, 5000, 300_000];
    let all = (6, SIZES.iter().map(|size| 1 + *size as u64).sum());
    for place in Place::all() {
        let push: Push = dialling(&place, hwm(10));
        SIZES.iter().for_each(|&size| push.try_send(numbered(0, size)).unwrap());
        assert_eq!(amount(push.stats().queued()), all);

        let pull: Pull = bound(&place, hwm(10)).await;
        push.flush().await.unwrap();
        until_unread(&pull, 6).await;
        assert_eq!((amount(push.stats().sent()), ledger(&push.stats())), (all, [6, 0, 0]));
        pull.recv().await.unwrap();
        assert_eq!(amount(pull.stats().received()), all);
        assert_eq!(amount(pull.stats().unread()), (all.0 - 1, all.1 - 1));
        assert_eq!(push.peers()[0].stats(), &push.stats());
        assert_eq!(pull.peers()[0].stats(), &pull.stats());
    }
}

async fn totals_outlive_the_peer() {
    let place = Place::inproc();
    let push: Push = bound(&place, hwm(3)).await;
    for round in 1..=3 {
        let pull: Pull = dialling(&place, hwm(2));
        assert_eq!(fill(&push, |_| "1234".into()), 5);
        let report = pull.close().await;
        assert_eq!(amount(report.stats().discarded_for(DiscardReason::Closed)), (2, 8));
        assert!(push.peers().is_empty());
        assert_eq!(amount(push.stats().sent()), (2 * round, 8 * round));
        assert_eq!(
            dropped_only_for(DropReason::Disconnect, &push.stats()),
            (3 * round, 12 * round)
        );
    }
}

async fn a_publish_counts_once_for_each_subscriber_or_as_unmatched() {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, hwm(1)).await;
    let _subscribers = [subscriber(&place, hwm(1), "a"), subscriber(&place, hwm(0), "ab")];
    let outcomes = ["ab", "x", "a", "ab", "a"].map(|topic| {
        let delivery = publisher.try_send(topic).unwrap();
        (delivery.taken(), delivery.missed())
    });
    assert_eq!(outcomes, [(2, 0), (0, 0), (1, 0), (1, 1), (0, 1)]);
    assert_eq!(amount(publisher.stats().unmatched()), (1, 1));
    assert_eq!(dropped_only_for(DropReason::Hwm, &publisher.stats()), (2, 3));
    let ledgers: Vec<_> = publisher.peers().iter().map(|peer| ledger(peer.stats())).collect();
    assert_eq!(ledgers, [[1, 2, 1], [2, 0, 0]]);
}

async fn a_router_counts_what_it_cannot_route_or_queue() {
    let router = Router::with_options(hwm(2));
    router.send(("stranger", "123")).await.unwrap();
    assert_eq!(dropped_only_for(DropReason::Unroutable, &router.stats()), (1, 3));

    router.connect_as(Place::inproc(), "absent").unwrap();
    (0..5).for_each(|_| router.try_send(("absent", "123")).unwrap());
    assert_eq!(dropped_only_for(DropReason::Hwm, router.peers()[0].stats()), (3, 9));

    router.set_mandatory(true);
    assert!(["stranger", "absent"].iter().all(|name| router.try_send((*name, "123")).is_err()));
    assert_eq!(ledger(&router.stats()), [0, 4, 2], "what is handed back is not counted");
}

async fn a_rep_counts_replies_that_cannot_go() {
    let place = Place::inproc();
    let rep: Rep = bound(&place, hwm(1)).await;
    let deaf: Dealer = dialling(&place, hwm(1));
    for _ in 0..5 {
        deaf.send(("", "ask")).await.unwrap();
        rep.recv().await.unwrap();
        rep.send("12").await.unwrap();
    }
    assert_eq!(dropped_only_for(DropReason::Hwm, &rep.stats()), (3, 6));

    deaf.send(("", "ask")).await.unwrap();
    _ = deaf.close().await;
    rep.recv().await.unwrap();
    rep.send("12").await.unwrap();
    assert_eq!(amount(rep.stats().dropped_for(DropReason::Disconnect)), (2, 4));
    assert_eq!(ledger(&rep.stats()), [1, 5, 0]);
}

async fn linger_counts_what_it_gives_up() {
    let nobody = Place::tcp();
    for linger in [Duration::ZERO, Duration::from_millis(5)] {
        let push: Push = dialling(&nobody, hwm(3).linger(linger));
        fill(&push, |_| "12".into());
        push.disconnect(&nobody).unwrap();
        push.flush().await.unwrap();
        assert_eq!(dropped_only_for(DropReason::Linger, &push.stats()), (3, 6));

        push.connect(&nobody).unwrap();
        push.send("12").await.unwrap();
        let report = push.close().await;
        assert_eq!(report.unsent(), 1);
        assert_eq!(dropped_only_for(DropReason::Linger, report.stats()), (4, 8));
    }
}

async fn a_subscriber_counts_what_it_never_shows() {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, Options::default()).await;
    let subscriber = subscriber(&place, Options::default(), "a");
    publisher.publish("a", "12").await.unwrap();
    subscriber.unsubscribe("a").unwrap();
    assert_eq!(waiting(&subscriber), [""; 0]);
    assert_eq!(amount(subscriber.stats().discarded_for(DiscardReason::Unwanted)), (1, 3));
}

async fn an_xpub_counts_what_waits_for_its_application() {
    let place = Place::inproc();
    let publisher: XPub = bound(&place, Options::default()).await;
    let upstream: XSub = dialling(&place, Options::default());
    (0..3).for_each(|_| assert_eq!(upstream.try_send("up").unwrap().taken(), 1));
    assert_eq!(amount(publisher.peers()[0].stats().unread()), (3, 6));
    _ = upstream.close().await;
    publisher.recv().await.unwrap();
    assert_eq!(amount(publisher.stats().unread()), (2, 4));
    let report = publisher.close().await;
    assert_eq!(amount(report.stats().unread()), (0, 0));
    assert_eq!(amount(report.stats().discarded_for(DiscardReason::Closed)), (2, 4));
}

async fn a_req_counts_the_reply_that_waits_for_its_application() {
    let place = Place::inproc();
    let (rep, req): (Rep, Req) = (bound(&place, hwm(1)).await, dialling(&place, hwm(1)));
    req.send("ask").await.unwrap();
    rep.recv().await.unwrap();
    rep.send("12").await.unwrap();
    assert_eq!(amount(req.stats().unread()), (1, 2));
    let report = req.close().await;
    assert_eq!(amount(report.stats().unread()), (0, 0));
    assert_eq!(amount(report.stats().discarded_for(DiscardReason::Closed)), (1, 2));
}

#[test]
fn drops_give_one_warning_a_second_and_the_warnings_add_up() {
    if !isolated("") {
        return;
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::WARN);
    logger.with_writer(log.reopen().unwrap()).init();
    let warnings =
        move || Vec::from_iter(fs::read_to_string(&log).unwrap().lines().map(String::from));

    Flavour::CurrentThread.run(async move || {
        let place = Place::inproc();
        let publisher: Pub = bound(&place, hwm(1)).await;
        let _stopped = subscriber(&place, hwm(1), "");
        let burst = || (0..100).map(|_| publisher.try_send("x").unwrap().missed()).sum::<usize>();

        publisher.set_conflate(true);
        burst();
        assert_eq!(warnings(), [""; 0], "conflating is no cause for alarm");
        publisher.set_conflate(false);

        let (start, mut missed) = (Instant::now(), 0);
        until(|| {
            missed += burst();
            warnings().len() >= 2
        })
        .await;
        missed += burst();
        assert!(warnings().len() as u64 <= 1 + start.elapsed().as_secs());
        let first = &warnings()[0];
        let peer = publisher.peers()[0].id().to_string();
        assert!(["Hwm", place.endpoint(), &peer].iter().all(|it| first.contains(it)), "{first}");

        _ = publisher.close().await;
        let reported = |line: &String| {
            let field = line.split(' ').find_map(|word| word.strip_prefix("dropped="));
            number(field.unwrap().as_bytes())
        };
        until(|| warnings().iter().map(reported).sum::<usize>() == missed).await;
    });
}
