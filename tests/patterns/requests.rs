//! `Req::request`: whatever happens to one request, the next one works.

use std::pin::pin;

use tokio::task::JoinHandle;
use zestmq::{
    Cause, DiscardReason, Limit, Message, Rep, Req, RequestError, Router, SendError, kind,
};
use zestmq_tests::events::disconnected;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::hwm;
use zestmq_tests::polling::{parked, poll_now, would_wait, yield_times};
use zestmq_tests::sockets::{bound, dialling};
use zestmq_tests::traffic::{ledger, next, numbered, parts, show};
use zestmq_tests::{Place, both_flavours, until};

both_flavours!(
    a_request_that_never_left_is_withdrawn,
    an_abandoned_request_costs_its_connection,
    correlation_keeps_the_connection,
    a_reply_that_came_just_too_late_is_discarded,
    a_request_fails_when_its_peer_leaves,
    a_refused_request_is_handed_back,
    closing_ends_waiting_requests,
    concurrent_requests_take_turns,
    no_cancellation_mixes_up_replies,
    a_request_never_gets_the_reply_to_an_earlier_send,
);

fn ask(req: &Req, text: &str) -> JoinHandle<Result<Message, RequestError>> {
    let (req, message) = (req.clone(), parts(text));
    tokio::spawn(async move { req.request(message).await })
}

async fn cancel<T>(task: JoinHandle<T>) {
    task.abort();
    assert!(task.await.is_err_and(|error| error.is_cancelled()));
}

async fn a_request_that_never_left_is_withdrawn() {
    for place in Place::all() {
        let req: Req = dialling(&place, hwm(1));
        for _ in 0..3 {
            assert!(would_wait(req.request("withdrawn")).await);
        }
        assert_eq!(ledger(&req.stats()), [0, 3, 0]);
        let asking = ask(&req, "wanted");
        let rep: Rep = bound(&place, hwm(1)).await;
        assert_eq!(next(&rep).await, "wanted");
        rep.send("reply").await.unwrap();
        assert_eq!(asking.await.unwrap(), Ok(parts("reply")));
    }
}

async fn an_abandoned_request_costs_its_connection() {
    let server = Libzmq::start().socket("ROUTER").await;
    let req = Req::new();
    let mut events = req.events();
    req.connect(server.bind("tcp://127.0.0.1:0").await).unwrap();
    let asking = ask(&req, "first");
    let first = server.recv().await;
    cancel(asking).await;
    assert!(matches!(disconnected(&mut events).await, Cause::RequestAbandoned));

    let asking = ask(&req, "second");
    let second = server.recv().await;
    assert_eq!([show(&first[1..]), show(&second[1..])], ["|first", "|second"]);
    server.send_all([first, second]).await;
    assert_eq!(asking.await.unwrap(), Ok(parts("second")));
}

async fn correlation_keeps_the_connection() {
    let server = Libzmq::start().socket("REP").await;
    let req = Req::new();
    req.set_correlate(true);
    req.set_routing_id("fixed").unwrap();
    let mut events = req.events();
    req.connect(server.bind("tcp://127.0.0.1:0").await).unwrap();
    let asking = ask(&req, "first");
    let first = server.recv().await;
    cancel(asking).await;

    let asking = ask(&req, "second");
    until(|| req.stats().accepted().messages() == 2).await;
    server.send(first).await;
    server.send(server.recv().await).await;
    assert_eq!(asking.await.unwrap(), Ok(parts("second")));
    assert_eq!(req.stats().discarded_for(DiscardReason::Unwanted).messages(), 1);
    assert!(!std::iter::from_fn(|| events.try_recv()).any(|it| it.cause().is_some()));
}

async fn echo_once(server: &Router) {
    server.send(server.recv().await.unwrap()).await.unwrap();
}

async fn a_reply_that_came_just_too_late_is_discarded() {
    let place = Place::inproc();
    let server: Router = bound(&place, hwm(10)).await;
    let req: Req = dialling(&place, hwm(10));
    {
        let mut asking = pin!(req.request("first"));
        assert!(poll_now(asking.as_mut()).await.is_pending());
        echo_once(&server).await;
    }
    let (reply, ()) = tokio::join!(req.request("second"), echo_once(&server));
    assert_eq!(reply, Ok(parts("second")));
    assert_eq!(req.stats().discarded().messages(), 1);
}

async fn a_request_fails_when_its_peer_leaves() {
    for place in Place::all() {
        let server: Router = bound(&place, hwm(10)).await;
        let req: Req = dialling(&place, hwm(10));
        let asking = ask(&req, "first");
        assert!(server.disconnect_peer(server.recv().await.unwrap().peer().unwrap()));
        assert_eq!(asking.await.unwrap(), Err(RequestError::Disconnected));
        let (reply, ()) = tokio::join!(req.request("second"), echo_once(&server));
        assert_eq!(reply, Ok(parts("second")));
    }
}

async fn a_refused_request_is_handed_back() {
    let place = Place::inproc();
    let server: Router = bound(&place, hwm(10)).await;
    let req: Req = dialling(&place, hwm(10).max_message_size(4));
    let refusal = SendError::TooLarge(parts("too long"), Limit::MessageSize(4));
    assert_eq!(req.request("too long").await, Err(RequestError::Send(refusal.into())));
    assert_eq!(tokio::join!(req.request("ok"), echo_once(&server)).0, Ok(parts("ok")));
}

async fn closing_ends_waiting_requests() {
    let place = Place::inproc();
    let server: Router = bound(&place, hwm(10)).await;
    let req: Req = dialling(&place, hwm(10));
    let asked = ask(&req, "asked");
    server.recv().await.unwrap();
    let in_line = ask(&req, "in line");
    _ = req.close().await;
    assert_eq!(asked.await.unwrap(), Err(RequestError::Closed));
    let refusal = SendError::Closed(parts("in line"));
    assert_eq!(in_line.await.unwrap(), Err(RequestError::Send(refusal.into())));
}

async fn concurrent_requests_take_turns() {
    let place = Place::inproc();
    let server: Router = bound(&place, hwm(10)).await;
    let req: Req = dialling(&place, hwm(10));
    let line_up = |text: &'static str| {
        let req = req.clone();
        parked(async move { req.request(text).await })
    };
    let (first, impatient, last) = (line_up("1").await, line_up("2").await, line_up("3").await);
    cancel(impatient).await;
    assert_eq!(server.stats().received().messages(), 1);
    echo_once(&server).await;
    echo_once(&server).await;
    assert_eq!([first.await.unwrap(), last.await.unwrap()], [Ok(parts("1")), Ok(parts("3"))]);
}

async fn no_cancellation_mixes_up_replies() {
    for (correlate, relaxed) in [(false, false), (false, true), (true, false), (true, true)] {
        for place in Place::all() {
            let server = bound::<kind::Rep>(&place, hwm(1000)).await;
            let serving = tokio::spawn(async move {
                while let Ok(request) = server.recv().await {
                    tokio::task::yield_now().await;
                    server.send(request).await.unwrap();
                }
            });
            let req: Req = dialling(&place, hwm(1000));
            req.set_correlate(correlate);
            req.set_relaxed(relaxed);
            let askers = [1, 2, 3].map(|seed| tokio::spawn(ask_fitfully(req.clone(), seed)));
            futures::future::try_join_all(askers).await.unwrap();
            ledger(&req.stats());
            cancel(serving).await;
        }
    }
}

/// Gives up on every other request, after a random few turns of the runtime.
async fn ask_fitfully(req: Req, seed: usize) {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    for round in 0..60 {
        let question = numbered(1000 * seed + round, random.usize(..200));
        let turns = random.usize(..12);
        let patience = async {
            match round % 2 {
                0 => yield_times(turns).await,
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            reply = req.request(question.clone()) => assert_eq!(reply, Ok(question)),
            () = patience => {}
        }
    }
}

async fn a_request_never_gets_the_reply_to_an_earlier_send() {
    for place in Place::all() {
        let server: Router = bound(&place, hwm(10)).await;
        let req: Req = dialling(&place, hwm(10));
        req.set_relaxed(true);
        req.send("first").await.unwrap();
        req.send("second").await.unwrap();
        echo_once(&server).await;
        assert_eq!(next(&req).await, "first");
        let second = server.recv().await.unwrap();

        let asking = ask(&req, "third");
        let third = server.recv().await.unwrap();
        for reply in [second, third] {
            server.send(reply).await.unwrap();
        }
        assert_eq!(asking.await.unwrap(), Ok(parts("third")));
    }
}
