//! Nodrop, staged records, waiting for subscribers, and manual approval.

use zestmq::{Approval, ApprovalError, Closed, Limit, Options, Pub, SendError, Sub, XPub, XSub};
use zestmq_tests::options::{hwm, narrow};
use zestmq_tests::polling::{parked, parked_send, would_wait};
use zestmq_tests::sockets::{bound, dialling, subscriber};
use zestmq_tests::traffic::{expect_numbered, fill, ledger, next, numbered, parts, waiting};
use zestmq_tests::{MIB, Place, both_flavours};

both_flavours!(
    nodrop_gives_a_message_to_all_or_to_none,
    nodrop_loses_nothing_to_slow_subscribers,
    a_nodrop_send_goes_on_once_nobody_is_in_its_way,
    a_record_is_invisible_until_its_commit,
    a_refused_record_leaves_nothing,
    waiting_for_subscribers_counts_matching_peers,
    requests_can_be_decided_in_any_order,
    approval_says_why_it_failed,
    an_unread_xpub_holds_back_upstream_messages,
);

/// A nodrop publisher, a subscriber of `a` with no room left, and an idle subscriber of everything.
async fn blocked(cache: usize) -> (Pub, Sub, Sub) {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, hwm(2)).await;
    publisher.set_nodrop(true);
    publisher.set_last_value_cache(cache);
    let (full, idle) = (subscriber(&place, hwm(1), "a"), subscriber(&place, hwm(0), ""));
    assert_eq!(fill(&publisher, |_| "a".into()), 3);
    assert_eq!(waiting(&idle).len(), 3);
    (publisher, full, idle)
}

async fn nodrop_gives_a_message_to_all_or_to_none() {
    let (publisher, full, idle) = blocked(0).await;
    assert!(would_wait(publisher.publish("a", "cancelled")).await);
    let sending = parked_send(&publisher, ("a", "awaited")).await;
    assert_eq!(publisher.publish("b", "unaffected").await.unwrap().taken(), 1);
    assert_eq!(waiting(&idle), ["b|unaffected"]);

    assert_eq!(next(&full).await, "a");
    assert_eq!(sending.await.unwrap().unwrap().taken(), 2);
    assert_eq!(waiting(&full), ["a", "a", "a|awaited"]);
    assert_eq!(waiting(&idle), ["a|awaited"]);
    assert_eq!(ledger(&publisher.stats()), [9, 0, 0]);
}

async fn nodrop_loses_nothing_to_slow_subscribers() {
    for place in Place::all() {
        let publisher: Pub = bound(&place, narrow(hwm(3))).await;
        publisher.set_nodrop(true);
        let readers = [1, 10, 1000].map(|mark| {
            let subscriber = subscriber(&place, narrow(hwm(mark)), "");
            tokio::spawn(async move { expect_numbered(&subscriber, 0..600, 300).await })
        });
        publisher.wait_for_subscribers("", 3).await.unwrap();
        for number in 0..600 {
            assert_eq!(publisher.send(numbered(number, 300)).await.unwrap().taken(), 3);
        }
        futures::future::try_join_all(readers).await.unwrap();
    }
}

async fn a_nodrop_send_goes_on_once_nobody_is_in_its_way() {
    type Release = fn(&Pub, &Sub);
    let releases: [(Release, _); 5] = [
        (|_, full| full.unsubscribe("a").unwrap(), (1, 0)),
        (|_, full| full.disconnect(full.peers()[0].endpoint()).unwrap(), (1, 0)),
        (|publisher, _| publisher.set_nodrop(false), (1, 1)),
        (|publisher, _| publisher.update_options(|_| hwm(3)), (2, 0)),
        (|_, full| full.update_options(|_| hwm(2)), (2, 0)),
    ];
    for cache in [0, MIB] {
        for (release, outcome) in releases {
            let (publisher, full, idle) = blocked(cache).await;
            let sending = parked_send(&publisher, ("a", "awaited")).await;
            release(&publisher, &full);
            let delivery = sending.await.unwrap().unwrap();
            assert_eq!((delivery.taken(), delivery.missed()), outcome);
            assert_eq!(waiting(&idle), ["a|awaited"]);
        }
    }
}

async fn a_record_is_invisible_until_its_commit() {
    for place in Place::all() {
        let publisher: Pub = bound(&place, Options::default()).await;
        let subscriber = subscriber(&place, Options::default(), "");
        publisher.wait_for_subscribers("", 1).await.unwrap();

        let (first, second) = (publisher.stage("first").part("1"), publisher.stage("second"));
        drop(publisher.stage("abandoned").part("1"));
        publisher.publish("between", "1").await.unwrap();
        assert_eq!(second.part("").part("2").try_commit().unwrap().taken(), 1);
        assert_eq!(first.part("2").commit().await.unwrap().taken(), 1);
        for expected in ["between|1", "second||2", "first|1|2"] {
            assert_eq!(next(&subscriber).await, expected);
        }
    }
}

async fn a_refused_record_leaves_nothing() {
    let (publisher, full, idle) = blocked(MIB).await;
    let record = || publisher.stage("a").part("1").part("2");
    assert_eq!(record().try_commit(), Err(SendError::Full(parts("a|1|2"))));
    assert!(would_wait(record().commit()).await);
    assert_eq!(waiting(&full).len(), 3);
    publisher.update_options(|_| hwm(2).max_frames(2));
    assert_eq!(record().commit().await, Err(SendError::TooLarge(parts("a|1|2"), Limit::Frames(2))));

    assert_eq!([waiting(&full), waiting(&idle)].concat(), [""; 0]);
    full.unsubscribe("a").and(full.subscribe("a")).unwrap();
    assert_eq!(waiting(&full), ["a"], "the cache has the last message that was accepted");
}

async fn waiting_for_subscribers_counts_matching_peers() {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, Options::default()).await;
    assert!(!would_wait(publisher.wait_for_subscribers("ab", 0)).await);
    let wait_for = |count| {
        let publisher = publisher.clone();
        parked(async move { publisher.wait_for_subscribers("ab", count).await })
    };

    let twice = subscriber(&place, Options::default(), "a");
    twice.subscribe("ab").unwrap();
    let other = subscriber(&place, Options::default(), "abc");
    let second = wait_for(2).await;
    other.subscribe("").unwrap();
    second.await.unwrap().unwrap();

    _ = twice.close().await;
    let never = wait_for(2).await;
    _ = publisher.close().await;
    assert_eq!(never.await.unwrap(), Err(Closed));
}

async fn requests_can_be_decided_in_any_order() {
    for place in Place::all() {
        let publisher: XPub = bound(&place, Options::default()).await;
        publisher.set_approval(Approval::Manual);
        let ask = async || {
            let subscriber = subscriber(&place, Options::default(), "");
            (subscriber, publisher.recv().await.unwrap().peer().unwrap())
        };
        let ((alice, alice_id), (bob, bob_id)) = (ask().await, ask().await);
        assert!(would_wait(publisher.wait_for_subscribers("", 1)).await);

        for (peer, topic) in [(bob_id, "b"), (alice_id, "a"), (bob_id, "c"), (alice_id, "c")] {
            publisher.approve(peer, topic).unwrap();
        }
        publisher.reject(alice_id, "c").unwrap();
        for topic in ["c", "b", "a"] {
            assert_eq!(publisher.send(topic).await.unwrap().taken(), 1);
        }
        assert_eq!([next(&alice).await, next(&bob).await, next(&bob).await], ["a", "c", "b"]);
    }
}

async fn approval_says_why_it_failed() {
    let place = Place::inproc();
    let publisher: XPub = bound(&place, Options::default().max_subscriptions(1)).await;
    let subscriber = subscriber(&place, Options::default(), "a");
    let peer = publisher.recv().await.unwrap().peer().unwrap();
    assert_eq!(publisher.approve(peer, "b"), Err(ApprovalError::NotManual));
    publisher.set_approval(Approval::Manual);
    assert_eq!(publisher.approve(peer, "b"), Err(ApprovalError::Limit(Limit::Subscriptions(1))));
    _ = subscriber.close().await;
    assert_eq!(publisher.reject(peer, "a"), Err(ApprovalError::UnknownPeer));
}

async fn an_unread_xpub_holds_back_upstream_messages() {
    let place = Place::inproc();
    let publisher: XPub = bound(&place, hwm(2)).await;
    let upstream: XSub = dialling(&place, hwm(2));
    let taken: usize = (0..100).map(|n| upstream.try_send(numbered(n, 0)).unwrap().taken()).sum();
    assert!((4..=6).contains(&taken), "{taken} taken");
    assert_eq!(upstream.stats().dropped().messages(), 100 - taken as u64);
    expect_numbered(&publisher, 0..taken, 0).await;
}
