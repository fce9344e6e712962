//! Servers that keep their connection and never answer. The clock is paused, and inproc takes no time.

use tokio::time::{Instant, sleep, timeout};
use zestmq::Options;
use zestmq::rpc::CallErrorKind;

use crate::*;

const JOB_TIME: Duration = Duration::from_secs(10);

fn received(server: &Server) -> u64 {
    let stats = server.request_stats();
    stats.taken() + stats.skipped() + server.stats().unread().messages()
}

#[tokio::test(start_paused = true)]
async fn a_job_timeout_frees_the_only_worker() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    let (hung, began) = (worker(&client, &place).await, Instant::now());
    client.set_job_timeout(JOB_TIME);
    drop(start(&client, 0).await);
    let error = client.call("1").attempts(2).await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (CallErrorKind::JobTimedOut, 2));
    assert_eq!(began.elapsed().as_secs(), 20);
    assert_eq!((hung.request_stats().skipped(), hung.stats().unread().messages()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hung_worker_is_tried_ever_more_rarely_and_never_with_a_repeat() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    let (hung, healthy) = (worker(&client, &place).await, worker(&client, &place).await);
    client.set_job_timeout(JOB_TIME);
    client.set_attempts(2);
    let hanging = hung.clone();
    let first = tokio::spawn(async move { hanging.next().await.unwrap() });
    tokio::spawn(async move {
        while let Some(request) = healthy.next().await {
            sleep(JOB_TIME / 2).await;
            echo(request).await;
        }
    });
    for (job, call) in start_all(&client, 0..100).await.into_iter().enumerate() {
        assert_eq!(answer_of(call).await, job);
    }
    // At 0, 3, 8, 17 and 34 of the 50 job timeouts that this took.
    assert_eq!((received(&hung), client.call_stats().repeated()), (5, 5));

    echo(first.await.unwrap()).await;
    let _calls = start_all(&client, 0..2).await;
    assert_eq!(received(&hung), 6);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_in_one_request_among_many_is_not_passed_over() {
    let (client, place) = (Client::new(), Place::inproc());
    client.bind(&place).await.unwrap();
    client.set_job_timeout(JOB_TIME);
    let careless = worker(&client, &place).await;
    let (ignored, _answered) = (start(&client, 0).await, start(&client, 1).await);
    let _held = take(&careless, 0).await;
    echo(take(&careless, 1).await).await;
    let _other = worker(&client, &place).await;
    assert_eq!(ignored.await.unwrap_err().kind(), CallErrorKind::JobTimedOut);
    let _calls = start_all(&client, 2..4).await;
    assert_eq!(received(&careless), 3);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_call_does_not_keep_its_place_for_ever() {
    let place = Place::inproc();
    let client = work_queue(&place).await;
    let (server, began) = (worker(&client, &place).await, Instant::now());
    let (call, _held) = (start(&client, 0).await, take(&server, 0).await);
    drop(call);
    let _next = start(&client, 1).await;
    let _taken = take(&server, 1).await;
    assert_eq!((began.elapsed().as_secs(), client.call_stats().abandoned()), (600, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hung_server_is_passed_over_when_callers_give_up_on_it() {
    for (extensions, is_dropped) in [(true, false), (true, true), (false, false), (false, true)] {
        let (client, place) = (Client::new(), Place::inproc());
        client.bind(&place).await.unwrap();
        let healthy = worker(&client, &place).await;
        let hung = Server::with_options(Options::default().extensions(extensions));
        hung.connect(&place).unwrap();
        client.wait_for_peers(2).await.unwrap();
        tokio::spawn(async move {
            while let Some(request) = healthy.next().await {
                echo(request).await;
            }
        });
        client.set_timeout((!is_dropped).then_some(JOB_TIME));
        let mut failed = 0;
        for _ in 0..100 {
            let outcome = timeout(JOB_TIME + BRIEF, client.call("0")).await;
            failed += usize::from(!matches!(outcome, Ok(Ok(_))));
            sleep(JOB_TIME / 2).await;
        }
        assert!((2..=6).contains(&failed), "{failed} calls failed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_streams_past_the_job_timeout_is_not_passed_over() {
    let (client, place) = (Client::new(), Place::inproc());
    client.bind(&place).await.unwrap();
    client.set_job_timeout(JOB_TIME);
    let talkative = worker(&client, &place).await;
    let (mut replies, request) = (client.call("0").stream(), take(&talkative, 0).await);
    request.send("part").await.unwrap();
    let _other = worker(&client, &place).await;
    replies.next().await.unwrap().unwrap();
    assert_eq!(replies.next().await.unwrap().unwrap_err().kind(), CallErrorKind::JobTimedOut);
    let _calls = start_all(&client, 1..3).await;
    assert_eq!(received(&talkative), 2);
}
