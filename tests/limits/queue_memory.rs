//! What queues cost, measured on the heap of a process that runs one test.

use zestmq::{Message, Pub, Pull, Push};
use zestmq_tests::options::hwm;
use zestmq_tests::sockets::{bound, dialling, subscriber};
use zestmq_tests::traffic::{expect_numbered, next, numbered, until_unread};
use zestmq_tests::{Flavour, KIB, MIB, Place, isolated, until};

use crate::usage::HEAP;

/// The process keeps this much of the buffers that sockets have finished with.
const RECYCLED: usize = 8 * MIB;

fn alone<F: Future<Output = ()>>(test: impl FnOnce(usize) -> F + Send + 'static) {
    if isolated("") {
        Flavour::CurrentThread.run(|| test(HEAP.current_usage()));
    }
}

#[track_caller]
fn assert_grown_less_than(limit: usize, baseline: usize) {
    let growth = HEAP.current_usage().saturating_sub(baseline);
    assert!(growth < limit, "the heap grew by {growth} bytes");
}

#[test]
fn a_huge_hwm_allocates_nothing_up_front() {
    alone(async |baseline| {
        let huge = hwm(usize::MAX).send_hwm_bytes(usize::MAX).recv_hwm_bytes(usize::MAX);
        for place in Place::all() {
            let pull: Pull = bound(&place, huge.clone()).await;
            let push: Push = dialling(&place, huge.clone());
            push.send("small").await.unwrap();
            assert_eq!(next(&pull).await, "small");
            assert_grown_less_than(MIB, baseline);
        }
    });
}

#[test]
fn memory_falls_back_after_a_backlog_drains() {
    const BACKLOG: usize = 40 * MIB;
    alone(async |baseline| {
        for (place, size) in [(Place::tcp(), 500), (Place::ipc(), 20_000), (Place::inproc(), 2000)]
        {
            let count = BACKLOG / size;
            let push: Push = dialling(&place, hwm(0));
            (0..count).for_each(|number| push.try_send(numbered(number, size)).unwrap());
            assert!(HEAP.current_usage() > baseline + BACKLOG);
            assert_grown_less_than(BACKLOG * 5 / 4 + RECYCLED, baseline);

            let pull: Pull = bound(&place, hwm(0)).await;
            until_unread(&pull, count as u64).await;
            expect_numbered(&pull, 0..count, size).await;
            push.confirmed().await.unwrap();
            assert_grown_less_than(RECYCLED + MIB, baseline);
        }
    });
}

#[test]
fn a_backlog_that_came_one_message_at_a_time_takes_little_more_than_its_bytes() {
    const BACKLOG: usize = 24 * MIB;
    alone(async |baseline| {
        let place = Place::tcp();
        let pull: Pull = bound(&place, hwm(0)).await;
        let push: Push = dialling(&place, hwm(0));
        // The sender's copies all refer to this, so only the receiver's count.
        let samples = zestmq::Bytes::from(vec![7; 70 * KIB]);
        for number in 0..BACKLOG / samples.len() {
            // After a smaller frame, the reader takes each large one in a single read.
            let size = if number % 50 == 0 { 32 * KIB } else { samples.len() };
            push.send(samples.slice(..size)).await.unwrap();
            until_unread(&pull, number as u64 + 1).await;
        }
        assert_grown_less_than(BACKLOG * 5 / 4, baseline);
    });
}

#[test]
fn a_stopped_subscriber_holds_no_more_than_the_hwm() {
    const MARK: usize = 4 * MIB;
    alone(async |baseline| {
        let place = Place::ipc();
        let publisher: Pub = bound(&place, hwm(0).send_hwm_bytes(MARK)).await;
        let stopped = subscriber(&place, hwm(0).recv_hwm_bytes(MARK), "");
        publisher.wait_for_subscribers("", 1).await.unwrap();
        for number in 0..20_000 {
            let size = [100, 3000, 5000, 20_000][number % 4];
            publisher.send(numbered(number, size)).await.unwrap();
            assert_grown_less_than(3 * MARK, baseline);
        }
        assert!(publisher.stats().dropped().bytes() > 20 * MARK as u64);
        until(|| stopped.stats().unread().bytes() > MARK as u64 / 2).await;
    });
}

#[test]
fn the_last_value_cache_keeps_to_its_size() {
    alone(async |baseline| {
        let publisher = Pub::new();
        publisher.set_last_value_cache(MIB);
        for size in [0, 100, 5000] {
            for topic in 0..10_000 {
                publisher.try_send(numbered(topic, size)).unwrap();
            }
            assert!(HEAP.current_usage() > baseline + MIB / 2);
            assert_grown_less_than(MIB * 3 / 2, baseline);
        }
        publisher.set_last_value_cache(0);
        // The thread keeps some of the messages for reuse.
        assert_grown_less_than(192 * KIB, baseline);
    });
}

#[test]
fn a_thread_keeps_few_spare_messages_and_none_when_it_ends() {
    let messages = || Vec::from_iter((0..1000).map(|_| Message::from("small")));
    alone(async move |baseline| {
        drop(messages());
        assert_grown_less_than(32 * KIB, baseline);
        for _ in 0..20 {
            let made_elsewhere = messages();
            std::thread::spawn(|| drop(made_elsewhere)).join().unwrap();
        }
        assert_grown_less_than(32 * KIB, baseline);
    });
}

#[test]
fn a_backlog_of_small_messages_takes_little_more_than_its_bytes() {
    const BACKLOG: usize = 32 * MIB;
    alone(async |baseline| {
        let push: Push = dialling(Place::inproc(), hwm(0).send_hwm_bytes(BACKLOG));
        while push.try_send([0; 32]).is_ok() {}
        assert!(push.stats().queued().bytes() as usize > BACKLOG * 9 / 10);
        assert_grown_less_than(BACKLOG + RECYCLED, baseline);
    });
}

#[test]
fn a_drained_queue_forgets_how_many_large_frames_it_had() {
    alone(async |baseline| {
        let (place, large) = (Place::inproc(), zestmq::Bytes::from(vec![0; 8 * KIB]));
        let unlimited = || hwm(0).send_hwm_bytes(0).recv_hwm_bytes(0);
        let (pull, push): (Pull, Push) =
            (bound(&place, unlimited()).await, dialling(&place, unlimited()));
        (0..20_000).for_each(|_| push.try_send(&large).unwrap());
        push.try_send("small").unwrap();
        (0..=20_000).for_each(|_| drop(pull.try_recv().unwrap()));
        assert_grown_less_than(256 * KIB, baseline);
    });
}
