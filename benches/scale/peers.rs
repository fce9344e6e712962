//! What one ROUTER and one PUB cost with many libzmq peers.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use zestmq::kind::{Kind, Sends};
use zestmq::{Pub, Router, Socket};
use zestmq_tests::crowd::{allow_many_descriptors, gather, options, unlimited};
use zestmq_tests::frames;

use crate::usage::Usage;

const PAYLOAD: [u8; 64] = [7; 64];
const RUNS: usize = 5;
const STREAM: usize = 200_000;

/// Prints a table. Each time is this thread's CPU time, kernel included, so the runtime must have
/// no other thread.
pub async fn run(sizes: &[usize]) {
    allow_many_descriptors();
    println!("| Socket | Peers | Heap per idle peer | Send to one peer | Send to all, per peer |");
    println!("|---|--:|--:|--:|--:|");
    for &peers in sizes {
        router(peers).await;
    }
    for &peers in sizes {
        publisher(peers).await;
    }
}

async fn router(peers: usize) {
    let router = Router::with_options(options());
    router.set_mandatory(true);
    let crowd = unlimited("ROUTER").await;
    let start = Usage::now().await;
    gather(&router, &crowd, peers).await;
    let ids: Vec<_> = router.peers().iter().map(|it| it.routing_id().unwrap().to_vec()).collect();
    let to_all =
        measure(&router, peers, async |n| router.send([&ids[n][..], &PAYLOAD]).await).await;
    let to_one =
        measure(&router, STREAM, async |_| router.send([&ids[0][..], &PAYLOAD]).await).await;
    assert_eq!(crowd.recv().await[1], PAYLOAD);
    drop(ids);
    report(&router, peers, start, to_one, to_all).await;
}

async fn publisher(peers: usize) {
    let publisher = Pub::with_options(options());
    publisher.set_nodrop(true);
    let (crowd, single) = (unlimited("XSUB").await, unlimited("SUB").await);
    crowd.send([b"\x01all"]).await;
    single.set("SUBSCRIBE", "").await;
    let start = Usage::now().await;
    single.connect(gather(&publisher, &crowd, peers - 1).await).await;
    publisher.wait_for_subscribers("all", peers).await.unwrap();
    let to_all = measure(&publisher, 1, async |_| publisher.publish("all", &PAYLOAD).await).await;
    let to_one =
        measure(&publisher, STREAM, async |_| publisher.publish("one", &PAYLOAD).await).await;
    assert_eq!(crowd.recv().await, frames([&b"all"[..], &PAYLOAD]));
    assert_eq!(single.recv_many(RUNS + 1).await[RUNS], frames([&b"one"[..], &PAYLOAD]));
    assert_eq!(publisher.stats().sent().messages() as usize, RUNS * (peers + STREAM));
    report(&publisher, peers, start, to_one, to_all / peers as u32).await;
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// The median cost of one send, until it has reached the kernel.
async fn measure<T, E: std::fmt::Debug>(
    hub: &Socket<impl Sends>,
    count: usize,
    send: impl AsyncFn(usize) -> Result<T, E>,
) -> Duration {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let start = cpu_time();
        for index in 0..count {
            send(index).await.unwrap();
        }
        hub.flush().await.unwrap();
        times.push((cpu_time() - start) / count as u32);
    }
    times.sort();
    times[RUNS / 2]
}

async fn report<K: Kind>(
    hub: &Socket<K>,
    peers: usize,
    start: Usage,
    to_one: Duration,
    to_all: Duration,
) {
    let heap = Usage::now().await.heap.saturating_sub(start.heap) / peers;
    assert_eq!((hub.peers().len(), hub.stats().dropped().messages()), (peers, 0));
    println!("| {} | {peers} | {heap} B | {to_one:.0?} | {to_all:.1?} |", K::TYPE);
    _ = hub.close().await;
}
