//! Loops that compute between messages leave the runtime a turn, however they are written.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use tokio::task::{JoinHandle, spawn, yield_now};
use zestmq::rpc::{Client, Server};
use zestmq::{Dealer, Pub, Router, Sub, XPub};
use zestmq_tests::options::clogged;
use zestmq_tests::sockets::join;
use zestmq_tests::{Flavour, Place, both_flavours};

use crate::{MS, backlog, compute, leaked};

both_flavours!(
    a_recv_loop_yields_every_few_milliseconds_of_work,
    a_send_loop_yields_every_few_milliseconds_of_work,
    a_loop_that_slows_down_soon_yields_as_often,
    a_loop_of_send_and_try_recv_serves_a_new_subscriber,
    a_branch_that_waits_does_not_excuse_the_one_that_is_ready,
    a_yield_costs_a_branch_its_priority_only_once,
    a_caller_that_ignores_yields_still_gets_its_messages,
    another_executor_inside_a_task_does_not_wait_for_a_turn,
    a_loop_of_try_send_and_flush_yields,
    busy_loops_in_one_task_all_get_turns,
    so_do_those_of_another_executor,
    many_sockets_share_one_budget,
    loops_of_replies_and_of_finished_calls_yield,
    lossy_senders_soon_give_up_on_a_stalled_peer,
);

/// Runs `step` in a spawned task. Returns the most steps that were taken in one poll.
async fn most_steps_in_a_poll<F>(
    steps: usize,
    mut step: impl FnMut() -> F + Send + 'static,
) -> usize
where
    F: Future<Output = ()> + Send,
{
    let taken = Arc::new(AtomicUsize::new(0));
    let counter = taken.clone();
    let mut all = Box::pin(async move {
        for _ in 0..steps {
            step().await;
            counter.fetch_add(1, SeqCst);
        }
    });
    let mut most = 0;
    let counted = std::future::poll_fn(move |cx| {
        let poll = all.as_mut().poll(cx);
        most = taken.swap(0, SeqCst).max(most);
        poll.map(|()| most)
    });
    spawn(counted).await.unwrap()
}

/// With each amount of work, how many steps take five milliseconds.
const WORK: [(Duration, usize); 2] =
    [(Duration::from_micros(10), 500), (Duration::from_micros(100), 50)];

async fn a_recv_loop_yields_every_few_milliseconds_of_work() {
    for (work, allowed) in WORK {
        for place in Place::tcp_and_inproc() {
            let (_, pull) = backlog(4 * allowed as u64, &place).await;
            let step = move || async move {
                pull.recv().await.unwrap();
                compute(work);
            };
            let most = most_steps_in_a_poll(4 * allowed, step).await;
            assert!(most <= allowed, "{most} steps of {work:?} over {place}");
        }
    }
}

async fn a_send_loop_yields_every_few_milliseconds_of_work() {
    for (work, allowed) in WORK {
        for place in Place::tcp_and_inproc() {
            let (push, _) = backlog(0, &place).await;
            let step = move || async move {
                compute(work);
                push.send("result").await.unwrap();
            };
            let most = most_steps_in_a_poll(4 * allowed, step).await;
            assert!(most <= allowed, "{most} steps of {work:?} over {place}");
        }
    }
}

async fn a_loop_that_slows_down_soon_yields_as_often() {
    let (_, pull) = backlog(20_200, &Place::inproc()).await;
    for _ in 0..20_000 {
        pull.recv().await.unwrap();
    }
    let step = move || async move {
        pull.recv().await.unwrap();
        compute(MS / 10);
    };
    // The clock is read at least every 64 operations.
    let most = most_steps_in_a_poll(200, step).await;
    assert!(most <= 64 + 50, "{most}");
}

async fn a_loop_of_send_and_try_recv_serves_a_new_subscriber() {
    for place in Place::tcp_and_inproc() {
        let publisher = XPub::new();
        publisher.bind(&place).await.unwrap();
        let subscribing = async {
            tokio::time::sleep(MS).await;
            let sub = Sub::new();
            sub.subscribe("").unwrap();
            sub.connect(&place).unwrap();
            sub
        };
        let publishing = async {
            while publisher.try_recv().is_err() {
                publisher.send("news").await.unwrap();
            }
        };
        tokio::join!(subscribing, publishing);
    }
}

async fn a_branch_that_waits_does_not_excuse_the_one_that_is_ready() {
    let publisher = leaked(XPub::new());
    let step = move || async move {
        compute(MS / 10);
        tokio::select! {
            biased;
            _ = publisher.recv() => panic!("nobody subscribes"),
            sent = publisher.send("news") => drop(sent.unwrap()),
        }
    };
    let most = most_steps_in_a_poll(200, step).await;
    assert!(most <= 50, "{most}");
}

async fn a_loop_of_try_send_and_flush_yields() {
    let (push, _) = backlog(0, &Place::inproc()).await;
    let step = move || async move {
        compute(MS / 10);
        push.try_send("result").unwrap();
        push.flush().await.unwrap();
    };
    let most = most_steps_in_a_poll(200, step).await;
    assert!(most <= 50, "{most}");
}

/// `futures::join!` polls in a fixed order, so the first loop could take every slice.
async fn busy_loops_in_one_task_all_get_turns() {
    let counts = [(); 3].map(|()| AtomicUsize::new(0));
    let publish = async |count: &AtomicUsize| {
        let publisher = Pub::new();
        while counts.iter().any(|count| count.load(SeqCst) < 100) {
            compute(MS / 10);
            publisher.send("news").await.unwrap();
            count.fetch_add(1, SeqCst);
        }
    };
    futures::join!(publish(&counts[0]), publish(&counts[1]), publish(&counts[2]));
}

async fn so_do_those_of_another_executor() {
    let working = async { futures::executor::block_on(busy_loops_in_one_task_all_get_turns()) };
    spawn(working).await.unwrap();
}

async fn many_sockets_share_one_budget() {
    let (publishers, steps) = (leaked([(); 8].map(|()| Pub::new())), leaked(AtomicUsize::new(0)));
    let step = move || async move {
        for publisher in
            publishers.iter().cycle().take(if steps.load(SeqCst) == 0 { 8000 } else { 0 })
        {
            publisher.send("burst").await.unwrap();
        }
        compute(MS);
        publishers[steps.fetch_add(1, SeqCst) % 8].send("news").await.unwrap();
    };
    let most = most_steps_in_a_poll(200, step).await;
    assert!(most <= 70, "{most}");
}

async fn loops_of_replies_and_of_finished_calls_yield() {
    let (client, server) = (Client::new(), Server::new());
    client.connect(server.bind(Place::inproc()).await.unwrap()).unwrap();
    let (mut calls, mut requests) = (Vec::new(), Vec::new());
    for _ in 0..200 {
        calls.push(client.call("job").queued().await);
        requests.push(server.next().await.unwrap());
    }
    let reply = move || {
        compute(MS);
        requests.pop().unwrap().reply("done").map(Result::unwrap)
    };
    assert!(most_steps_in_a_poll(200, reply).await <= 70);
    let collect = move || {
        compute(MS);
        calls.pop().unwrap().map(|reply| drop(reply.unwrap()))
    };
    assert!(most_steps_in_a_poll(200, collect).await <= 70);
}

/// Makes each turn of the runtime last for a millisecond, on every worker.
fn keep_busy(is_done: &'static AtomicBool) -> [JoinHandle<()>; 2] {
    [(); 2].map(|()| {
        spawn(async {
            while !is_done.load(SeqCst) {
                compute(MS);
                yield_now().await;
            }
        })
    })
}

/// How many polls these sends take beyond one each.
async fn yields<F: Future + Send>(sends: usize, send: impl Fn() -> F + Send + 'static) -> usize {
    let counting = spawn(async move {
        let mut polls = 0;
        for _ in 0..sends {
            let mut sending = Box::pin(send());
            std::future::poll_fn(|cx| {
                polls += 1;
                // Without this, an idle worker could take the task and poll it at once.
                compute(MS);
                sending.as_mut().poll(cx).map(drop)
            })
            .await;
        }
        polls
    });
    counting.await.unwrap() - sends
}

async fn lossy_senders_soon_give_up_on_a_stalled_peer() {
    const SENDS: usize = 20;
    // One yield for each send's time slice, and ten for the stalled peer, with some to spare.
    const ALLOWED: usize = 2 * SENDS + 20;
    let (is_done, large) = (leaked(AtomicBool::new(false)), leaked(vec![0; 100_000]));
    let busy = keep_busy(is_done);
    for place in Place::tcp_and_inproc() {
        let (publisher, sub) = (leaked(Pub::with_options(clogged())), Sub::with_options(clogged()));
        sub.subscribe("").unwrap();
        join(publisher, &sub, &place).await;
        publisher.wait_for_subscribers("", 1).await.unwrap();
        let count = yields(SENDS, move || publisher.send(large)).await;
        assert!(count <= ALLOWED, "PUB yielded {count} times over {place}");
        assert!(publisher.stats().dropped().messages() > 0);
    }
    for place in Place::tcp_and_inproc() {
        let router = leaked(Router::with_options(clogged()));
        let dealer = Dealer::with_options(clogged());
        dealer.set_routing_id("stalled").unwrap();
        join(router, &dealer, &place).await;
        let count = yields(SENDS, move || router.send(("stalled", large))).await;
        assert!(count <= ALLOWED, "ROUTER yielded {count} times over {place}");
        assert!(router.stats().dropped().messages() > 0);
    }
    is_done.store(true, SeqCst);
    futures::future::join_all(busy).await;
}

/// The subscriber takes one message in each turn, which is always just enough to make room.
#[test]
fn a_slow_subscriber_does_not_set_the_pace_of_a_lossy_publisher() {
    Flavour::CurrentThread.run(|| async {
        let (publisher, sub) = (Pub::with_options(clogged()), Sub::with_options(clogged()));
        sub.subscribe("").unwrap();
        join(&publisher, &sub, &Place::inproc()).await;
        spawn(async move {
            while sub.recv().await.is_ok() {
                compute(MS);
                yield_now().await;
            }
        });
        for _ in 0..1000 {
            publisher.send("news").await.unwrap();
        }
        let dropped = publisher.stats().dropped().messages();
        assert!(dropped > 500, "{dropped}");
    });
}

async fn a_yield_costs_a_branch_its_priority_only_once() {
    let (_, pull) = backlog(50, &Place::inproc()).await;
    let working = spawn(async move {
        let (mut received, mut losses) = (0, 0);
        while received < 50 {
            tokio::select! {
                biased;
                _ = pull.recv() => (received, losses) = (received + 1, 0),
                () = async {} => losses += 1,
            }
            assert!(losses <= 1);
            compute(MS / 10);
        }
    });
    working.await.unwrap();
}

async fn a_caller_that_ignores_yields_still_gets_its_messages() {
    let (_, pull) = backlog(20, &Place::inproc()).await;
    let attempt = move |_| {
        compute(MS);
        pull.recv().now_or_never()
    };
    assert_eq!(spawn(async move { (0..40).filter_map(attempt).count() }).await.unwrap(), 20);
}

async fn another_executor_inside_a_task_does_not_wait_for_a_turn() {
    let (push, pull) = backlog(0, &Place::inproc()).await;
    let working = spawn(async move {
        for _ in 0..20 {
            compute(MS);
            futures::executor::block_on(async {
                push.send("job").await.unwrap();
                push.flush().await.unwrap();
                pull.recv().await.unwrap();
            });
        }
    });
    working.await.unwrap();
}
