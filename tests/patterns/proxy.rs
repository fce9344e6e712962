//! The proxy: capture, pause, counters, and what it does when a socket is full.

use tokio::task::JoinHandle;
use zestmq::{Dealer, Options, Proxy, Pub, Pull, Push, Router, XPub, XSub};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::hwm;
use zestmq_tests::polling::{parked, would_wait, yield_times};
use zestmq_tests::sockets::{bound, dialling, subscriber};
use zestmq_tests::traffic::{expect_numbered, ledger, next, numbered, show, waiting};
use zestmq_tests::{Place, both_flavours, until};

both_flavours!(
    it_brokers_requests_between_libzmq_peers,
    it_carries_subscriptions_upstream,
    a_pause_holds_messages_until_the_resume,
    a_cancelled_run_loses_and_repeats_nothing,
    one_full_direction_does_not_hold_up_the_other,
    what_a_socket_refuses_is_counted,
    a_publishing_capture_never_holds_it_up,
    closing_either_socket_ends_the_run,
);

fn start(proxy: &Proxy) -> JoinHandle<()> {
    let proxy = proxy.clone();
    tokio::spawn(async move { proxy.run().await })
}

/// A PUSH and the PULL that it feeds.
async fn pipeline(mark: usize) -> (Push, Pull) {
    let place = Place::inproc();
    (bound(&place, hwm(mark)).await, dialling(&place, hwm(mark)))
}

async fn it_brokers_requests_between_libzmq_peers() {
    let (libzmq, [front, back]) = (Libzmq::start(), Place::of_libzmq());
    let frontend: Router = bound(&front, Options::default()).await;
    let backend: Dealer = bound(&back, Options::default()).await;
    let (capture, captured) = pipeline(10).await;
    let proxy = Proxy::with_capture(&frontend, &backend, &capture);
    start(&proxy);

    let (client, worker) = (libzmq.socket("REQ").await, libzmq.socket("REP").await);
    client.set("ROUTING_ID", "id").await;
    client.connect(&front).await;
    worker.connect(&back).await;
    for _ in 0..3 {
        client.send(["ask"]).await;
        assert_eq!(show(worker.recv().await), "ask");
        worker.send(["an", "swer"]).await;
        assert_eq!(show(client.recv().await), "an|swer");
    }
    assert_eq!(waiting(&captured), ["id||ask", "id||an|swer"].repeat(3));
    until(|| proxy.stats().held() == 0).await;
    let counts = [proxy.stats().to_backend(), proxy.stats().to_frontend()];
    assert_eq!(counts.map(|count| (count.messages(), count.bytes())), [(3, 15), (3, 24)]);
}

async fn it_carries_subscriptions_upstream() {
    let [upstream, downstream] = Place::tcp_and_ipc();
    let frontend: XSub = bound(&upstream, Options::default()).await;
    let backend: XPub = bound(&downstream, Options::default()).await;
    start(&Proxy::new(&frontend, &backend));
    let publisher: Pub = dialling(&upstream, Options::default());
    let subscriber = subscriber(&downstream, Options::default(), "a");

    publisher.wait_for_subscribers("a", 1).await.unwrap();
    assert_eq!(publisher.publish("b", "1").await.unwrap().taken(), 0);
    publisher.publish("a", "1").await.unwrap();
    assert_eq!(next(&subscriber).await, "a|1");
    drop(subscriber);
    until(|| publisher.topic_count() == 0).await;
}

async fn a_pause_holds_messages_until_the_resume() {
    let ((source, frontend), (backend, sink)) = (pipeline(5).await, pipeline(5).await);
    let proxy = Proxy::new(&frontend, &backend);
    start(&proxy);
    for round in 0..20 {
        proxy.pause();
        for number in 0..8 {
            source.send(numbered(number, round)).await.unwrap();
        }
        yield_times(20).await;
        assert_eq!(waiting(&sink), [""; 0]);
        proxy.resume();
        expect_numbered(&sink, 0..8, round).await;
    }
}

async fn a_cancelled_run_loses_and_repeats_nothing() {
    let ((source, frontend), (backend, sink)) = (pipeline(0).await, pipeline(1).await);
    let (capture, captured) = pipeline(0).await;
    let proxy = Proxy::with_capture(&frontend, &backend, &capture);
    (0..10).for_each(|number| source.try_send(numbered(number, 0)).unwrap());
    for number in 0..7 {
        // A run may also end early, at the end of its time slice.
        while proxy.stats().to_backend().messages() + proxy.stats().held() < number as u64 + 3 {
            assert!(would_wait(proxy.run()).await);
            yield_times(1).await;
        }
        assert!(would_wait(proxy.run()).await);
        let stats = proxy.stats();
        assert_eq!((stats.to_backend().messages(), stats.held()), (number as u64 + 2, 1));
        expect_numbered(&sink, [number], 0).await;
    }
    start(&proxy);
    expect_numbered(&sink, 7..10, 0).await;
    expect_numbered(&captured, 0..10, 0).await;
    assert_eq!(waiting(&captured), [""; 0]);
}

async fn one_full_direction_does_not_hold_up_the_other() {
    let (front, back) = (Place::inproc(), Place::inproc());
    let [frontend, backend]: [Dealer; 2] =
        [bound(&front, hwm(1)).await, bound(&back, hwm(1)).await];
    let [client, server]: [Dealer; 2] = [dialling(&front, hwm(1)), dialling(&back, hwm(1))];
    start(&Proxy::new(&frontend, &backend));
    // Four queues of one, and the message that the proxy holds.
    for number in 0..5 {
        client.send(numbered(number, 0)).await.unwrap();
    }
    for _ in 0..10 {
        server.send("back").await.unwrap();
        assert_eq!(next(&client).await, "back");
    }
    assert!(would_wait(client.send("more")).await);
    expect_numbered(&server, 0..5, 0).await;
}

async fn what_a_socket_refuses_is_counted() {
    let ((source, frontend), (backend, sink)) = (pipeline(5).await, pipeline(5).await);
    backend.update_options(|_| hwm(5).max_message_size(4));
    let proxy = Proxy::new(&frontend, &backend);
    start(&proxy);
    source.send("too long").await.unwrap();
    source.send("ok").await.unwrap();
    assert_eq!(next(&sink).await, "ok");
    assert_eq!((proxy.stats().refused().messages(), proxy.stats().refused().bytes()), (1, 8));
}

async fn a_publishing_capture_never_holds_it_up() {
    let ((source, frontend), (backend, sink)) = (pipeline(1).await, pipeline(1).await);
    let place = Place::inproc();
    let capture: Pub = bound(&place, hwm(1)).await;
    let _stopped = subscriber(&place, hwm(1), "");
    start(&Proxy::with_capture(&frontend, &backend, &capture));
    for number in 0..20 {
        if number == 10 {
            assert_eq!(ledger(&capture.stats()), [1, 8, 1]);
            _ = capture.close().await;
        }
        source.send(numbered(number, 0)).await.unwrap();
        expect_numbered(&sink, [number], 0).await;
    }
}

async fn closing_either_socket_ends_the_run() {
    for (closes_frontend, is_paused) in [(true, false), (true, true), (false, false), (false, true)]
    {
        let ((source, frontend), backend) = (pipeline(1).await, Push::new());
        let proxy = Proxy::new(&frontend, &backend);
        if is_paused {
            proxy.pause();
        }
        source.send("stuck").await.unwrap();
        let running = parked(async move { proxy.run().await }).await;
        let _report = if closes_frontend { frontend.close().await } else { backend.close().await };
        running.await.unwrap();
    }
}
