//! Large jobs leave the runtime free for other tasks. With one thread, whatever a test sees half
//! done was left so for their sake.

use std::collections::BTreeSet;

use tokio::task::yield_now;
use zestmq::{Message, Options, Pub, Pull, Push, Sub, Subscription, XPub};
use zestmq_tests::options::curve_pair;
use zestmq_tests::sockets::join;
use zestmq_tests::{Place, both_flavours, payload, until};

const TOPICS: usize = 50_000;

both_flavours!(
    changes_during_a_replay_reach_the_publisher_once,
    large_and_small_sealed_messages_keep_their_order,
    a_large_sealed_message_outlives_its_sender,
);

fn topic(number: usize) -> String {
    format!("{number:05}")
}

fn subscribed_to_many() -> Sub {
    let sub = Sub::new();
    (0..TOPICS).for_each(|number| sub.subscribe(topic(number)).unwrap());
    sub
}

#[test]
fn topics_are_replayed_and_removed_in_slices() {
    zestmq_tests::Flavour::CurrentThread.run(|| async {
        for place in Place::tcp_and_inproc() {
            let (publisher, sub) = (Pub::new(), subscribed_to_many());
            sub.connect(publisher.bind(&place).await.unwrap()).unwrap();
            let mut arrived = 0;
            while publisher.topic_count() < TOPICS {
                let step = publisher.stats().received().messages() - arrived;
                // Over TCP the backstop reads too, on its own thread.
                let is_sliced = step < TOPICS as u64 / 4 || place.endpoint().starts_with("tcp");
                assert!(is_sliced, "{step} topics in one turn");
                arrived += step;
                yield_now().await;
            }
            assert!(arrived > 0, "all came in one turn over {place}");
            drop(sub);
            let mut turns = 0;
            while publisher.topic_count() > 0 {
                turns += usize::from(publisher.topic_count() < TOPICS);
                yield_now().await;
            }
            assert!(turns >= 3, "{turns} over {place}");
        }
    });
}

async fn changes_during_a_replay_reach_the_publisher_once() {
    for place in Place::tcp_and_inproc() {
        let (publisher, sub) = (XPub::new(), subscribed_to_many());
        publisher.set_verbosity(zestmq::Verbosity::Verboser);
        join(&publisher, &sub, &place).await;
        // On either side of wherever the replay has got to.
        let (added, removed) = (["0", "99999"], [topic(0), topic(TOPICS - 1)]);
        added.iter().for_each(|topic| sub.subscribe(topic).unwrap());
        removed.iter().for_each(|topic| sub.unsubscribe(topic).unwrap());
        let wanted = (1..TOPICS - 1).map(topic).chain(added.map(String::from));
        let wanted = BTreeSet::from_iter(wanted.map(String::into_bytes));

        let mut in_force = BTreeSet::new();
        while in_force.len() != wanted.len() || in_force != wanted {
            assert!(match Subscription::parse(&publisher.recv().await.unwrap()).unwrap() {
                Subscription::Subscribe(topic) => in_force.insert(topic.to_vec()),
                Subscription::Cancel(topic) => in_force.remove(topic),
                _ => false,
            });
        }
    }
}

async fn sealed_pipeline() -> (Push, Pull) {
    let [server, client] = curve_pair();
    let push = Push::with_options(Options::default().security(client).linger(None));
    let pull = Pull::with_options(Options::default().security(server));
    join(&pull, &push, &Place::tcp()).await;
    (push, pull)
}

/// The CPU time of this thread, which unlike the clock does not depend on the machine's load.
#[cfg(unix)]
fn cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

#[cfg(unix)]
#[test]
fn no_poll_seals_or_opens_the_whole_of_a_large_message() {
    // Alone in its process, whose CPU time it reads.
    if !zestmq_tests::isolated("") {
        return;
    }
    zestmq_tests::Flavour::CurrentThread.run(|| async {
        let (push, pull) = sealed_pipeline().await;
        let many_frames = Message::from_iter(vec![""; 100_000]);
        for message in [Message::from(payload(32 << 20)), many_frames] {
            let before = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
            push.try_send(message.clone()).unwrap();
            let (mut longest, mut last) = (0.0, cpu_seconds());
            while pull.stats().unread().messages() == 0 {
                tokio::time::sleep(std::time::Duration::from_nanos(1)).await;
                longest = f64::max(longest, cpu_seconds() - last);
                last = cpu_seconds();
            }
            let after = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
            let whole = std::time::Duration::try_from(after - before).unwrap().as_secs_f64();
            // Sealing and opening are each about half of the whole.
            assert!(longest < whole / 4.0, "{longest} s of {whole} s");
            assert!(pull.recv().await.unwrap() == message);
        }
    });
}

async fn large_and_small_sealed_messages_keep_their_order() {
    let (push, pull) = sealed_pipeline().await;
    let sizes = [10, 1 << 20, 0, 300_000, 300_000, 5000, 2 << 20, 10];
    let messages = sizes.map(|size| Message::from((payload(size), payload(size / 2))));
    messages.iter().for_each(|message| push.try_send(message.clone()).unwrap());
    for message in messages {
        assert!(pull.recv().await.unwrap() == message);
    }
}

async fn a_large_sealed_message_outlives_its_sender() {
    let (push, pull) = sealed_pipeline().await;
    pull.update_options(|it| it.recv_hwm(1));
    let messages = [10, 1 << 20].map(|size| Message::from(payload(size)));
    messages.iter().for_each(|message| push.try_send(message.clone()).unwrap());
    drop(push);
    until(|| pull.stats().unread().messages() > 0).await;
    for message in messages {
        assert!(pull.recv().await.unwrap() == message);
    }
}
