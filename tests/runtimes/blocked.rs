//! Tasks that keep their runtime from any turn. Each blocks until its peer, on another thread, is content.

use std::thread::{self, JoinHandle};

use tokio::runtime::Builder;
use tokio::sync::oneshot;
use zestmq::{Dealer, Dish, IoRuntime, Options, Pull, Push, Radio, blocking};
use zestmq_tests::wire::{Wire, command};
use zestmq_tests::{Place, both_flavours, frames, payload};

use crate::MS;

both_flavours!(
    a_burst_leaves_while_its_sender_blocks,
    so_does_more_than_the_kernel_holds,
    so_do_datagrams,
    pings_are_sent_and_answered_while_the_runtime_is_blocked,
    messages_arrive_for_a_caller_that_only_ever_polls,
);

/// Runs `work` while no task of this runtime can run.
async fn with_runtime_blocked(work: impl Future<Output = ()> + Send + 'static) {
    let (release, released) = std::sync::mpsc::channel::<()>();
    if tokio::runtime::Handle::current().metrics().num_workers() > 1 {
        let (started, has_started) = oneshot::channel();
        tokio::spawn(async move { _ = (started.send(()), released.recv()) });
        has_started.await.unwrap();
    }
    let working = async move {
        let _release = release;
        futures::executor::block_on(work);
    };
    tokio::spawn(working).await.unwrap();
}

async fn pipeline(place: &Place) -> (Push, blocking::Pull) {
    let (push, pull) = (Push::new(), blocking::Pull::new());
    push.connect(pull.bind(place).unwrap()).unwrap();
    push.wait_for_peers(1).await.unwrap();
    (push, pull)
}

async fn a_burst_leaves_while_its_sender_blocks() {
    for place in Place::tcp_and_ipc() {
        let (push, pull) = pipeline(&place).await;
        with_runtime_blocked(async move {
            for burst in [5, 5, 300, 1] {
                for _ in 0..burst {
                    push.send("result").await.unwrap();
                }
                (0..burst).for_each(|_| drop(pull.recv().unwrap()));
            }
        })
        .await;
    }
}

async fn so_does_more_than_the_kernel_holds() {
    for place in Place::tcp_and_ipc() {
        let (push, pull) = pipeline(&place).await;
        with_runtime_blocked(async move {
            let large = payload(40 << 20);
            push.send(large.clone()).await.unwrap();
            assert!(pull.recv().unwrap()[0] == large);
        })
        .await;
    }
}

async fn so_do_datagrams() {
    let (radio, dish) =
        (Radio::new(), Dish::with_options(Options::default().io_runtime(IoRuntime::Background)));
    dish.join("news").unwrap();
    radio.connect(dish.bind("udp://127.0.0.1:0").await.unwrap()).unwrap();
    radio.wait_for_peers(1).await.unwrap();
    with_runtime_blocked(async move {
        (0..5).for_each(|_| _ = radio.try_send(("news", "x")).unwrap());
        for _ in 0..5 {
            dish.recv().await.unwrap();
        }
    })
    .await;
}

fn on_a_thread(work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    thread::spawn(|| Builder::new_current_thread().enable_all().build().unwrap().block_on(work))
}

async fn pings_are_sent_and_answered_while_the_runtime_is_blocked() {
    for interval in [None, Some(20 * MS)] {
        let options =
            Options::default().heartbeat_interval(interval).heartbeat_timeout(300_000 * MS);
        let dealer = Dealer::with_options(options);
        let endpoint = dealer.bind("tcp://127.0.0.1:0").await.unwrap();
        let (begin, has_begun) = oneshot::channel();
        let peer = on_a_thread(async move {
            let mut wire = Wire::connect(endpoint).await.handshake("DEALER").await;
            has_begun.await.unwrap();
            let (mut pings, mut pongs) = (0, 0);
            wire.write(&command("PING", b"\0\0hello")).await;
            while pongs < 5 || (interval.is_some() && pings < 5) {
                let frame = wire.read_frame().await;
                pings += usize::from(frame.data_of("PING").is_some());
                pongs += usize::from(frame.data_of("PONG").is_some());
                let is_ping = frame.data_of("PING").is_some();
                wire.write(&if is_ping {
                    command("PONG", b"")
                } else {
                    command("PING", b"\0\0hello")
                })
                .await;
            }
        });
        dealer.wait_for_peers(1).await.unwrap();
        with_runtime_blocked(async move {
            begin.send(()).unwrap();
            peer.join().unwrap();
        })
        .await;
    }
}

async fn messages_arrive_for_a_caller_that_only_ever_polls() {
    let (push, pull) = (blocking::Push::new(), Pull::with_options(Options::default().recv_hwm(10)));
    push.connect(pull.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    pull.wait_for_peers(1).await.unwrap();
    with_runtime_blocked(async move {
        (0..500).for_each(|number| push.send((number.to_string(), payload(1000))).unwrap());
        for number in 0..500 {
            let message = std::iter::repeat_with(|| pull.try_recv()).find_map(Result::ok).unwrap();
            assert_eq!(frames(message.frames())[0], number.to_string().as_bytes());
        }
    })
    .await;
}
