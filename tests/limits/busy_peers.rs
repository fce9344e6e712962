//! A peer that makes much work for a publisher must not have it all done in one go. With one
//! thread, whatever the test sees half done was left so for the sake of other tasks.

use tokio::task::yield_now;
use zestmq::{Options, Pub};
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{Wire, command};
use zestmq_tests::{Flavour, MIB};

const TOPICS: usize = 50_000;

#[test]
fn the_topics_of_a_departed_peer_are_removed_in_slices() {
    Flavour::CurrentThread.run(|| async {
        let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default()).await;
        let topic = |number: usize| format!("{number:05}");
        let last = topic(TOPICS - 1);
        let requests: Vec<u8> =
            (0..TOPICS).flat_map(|number| command("SUBSCRIBE", topic(number).as_bytes())).collect();
        let mut peer = Wire::connect(endpoint).await.handshake("SUB").await;
        peer.write(&requests).await;
        publisher.wait_for_subscribers(&last, 1).await.unwrap();

        drop(peer);
        let mut turns = 0;
        while publisher.topic_count() > 0 {
            if publisher.topic_count() < TOPICS {
                turns += 1;
                assert_eq!(publisher.try_send(&last).unwrap().taken(), 0);
            }
            yield_now().await;
        }
        assert!(turns >= 3, "{turns}");
    });
}

/// How many turns a publisher leaves to others while a peer that has `topics`, and so all that is
/// cached, asks again and again for what "a" adds to them.
async fn turns_during_searches(topics: Vec<String>) -> usize {
    let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default().send_hwm(0)).await;
    publisher.set_last_value_cache(16 * MIB);
    for number in 0..5_000 {
        publisher.try_send(format!("ab{number:04}")).unwrap();
    }
    let mut peer = Wire::connect(endpoint).await.handshake("SUB").await;
    let subscribe = |topic: &String| command("SUBSCRIBE", topic.as_bytes());
    peer.write(&Vec::from_iter(topics.iter().flat_map(subscribe))).await;
    publisher.wait_for_subscribers("ab4999", 1).await.unwrap();
    let toggles = [command("SUBSCRIBE", b"a"), command("CANCEL", b"a")].concat().repeat(20);
    peer.write(&[toggles, command("SUBSCRIBE", b"z")].concat()).await;

    let mut turns = 0;
    while publisher.try_send("z").unwrap().taken() == 0 {
        turns += usize::from(publisher.stats().unread().messages() > 0);
        yield_now().await;
    }
    turns
}

#[test]
fn requests_that_search_the_cache_skip_what_they_can_and_are_served_in_slices() {
    Flavour::CurrentThread.run(|| async {
        assert_eq!(turns_during_searches(vec!["ab".into()]).await, 0);
        let turns =
            turns_during_searches((0..5_000).map(|it| format!("ab{it:04}")).collect()).await;
        assert!(turns >= 3, "{turns}");
    });
}
