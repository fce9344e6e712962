//! Tasks that share sockets and threads.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::sleep;
use zestmq::{Dealer, Pair, Pub, Pull, Push, Sub};
use zestmq_tests::options::{cramped, eager};
use zestmq_tests::{ANY_PORT, Flavour, Place, both_flavours, frames, number, payload, recv, until};

both_flavours!(
    bursts_and_pauses_on_cloned_handles_never_stall,
    a_lone_message_is_never_left_waiting,
    a_send_loop_lets_others_run,
    a_recv_loop_lets_others_run,
    a_burst_that_the_kernel_can_hold_is_not_dropped,
);

async fn pause_now_and_then(random: &mut Rng) {
    match random.u16(..300) {
        0 => sleep(Duration::from_millis(1)).await,
        1..20 => tokio::task::yield_now().await,
        _ => {}
    }
}

async fn bursts_and_pauses_on_cloned_handles_never_stall() {
    const TASKS: usize = 4;
    const EACH: usize = 1000;
    for options in [cramped(), eager().send_hwm(20).recv_hwm(20), eager()] {
        for place in Place::all() {
            let ends =
                [Dealer::with_options(options.clone()), Dealer::with_options(options.clone())];
            ends[0].connect(ends[1].bind(&place).await.unwrap()).unwrap();
            let mut tasks = JoinSet::new();
            for (task, end) in (0..TASKS).flat_map(|task| ends.iter().map(move |end| (task, end))) {
                let (sender, receiver) = (end.clone(), end.clone());
                let mut random = Rng::with_seed(task as u64);
                let mut other_random = random.fork();
                tasks.spawn(async move {
                    for number in task * EACH..(task + 1) * EACH {
                        let size = if random.u8(..50) == 0 { 100_000 } else { 10 };
                        sender.send((number.to_string(), vec![0; size])).await.unwrap();
                        pause_now_and_then(&mut random).await;
                    }
                    Vec::new()
                });
                tasks.spawn(async move {
                    let mut numbers = Vec::new();
                    for _ in 0..EACH {
                        numbers.push(number(&receiver.recv().await.unwrap()[0]));
                        pause_now_and_then(&mut other_random).await;
                    }
                    numbers
                });
            }
            let mut numbers = tasks.join_all().await.concat();
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq((0..TASKS * EACH).flat_map(|number| [number; 2])));
        }
    }
}

async fn a_lone_message_is_never_left_waiting() {
    // With one message in flight, no later one makes up for a lost wake-up.
    for place in Place::all() {
        let (near, far) = (Pair::new(), Pair::new());
        near.connect(far.bind(&place).await.unwrap()).unwrap();
        tokio::spawn(async move {
            loop {
                far.send(far.recv().await.unwrap()).await.unwrap();
            }
        });
        for size in [0, 100, 5000].repeat(400) {
            near.send(payload(size)).await.unwrap();
            assert_eq!(near.recv().await.unwrap()[0].len(), size);
        }
    }
}

/// Repeats `step`, which never has to wait, until a timer, an accept and a write have happened in
/// the same task.
async fn assert_others_run(step: impl AsyncFn()) {
    let is_done = Cell::new(false);
    let busy = async {
        while !is_done.get() {
            step().await;
        }
    };
    let others = async {
        sleep(Duration::from_millis(1)).await;
        let (push, pull) = (Push::new(), Pull::new());
        push.connect(pull.bind(ANY_PORT).await.unwrap()).unwrap();
        push.send("hello").await.unwrap();
        assert_eq!(recv(&pull).await, frames(["hello"]));
        is_done.set(true);
    };
    tokio::join!(busy, others);
}

async fn a_send_loop_lets_others_run() {
    let publisher = Pub::new();
    publisher.bind(ANY_PORT).await.unwrap();
    assert_others_run(async || assert_eq!(publisher.send("unheard").await.unwrap().taken(), 0))
        .await;
}

async fn a_recv_loop_lets_others_run() {
    let (push, pull) = (Push::new(), Pull::new());
    push.connect(pull.bind(Place::inproc()).await.unwrap()).unwrap();
    assert_others_run(async || {
        push.try_send("at hand").unwrap();
        pull.recv().await.unwrap();
    })
    .await;
}

/// Publishes without a pause to a subscriber that reads without one, and counts the drops.
async fn dropped_in_burst(place: Place, count: usize, size: usize) -> u64 {
    let (publisher, sub) = (Pub::new(), Sub::new());
    sub.subscribe("").unwrap();
    sub.connect(publisher.bind(&place).await.unwrap()).unwrap();
    publisher.wait_for_subscribers("", 1).await.unwrap();
    let reader = sub.clone();
    tokio::spawn(async move { while reader.recv().await.is_ok() {} });
    // A send waits for a full peer by the clock, which a loaded machine would run down.
    let can_pause = Flavour::current() == Flavour::CurrentThread;
    can_pause.then(tokio::time::pause);
    let message = payload(size);
    for _ in 0..count {
        publisher.send(&message).await.unwrap();
    }
    can_pause.then(tokio::time::resume);
    let dropped = publisher.stats().dropped().messages();
    until(|| sub.stats().received().messages() + dropped == count as u64).await;
    _ = sub.close().await;
    dropped
}

async fn a_burst_that_the_kernel_can_hold_is_not_dropped() {
    for place in Place::tcp_and_ipc() {
        assert_eq!(dropped_in_burst(place, 5000, 1).await, 0);
    }
}

/// Only on one thread is the subscriber sure to keep up, however loaded the machine is.
#[test]
fn a_subscriber_on_the_same_thread_misses_nothing() {
    Flavour::CurrentThread.run(|| async {
        let mut losses = Vec::new();
        for (count, size) in [(100_000, 16), (30_000, 1024), (3000, 65_536)] {
            for place in Place::all() {
                let burst = format!("{count} messages of {size} bytes on {place}");
                losses.push((dropped_in_burst(place, count, size).await, burst));
            }
        }
        assert!(losses.iter().all(|(dropped, _)| *dropped == 0), "{losses:#?}");
    });
}
