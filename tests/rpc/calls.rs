//! Which server gets a call, and when.

use std::thread;

use futures::FutureExt;
use futures::future::join_all;
use tower::{ServiceBuilder, ServiceExt};
use zestmq::rpc::{CallErrorKind, Client, Server, blocking};
use zestmq::{DiscardReason, IoRuntime, Message, Options, Router};
use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::{Place, both_flavours, number, payload, until};

use crate::*;

both_flavours!(
    thousands_of_calls_are_answered_in_any_order,
    a_call_goes_to_the_server_with_the_fewest,
    a_job_goes_only_to_a_free_worker_and_a_late_one_gets_work_at_once,
    a_call_that_ends_before_it_is_sent_is_never_sent,
    calls_stay_out_of_a_connection_that_takes_nothing,
    an_abandoned_call_occupies_its_worker_until_that_answers,
    a_reply_to_an_earlier_client_is_discarded,
    a_producer_is_held_back,
    a_silent_server_loses_its_call_under_heartbeats,
    it_fits_towers_middleware,
);

async fn thousands_of_calls_are_answered_in_any_order() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        client.set_max_in_flight(0);
        server.set_max_in_hand(0);
        let body = |job: usize| [job.to_string().into_bytes(), vec![], payload(job * 7 % 9000)];
        let calls = Vec::from_iter((0..3000).map(|job| tokio::spawn(client.call(body(job)))));
        let mut requests = Vec::new();
        while requests.len() < calls.len() {
            requests.push(server.next().await.unwrap());
        }
        fastrand::Rng::with_seed(1).shuffle(&mut requests);
        join_all(requests.into_iter().map(|request| tokio::spawn(echo(request)))).await;
        for (job, call) in calls.into_iter().enumerate() {
            assert_eq!(call.await.unwrap().unwrap(), Message::from(body(job)));
        }
        let (calls, requests) = (client.call_stats(), server.request_stats());
        assert_eq!((calls.answered(), calls.in_flight(), requests.answered()), (3000, 0, 3000));
        assert_eq!(client.stats().unread(), Default::default());
    }
}

async fn a_call_goes_to_the_server_with_the_fewest() {
    let (client, place) = (Client::new(), Place::tcp());
    client.bind(&place).await.unwrap();
    let first = worker(&client, &place).await;
    let _early = start_all(&client, 0..3).await;
    let second = worker(&client, &place).await;
    let _late = start_all(&client, 3..6).await;
    let _held = take_all(&second, 3..6).await;
    echo(take(&first, 0).await).await;
    until(|| client.call_stats().answered() == 1).await;
    let _last = start(&client, 6).await;
    let _held = take_all(&first, [1, 2, 6]).await;
}

async fn a_job_goes_only_to_a_free_worker_and_a_late_one_gets_work_at_once() {
    let place = Place::ipc();
    let client = work_queue(&place).await;
    let slow = worker(&client, &place).await;
    let calls = start_all(&client, 0..10).await;
    let long_job = take(&slow, 0).await;
    let late = worker(&client, &place).await;
    for job in 1..10 {
        echo(take(&late, job).await).await;
    }
    echo(long_job).await;
    assert_eq!(join_all(calls.into_iter().map(answer_of)).await, Vec::from_iter(0..10));
    assert_eq!(slow.stats().received().messages(), 1);
}

async fn a_call_that_ends_before_it_is_sent_is_never_sent() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
    drop(start(&client, 0).await);
    let server = worker(&client, &place).await;
    assert_eq!(client.call("9").timeout(Duration::ZERO).await.unwrap_err().attempts(), 0);
    let _first = start(&client, 1).await;
    drop(start(&client, 2).await);
    let error = client.call("3").timeout(BRIEF).await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (CallErrorKind::TimedOut, 0));
    let _last = start(&client, 4).await;
    echo(take(&server, 1).await).await;
    echo(take(&server, 4).await).await;
    assert_eq!((client.call_stats().cancelled(), client.call_stats().failed()), (2, 2));
}

async fn calls_stay_out_of_a_connection_that_takes_nothing() {
    // With the extension, the server's room would stop them first.
    let server = Server::with_options(Options::default().extensions(false));
    let (client, place) = (Client::new(), Place::tcp());
    server.bind(&place).await.unwrap();
    let relay = Relay::to(&place).await;
    client.connect(relay.endpoint()).unwrap();
    client.wait_for_peers(1).await.unwrap();
    relay.set(Direction::ToTarget, Fault::Stall);
    let huge = client.call(payload(40 << 20)).queued().await;
    let mut sent = 0;
    while client.call("small").timeout(BRIEF).await.unwrap_err().attempts() > 0 {
        sent += 1;
    }
    assert!(sent < 100, "the HWM was all that stopped them");
    let last = start(&client, 7).await;
    relay.set(Direction::ToTarget, Fault::None);
    for _ in 0..=sent {
        server.next().await.unwrap().reply("done").await.unwrap();
    }
    echo(take(&server, 7).await).await;
    assert_eq!((&huge.await.unwrap()[0], answer_of(last).await), (&b"done"[..], 7));
}

async fn an_abandoned_call_occupies_its_worker_until_that_answers() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
    let server = worker(&client, &place).await;
    let (call, abandoned) = (start(&client, 0).await, take(&server, 0).await);
    drop(call);
    let next = start(&client, 1).await;
    let stats = client.call_stats();
    assert_eq!((stats.abandoned(), stats.waiting(), stats.in_flight()), (1, 1, 0));
    echo(abandoned).await;
    echo(take(&server, 1).await).await;
    assert_eq!((answer_of(next).await, client.call_stats().abandoned()), (1, 0));
    let late = client.stats().discarded_for(DiscardReason::Unwanted);
    assert_eq!((late.messages(), 2 * late.bytes()), (1, client.stats().received().bytes()));
}

/// A ROUTER sends replies on to whoever has the routing id now.
async fn a_reply_to_an_earlier_client_is_discarded() {
    let (router, place) = (Router::new(), Place::tcp());
    router.bind(&place).await.unwrap();
    let (earlier, later) = (Client::new(), Client::new());
    let mut asked = Vec::new();
    for (job, client) in [&earlier, &later].into_iter().enumerate() {
        client.connect(&place).unwrap();
        asked.push((start(client, job).await, router.recv().await.unwrap()));
    }
    let ((call, request), (_, mut stale)) = (asked.pop().unwrap(), asked.pop().unwrap());
    stale.pop_front();
    stale.push_front(&request[0]);
    router.send(stale).await.unwrap();
    router.send(request).await.unwrap();
    assert_eq!((answer_of(call).await, later.stats().discarded().messages()), (1, 1));
}

async fn a_producer_is_held_back() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    client.set_max_waiting(2);
    let server = worker(&client, &place).await;
    let _calls = start_all(&client, 0..3).await;
    let fourth = tokio::spawn(client.call("3").queued());
    until(|| client.call_stats().waiting() == 3).await;
    let error = client.call("4").timeout(BRIEF).queued().await.await.unwrap_err();
    assert!(error.kind() == CallErrorKind::TimedOut && !fourth.is_finished());
    echo(take(&server, 0).await).await;
    let fourth = fourth.await.unwrap();
    for job in 1..4 {
        echo(take(&server, job).await).await;
    }
    assert_eq!(answer_of(fourth).await, 3);
}

async fn a_silent_server_loses_its_call_under_heartbeats() {
    let place = Place::tcp();
    let (frozen, healthy) = (Server::new(), Server::new());
    let client = Client::new();
    client.set_attempts(2);
    client.bind(&place).await.unwrap();
    // Only the connection that will fall silent has heartbeats.
    client.update_options(|it| it.heartbeat_interval(BRIEF).heartbeat_timeout(50 * BRIEF));
    let relay = Relay::to(frozen.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    client.connect(relay.endpoint()).unwrap();
    let (call, _held) = (start(&client, 5).await, take(&frozen, 5).await);
    relay.set_both(Fault::Discard);
    healthy.connect(&place).unwrap();
    echo(take(&healthy, 5).await).await;
    assert_eq!((answer_of(call).await, client.call_stats().repeated()), (5, 1));
}

async fn it_fits_towers_middleware() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    client.set_max_waiting(1);
    let server = worker(&client, &place).await;
    let _calls = start_all(&client, 0..2).await;
    let shedding = ServiceBuilder::new().load_shed().service(client.clone());
    assert!(
        shedding.oneshot("shed").await.unwrap_err().is::<tower::load_shed::error::Overloaded>()
    );

    // One that is woken and never polled again must not keep the others waiting.
    let mut idle = client.clone();
    assert!(ServiceExt::<&str>::ready(&mut idle).now_or_never().is_none());
    let service = ServiceBuilder::new().timeout(LONG).concurrency_limit(9).service(client.clone());
    let calls = (2..50).map(|job| tokio::spawn(service.clone().oneshot(job.to_string())));
    let calls = Vec::from_iter(calls);

    for _ in 0..50 {
        echo(server.next().await.unwrap()).await;
    }
    for (job, call) in (2..).zip(calls) {
        assert_eq!(number(&call.await.unwrap().unwrap()[0]), job);
    }
}

#[test]
fn threads_share_blocking_ends() {
    zestmq_tests::within_deadline(|| {
        let (client, server) = (blocking::Client::new(), blocking::Server::new());
        let error = client.call_timeout("early", BRIEF).unwrap_err();
        assert_eq!(error.kind(), CallErrorKind::NoServer);
        assert_eq!(server.next_timeout(BRIEF).unwrap_err(), zestmq::blocking::WaitError::TimedOut);
        client.connect(server.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
        server.set_max_in_hand(2);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    while let Some(request) = server.next() {
                        let answer = Message::clone(&request);
                        request.reply(answer).unwrap();
                    }
                });
            }
            let ask =
                |job: usize| assert_eq!(number(&client.call(job.to_string()).unwrap()[0]), job);
            thread::scope(|callers| {
                (0..8).for_each(|at| {
                    drop(callers.spawn(move || (at * 200..).take(200).for_each(ask)))
                });
            });
            assert_eq!(server.drain(LONG).unanswered(), 0);
        });
    });
}

#[test]
fn timeouts_need_no_runtime_of_the_callers() {
    zestmq_tests::within_deadline(|| {
        let fail = |client: Client| {
            futures::executor::block_on(client.call("x").timeout(BRIEF)).unwrap_err().kind()
        };
        let options = Options::default().io_runtime(IoRuntime::Background);
        assert_eq!(fail(Client::with_options(options)), CallErrorKind::NoServer);
        assert_eq!(fail(Client::new()), CallErrorKind::Closed);
    });
}
