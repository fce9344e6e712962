//! What makes the data path fast, counted rather than timed: allocations and writes per message.

use futures::join;
use tokio::runtime::{Builder, Runtime};
use zestmq::kind::{Receives, Sends};
use zestmq::{Dealer, Options, Peer, Pub, Pull, Push, Rep, Req, Router, Socket, Sub};
use zestmq_tests::{isolated, until};

const STREAMED: u64 = 100_000;
const ROUND_TRIPS: u64 = 2_000;
const BODY: [u8; 64] = [7; 64];

/// One thread, so that counting its allocations covers both sockets and their connections.
fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn join<A: Receives, B: Sends>(runtime: &Runtime, receiver: &Socket<A>, sender: &Socket<B>) {
    runtime.block_on(async { sender.connect(receiver.bind("tcp://127.0.0.1:0").await?) }).unwrap();
    runtime.block_on(async {
        until(|| {
            [receiver.peers(), sender.peers()].iter().all(|it| it.iter().any(Peer::is_connected))
        })
        .await;
    });
}

/// The engine goes by the clock, and an unoptimised build would look like a program that computes.
fn stop_clock(runtime: &Runtime) {
    runtime.block_on(async { tokio::time::pause() });
}

fn steady_allocations(runtime: &Runtime, work: impl AsyncFn()) -> u64 {
    stop_clock(runtime);
    runtime.block_on(work());
    let count = allocation_counter::measure(|| runtime.block_on(work())).count_total;
    runtime.block_on(async { tokio::time::resume() });
    count
}

/// With Nagle's algorithm off, each write makes at least one segment.
fn steady_segments(runtime: &Runtime, work: impl AsyncFn()) -> u64 {
    let so_far = || -> u64 {
        let table = std::fs::read_to_string("/proc/net/snmp").unwrap();
        let mut rows = table.lines().filter(|row| row.starts_with("Tcp:")).map(|r| r.split(' '));
        let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
        columns.find(|(name, _)| *name == "OutSegs").unwrap().1.parse().unwrap()
    };
    stop_clock(runtime);
    runtime.block_on(work());
    let before = so_far();
    runtime.block_on(work());
    so_far() - before
}

async fn stream(sender: &Socket<impl Sends>, receiver: &Socket<impl Receives>) {
    let send = async {
        for _ in 0..STREAMED {
            sender.send(("topic", &BODY)).await.unwrap();
        }
    };
    let receive = async {
        for _ in 0..STREAMED {
            assert_eq!(receiver.recv().await.unwrap()[1], BODY);
        }
    };
    join!(send, receive);
}

async fn converse(client: &Socket<impl Sends + Receives>, server: &Socket<impl Sends + Receives>) {
    for _ in 0..ROUND_TRIPS {
        client.send(&BODY).await.unwrap();
        server.send(server.recv().await.unwrap()).await.unwrap();
        assert_eq!(client.recv().await.unwrap()[0], BODY);
    }
}

#[test]
fn pushing_small_messages_allocates_only_per_batch() {
    let (runtime, push, pull) = (runtime(), Push::new(), Pull::new());
    join(&runtime, &pull, &push);
    let allocations = steady_allocations(&runtime, async || stream(&push, &pull).await);
    assert!(allocations < STREAMED / 50, "{allocations}");
}

#[test]
fn publishing_small_messages_allocates_only_per_batch() {
    let (runtime, publisher, sub) = (runtime(), Pub::new(), Sub::new());
    publisher.set_nodrop(true);
    sub.subscribe("top").unwrap();
    join(&runtime, &sub, &publisher);
    runtime.block_on(publisher.wait_for_subscribers("topic", 1)).unwrap();
    let allocations = steady_allocations(&runtime, async || stream(&publisher, &sub).await);
    assert!(allocations < STREAMED / 100, "{allocations}");
}

#[test]
fn small_round_trips_do_not_allocate() {
    let (runtime, req, rep) = (runtime(), Req::new(), Rep::new());
    join(&runtime, &rep, &req);
    let allocations = steady_allocations(&runtime, async || converse(&req, &rep).await);
    assert!(allocations < ROUND_TRIPS / 100, "REQ and REP: {allocations}");

    let (dealer, router) = (Dealer::new(), Router::new());
    join(&runtime, &router, &dealer);
    let allocations = steady_allocations(&runtime, async || converse(&dealer, &router).await);
    assert!(allocations < ROUND_TRIPS / 100, "DEALER and ROUTER: {allocations}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_stream_puts_hundreds_of_messages_in_each_write() {
    if isolated("") {
        let (runtime, push, pull) = (runtime(), Push::new(), Pull::new());
        join(&runtime, &pull, &push);
        let segments = steady_segments(&runtime, async || stream(&push, &pull).await);
        assert!((1..STREAMED / 100).contains(&segments), "{segments}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_request_and_its_reply_take_one_write_each() {
    if isolated("") {
        let (runtime, req, rep) = (runtime(), Req::new(), Rep::new());
        join(&runtime, &rep, &req);
        let segments = steady_segments(&runtime, async || converse(&req, &rep).await);
        // The rest are acknowledgements, when the machine stalls for long enough.
        assert!((2 * ROUND_TRIPS..3 * ROUND_TRIPS).contains(&segments), "{segments}");
    }
}

#[test]
fn a_request_is_written_before_send_returns() {
    let (runtime, req, rep) = (runtime(), Req::new(), Rep::new());
    join(&runtime, &rep, &req);
    runtime.block_on(converse(&req, &rep));
    req.try_send(BODY).unwrap();
    assert_eq!(req.stats().sent().messages(), ROUND_TRIPS + 1);
}

#[test]
fn half_of_a_long_batch_is_answered_early() {
    for (requests, early) in [(40, 0), (100, 50)] {
        let (runtime, dealer, router) = (runtime(), Dealer::new(), Router::new());
        join(&runtime, &router, &dealer);
        assert!(router.try_recv().is_err());
        (0..requests).for_each(|_| dealer.try_send(BODY).unwrap());
        runtime.block_on(until(|| router.stats().unread().messages() == requests));
        stop_clock(&runtime);
        // The runtime is at rest, so only the caller can write.
        let _entered = runtime.enter();
        (0..requests - 1).for_each(|_| router.try_send(router.try_recv().unwrap()).unwrap());
        assert_eq!(router.stats().sent().messages(), early);
    }
}

#[test]
fn subscribers_to_everything_share_one_copy_of_a_stream() {
    let (runtime, subs) = (runtime(), [(); 16].map(|()| Sub::new()));
    let publisher = Pub::with_options(Options::default().send_hwm(0));
    for sub in &subs {
        sub.subscribe("").unwrap();
        join(&runtime, sub, &publisher);
    }
    runtime.block_on(publisher.wait_for_subscribers("", subs.len())).unwrap();
    stop_clock(&runtime);
    let _entered = runtime.enter();
    let publish = || (0..STREAMED).for_each(|_| assert!(publisher.try_send(BODY).is_ok()));
    let held = allocation_counter::measure(publish).bytes_current as u64;
    // The caller writes the first itself.
    assert_eq!(publisher.stats().queued().messages(), 16 * (STREAMED - 1));
    assert!(held < 3 * STREAMED * BODY.len() as u64, "{held}");
}

#[test]
fn a_send_that_waits_is_not_polled_again() {
    let (runtime, push) = (runtime(), Push::new());
    for size in [64, 2 << 20] {
        let (mut sending, mut polls) = (Box::pin(push.send(vec![0; size])), 0);
        let counted = std::future::poll_fn(|cx| {
            polls += 1;
            sending.as_mut().poll(cx)
        });
        // This set polls its future only when that future's own waker fires.
        let mut waiting = futures::stream::FuturesUnordered::from_iter([counted]);
        runtime.block_on(async {
            for _ in 0..20 {
                assert!(futures::poll!(futures::StreamExt::next(&mut waiting)).is_pending());
                tokio::task::yield_now().await;
            }
        });
        drop(waiting);
        assert_eq!(polls, 1, "{size} bytes");
    }
}

#[test]
fn messages_of_up_to_2_kib_allocate_nothing_either() {
    let (runtime, push, pull) = (runtime(), Push::new(), Pull::new());
    join(&runtime, &pull, &push);
    let work = async || {
        let sizes = || (0..STREAMED as usize / 10).map(|number| number * 37 % 2000);
        let send = async {
            for size in sizes() {
                push.send(["head".as_bytes(), &[7; 2000][..size]]).await.unwrap();
            }
        };
        let receive = async {
            for size in sizes() {
                assert_eq!(pull.recv().await.unwrap()[1].len(), size);
            }
        };
        join!(send, receive);
    };
    let allocations = steady_allocations(&runtime, work);
    assert!(allocations < STREAMED / 100, "{allocations} allocations");
}
