//! A server says why there is no reply, and the caller learns whether its call has run.

use futures::future::join_all;
use tower::{BoxError, ServiceBuilder, service_fn};
use zestmq::rpc::{CallErrorKind, Failure, Incoming, Outcome, ReplyError};
use zestmq::{Message, Options, Req};
use zestmq_tests::{both_flavours, until, within_deadline};

use crate::*;

both_flavours!(
    a_failure_reaches_the_caller_and_is_not_repeated,
    dropped_requests_fail_at_once_and_keep_no_place,
    a_dropped_call_uses_its_further_attempts,
    a_lost_attempt_leaves_the_outcome_unknown,
    a_proxy_passes_each_outcome_on,
    a_long_failure_is_cut_and_printed_safely,
    without_the_extension_nothing_but_replies_is_sent,
    a_tower_service_answers_fails_and_is_cancelled,
);

async fn a_failure_reaches_the_caller_and_is_not_repeated() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        client.set_attempts(3);
        let [failed, declined] = start_all(&client, 0..2).await.try_into().unwrap();
        take(&server, 0).await.fail(Failure::new(7, "out of lemons")).await.unwrap();
        take(&server, 1).await.fail(Failure::declined(8, "not today")).await.unwrap();

        let error = failed.await.unwrap_err();
        assert_eq!(told(&error), (CallErrorKind::Failed, Outcome::Failed, 1));
        assert_eq!(error.failure(), Some(&Failure::new(7, "out of lemons")));
        assert_eq!(error.to_string(), format!("{place}: the call failed: out of lemons (code 7)"));
        assert_eq!(
            told(&declined.await.unwrap_err()),
            (CallErrorKind::Declined, Outcome::NotRun, 0)
        );
        let stats = server.request_stats();
        assert_eq!((stats.taken(), stats.failed(), stats.in_hand()), (2, 2, 0));
    }
}

async fn dropped_requests_fail_at_once_and_keep_no_place() {
    let (client, server) = pair(&Place::tcp()).await;
    tokio::spawn(async move {
        while let Some(request) = server.next().await {
            if &request[0] == b"good" {
                echo(request).await;
            }
        }
    });
    for outcome in join_all((0..2000).map(|_| client.call("bad"))).await {
        assert_eq!(told(&outcome.unwrap_err()), (CallErrorKind::Dropped, Outcome::Failed, 1));
    }
    assert_eq!(&client.call("good").await.unwrap()[0], b"good");
}

#[test]
fn a_panic_fails_its_call() {
    within_deadline(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let (client, server) = pair(&Place::tcp()).await;
            let (call, request) = (start(&client, 1).await, take(&server, 1).await);
            tokio::spawn(async move { request.get(5).unwrap().len() });
            assert_eq!(
                call.await.unwrap_err().failure().unwrap().message(),
                "its handler panicked"
            );
        });
    });
}

async fn a_dropped_call_uses_its_further_attempts() {
    let (client, server) = pair(&Place::tcp()).await;
    let call = client.call("1").attempts(2).queued().await;
    drop(take(&server, 1).await);
    assert!(take(&server, 1).await.reply(Message::new()).await.is_err());
    let error = call.await.unwrap_err();
    assert_eq!(told(&error), (CallErrorKind::Dropped, Outcome::Failed, 2));
    assert!(error.to_string().contains("its answer cannot be sent"), "{error}");
}

async fn a_lost_attempt_leaves_the_outcome_unknown() {
    let (client, server) = pair(&Place::tcp()).await;
    for kind in [CallErrorKind::Failed, CallErrorKind::Declined, CallErrorKind::Dropped] {
        let (call, lost) = (client.call("0").attempts(2).queued().await, take(&server, 0).await);
        server.disconnect_peer(lost.peer());
        let request = take(&server, 0).await;
        match kind {
            CallErrorKind::Failed => request.fail(Failure::new(1, "no")).await.unwrap(),
            CallErrorKind::Declined => request.fail(Failure::declined(1, "no")).await.unwrap(),
            _ => drop(request),
        }
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (kind, Outcome::Unknown));
    }
}

async fn a_proxy_passes_each_outcome_on() {
    let ((client, front), (back, worker)) = (pair(&Place::tcp()).await, pair(&Place::tcp()).await);
    let pass_on = async |job| {
        let (call, request) = (start(&client, job).await, take(&front, job).await);
        let error = back.call(&*request).await.unwrap_err();
        request.fail(error.passed_on()).await.unwrap();
        call.await.unwrap_err()
    };
    let failing = async { take(&worker, 0).await.fail(Failure::new(5, "no")).await.unwrap() };
    assert_eq!(tokio::join!(pass_on(0), failing).0.failure(), Some(&Failure::new(5, "no")));
    let dying = async { (take(&worker, 1).await, worker.close().await) };
    assert_eq!(
        told(&tokio::join!(pass_on(1), dying).0),
        (CallErrorKind::GivenUp, Outcome::Unknown, 1)
    );
    _ = back.close().await;
    assert_eq!(pass_on(2).await.outcome(), Outcome::NotRun);
}

async fn a_long_failure_is_cut_and_printed_safely() {
    let (client, server) = pair(&Place::tcp()).await;
    for (limit, length) in [(0, 16_383), (101, 83)] {
        server.update_options(|options| options.max_message_size(limit));
        let call = start(&client, 1).await;
        let failure = Failure::new(1, format!("\x1b{}", "é".repeat(20_000)));
        take(&server, 1).await.fail(failure).await.unwrap();
        let error = call.await.unwrap_err();
        assert_eq!(error.failure().unwrap().message().len(), length);
        assert!(error.to_string().contains(r"\x1bé"));
    }
}

async fn without_the_extension_nothing_but_replies_is_sent() {
    let plain = || Options::default().extensions(false);
    let ends = [(plain(), Options::default()), (Options::default(), plain())];
    for ((ours, theirs), place) in ends.into_iter().zip([Place::tcp(), Place::inproc()]) {
        let (client, server) = (Client::with_options(ours), Server::with_options(theirs));
        client.connect(server.bind(&place).await.unwrap()).unwrap();
        let call = client.call("0").timeout(LONG).queued().await;
        let request = take(&server, 0).await;
        assert_eq!(request.time_left(), None);
        assert_eq!(request.fail(Failure::new(1, "no")).await, Err(ReplyError::PlainClient));
        drop(call);
        let mut replies = client.call("1").stream();
        let request = take(&server, 1).await;
        assert_eq!(request.send("part").await, Err(ReplyError::NotAStream));
        echo(request).await;
        assert_eq!(number(&replies.next().await.unwrap().unwrap()[0]), 1);
        assert!(replies.next().await.is_none());
        assert_eq!(
            (server.stats().received().messages(), client.stats().received().messages()),
            (2, 1)
        );
    }
}

async fn a_tower_service_answers_fails_and_is_cancelled() {
    let place = Place::tcp();
    let (client, server) = pair(&place).await;
    let handle = async |request: Incoming| -> Result<Message, BoxError> {
        match request.text(0)? {
            "fail" => Err(Failure::new(3, "as asked").into()),
            "hang" => std::future::pending().await,
            "time" => Ok(request.time_left().unwrap().as_secs().to_string().into()),
            _ => Ok(request.into()),
        }
    };
    let service =
        ServiceBuilder::new().timeout(LONG).concurrency_limit(1).service(service_fn(handle));
    let serving = server.clone();
    let serving = tokio::spawn(async move { serving.serve(service).await });

    assert_eq!(
        client.call("fail").await.unwrap_err().failure(),
        Some(&Failure::new(3, "as asked"))
    );
    assert!(client.call([0xff]).await.unwrap_err().to_string().contains("frame 0 is not text"));
    let hung = client.call("hang").queued().await;
    until(|| server.request_stats().in_hand() == 1).await;
    // Its permit is the only one.
    drop(hung);
    assert!((3000..=3600).contains(&number(&client.call("time").timeout(LONG).await.unwrap()[0])));
    let req = Req::new();
    req.connect(&place).unwrap();
    assert_eq!(&req.request("plain").await.unwrap()[0], b"plain");
    assert_eq!(server.drain(LONG).await.unanswered(), 0);
    serving.await.unwrap().unwrap();
}
