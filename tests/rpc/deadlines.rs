//! Work that nobody waits for is not begun, and can be stopped.

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use zestmq::rpc::{CallErrorKind, Outcome};
use zestmq::{Options, Router};
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::{both_flavours, payload, until};

use crate::*;

both_flavours!(
    a_cancelled_request_is_skipped_or_its_handler_is_told,
    a_cancellation_overtakes_requests_that_fill_the_queue,
    a_deadline_holds_when_the_client_is_cut_off,
);

const SECOND: Duration = Duration::from_secs(1);

async fn a_cancelled_request_is_skipped_or_its_handler_is_told() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        let [taken, untaken, wanted] = start_all(&client, 0..3).await.try_into().unwrap();
        let request = take(&server, 0).await;
        assert!(!request.is_cancelled() && request.cancelled().now_or_never().is_none());
        drop((untaken, taken));
        request.cancelled().await;
        assert!(request.is_cancelled());
        drop(request);

        let request = take(&server, 2).await;
        until(|| client.call_stats().abandoned() == 0).await;
        assert_eq!((server.request_stats().skipped(), request.is_cancelled()), (1, false));
        _ = client.close().await;
        request.cancelled().await;
        assert_eq!(wanted.await.unwrap_err().outcome(), Outcome::Unknown);
    }
}

async fn a_cancellation_overtakes_requests_that_fill_the_queue() {
    let (client, server) = pair(&Place::tcp()).await;
    server.update_options(|options| options.recv_hwm_bytes(4 << 20));
    let (first, request) = (start(&client, 0).await, take(&server, 0).await);
    let large = join_all((0..30).map(|_| client.call(payload(1 << 20)).queued())).await;
    until(|| server.stats().unread().messages() >= 2).await;
    drop(first);
    request.cancelled().await;
    assert!(server.stats().unread().messages() <= 4 && client.call_stats().waiting() >= 26);
    for call in large {
        server.next().await.unwrap().reply("0").await.unwrap();
        answer_of(call).await;
    }
}

async fn a_deadline_holds_when_the_client_is_cut_off() {
    let (client, server) = (Client::new(), Server::new());
    let relay = Relay::to(server.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    client.connect(relay.endpoint()).unwrap();
    client.wait_for_peers(1).await.unwrap();
    // The one that is taken has the later deadline, so the other has expired when its own has come.
    let _calls = [
        client.call("0").timeout(3 * SECOND).stream(),
        client.call("1").timeout(2 * SECOND).stream(),
    ];
    let _patient = start(&client, 2).await;
    let request = take(&server, 0).await;
    until(|| server.stats().unread().messages() == 2).await;
    relay.set_both(Fault::Discard);
    request.cancelled().await;
    assert_eq!(request.time_left(), Some(Duration::ZERO));
    assert_eq!(take(&server, 2).await.time_left(), None);
}

#[tokio::test(start_paused = true)]
async fn a_handler_learns_the_least_of_the_limits() {
    let (client, server) = pair(&Place::inproc()).await;
    client.set_timeout(9 * SECOND);
    let (by_default, _own) =
        (start(&client, 0).await, client.call("1").timeout(20 * SECOND).queued().await);
    client.set_job_timeout(5 * SECOND);
    let _limited = start(&client, 2).await;
    sleep(SECOND).await;
    let requests = take_all(&server, 0..3).await;
    let left = requests.iter().map(|request| request.time_left().unwrap().as_secs_f32().round());
    assert_eq!(Vec::from_iter(left), [8.0, 19.0, 4.0]);

    // A handler that gives up at the deadline does not make that a failure of its own.
    let request = requests.into_iter().next().unwrap();
    request.cancelled().await;
    drop(request);
    assert_eq!(by_default.await.unwrap_err().kind(), CallErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn a_server_recovers_as_soon_as_an_overload_ends() {
    let (client, server) = pair(&Place::inproc()).await;
    client.set_timeout(SECOND / 2);
    tokio::spawn(async move {
        while let Some(request) = server.next().await {
            assert!(request.time_left().unwrap() > Duration::ZERO);
            sleep(SECOND / 100).await;
            echo(request).await;
        }
    });
    let mut flood = Vec::new();
    for job in 0..3000 {
        flood.push(start(&client, job).await);
        sleep(SECOND / 1000).await;
    }
    assert!(join_all(flood).await.iter().any(Result::is_err));
    client.call("0").timeout(SECOND / 20).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn calls_that_a_plain_server_drops_do_not_wedge_the_client() {
    let (client, router, place) = (Client::new(), Router::new(), Place::inproc());
    client.connect(router.bind(&place).await.unwrap()).unwrap();
    client.set_timeout(SECOND);
    tokio::spawn(async move {
        while let Ok(request) = router.recv().await {
            if &request[3] == b"good" {
                router.send(request).await.unwrap();
            }
        }
    });
    for _ in 0..3 {
        assert!(join_all((0..500).map(|_| client.call("bad"))).await.iter().all(Result::is_err));
        assert!(join_all((0..500).map(|_| client.call("good"))).await.iter().all(Result::is_ok));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_server_that_works_through_abandoned_calls_gets_no_more() {
    let (client, place) = (Client::new(), Place::inproc());
    let server = Server::with_options(Options::default().extensions(false));
    client.connect(server.bind(&place).await.unwrap()).unwrap();
    client.set_max_in_flight(20);
    drop(start_all(&client, 0..20).await);
    let _later = start_all(&client, 20..60).await;
    for job in 0..15 {
        sleep(SECOND / 10).await;
        assert_eq!(server.stats().unread().messages(), 20);
        echo(take(&server, job).await).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_worker_with_an_abandoned_job_gets_another_only_if_it_is_alone() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    let busy = Server::with_options(Options::default().extensions(false));
    busy.connect(&place).unwrap();
    let (call, _long) = (start(&client, 0).await, take(&busy, 0).await);
    let other = worker(&client, &place).await;
    drop(call);
    let _calls = start_all(&client, 1..3).await;
    sleep(500 * SECOND).await;
    assert_eq!((busy.stats().received().messages(), client.call_stats().waiting()), (1, 1));
    _ = other.close().await;
    assert!(timeout(SECOND, take(&busy, 1)).await.is_ok());
}

#[tokio::test]
async fn a_silent_server_loses_its_call_by_default() {
    for (options, is_noticed) in
        [(Options::default(), true), (Options::default().heartbeat_interval(Duration::ZERO), false)]
    {
        let (client, server) = (Client::with_options(options.redial_interval(LONG)), Server::new());
        let relay = Relay::to(server.bind("tcp://127.0.0.1:0").await.unwrap()).await;
        client.connect(relay.endpoint()).unwrap();
        let (call, _held) = (start(&client, 1).await, take(&server, 1).await);
        relay.set_both(Fault::Discard);
        tokio::time::pause();
        let (began, outcome) = (Instant::now(), timeout(30 * SECOND, call).await);
        assert_eq!(
            outcome.ok().map(|it| it.unwrap_err().kind()),
            is_noticed.then_some(CallErrorKind::Lost)
        );
        assert!(began.elapsed() >= 15 * SECOND);
        tokio::time::resume();
    }
}
