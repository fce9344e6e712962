//! Stopping a server without losing what it owes.

use futures::future::join_all;
use zestmq::rpc::{CallErrorKind, Client, ReplyError, Server};
use zestmq::{Dealer, Options};
use zestmq_tests::events::disconnected;
use zestmq_tests::{Place, both_flavours, payload, until};

use crate::*;

both_flavours!(
    owed_replies_are_delivered_and_nothing_more_is_taken,
    a_worker_that_drains_hands_its_other_jobs_on,
    the_deadline_ends_it_and_the_report_says_what_was_left,
);

async fn owed_replies_are_delivered_and_nothing_more_is_taken() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        server.update_options(|options| options.linger(Duration::ZERO));
        let idle = Client::new();
        let mut idle_events = idle.events();
        idle.connect(&place).unwrap();
        server.wait_for_peers(2).await.unwrap();
        let mut calls = start_all(&client, 0..4).await;
        let held = take_all(&server, 0..3).await;
        until(|| server.stats().unread().messages() == 1).await;

        let draining = server.clone();
        let report = tokio::spawn(async move { draining.drain(LONG).await });
        disconnected(&mut idle_events).await;
        assert!(server.next().await.is_none() && !report.is_finished());
        for request in held {
            request.reply(payload(8 << 20)).await.unwrap();
        }
        let report = report.await.unwrap();
        assert_eq!((report.unanswered(), report.unsent(), report.untaken()), (0, 0, 1));
        assert_eq!(calls.pop().unwrap().await.unwrap_err().kind(), CallErrorKind::Lost);
        for call in calls {
            assert!(call.await.unwrap()[0] == payload(8 << 20));
        }
    }
}

async fn a_worker_that_drains_hands_its_other_jobs_on() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
    client.set_attempts(2);
    let leaver = worker(&client, &place).await;
    let calls = start_all(&client, 0..3).await;
    let request = take(&leaver, 0).await;
    _ = tokio::join!(biased; leaver.drain(LONG), echo(request));
    until(|| client.peers().is_empty()).await;
    let stayer = worker(&client, &place).await;
    for job in 1..3 {
        echo(take(&stayer, job).await).await;
    }
    assert_eq!(join_all(calls.into_iter().map(answer_of)).await, [0, 1, 2]);
}

async fn the_deadline_ends_it_and_the_report_says_what_was_left() {
    let server = Server::with_options(Options::default().linger(None));
    let deaf = Dealer::with_options(Options::default().recv_hwm(1));
    deaf.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    for job in 0..3 {
        deaf.send(["", &job.to_string()]).await.unwrap();
    }
    let [small, large, kept] = take_all(&server, 0..3).await.try_into().unwrap();
    echo(small).await;
    until(|| deaf.stats().unread().messages() == 1).await;
    large.reply(payload(50 << 20)).await.unwrap();
    let report = server.drain(BRIEF).await;
    assert_eq!((report.unanswered(), report.unsent()), (1, 1));
    assert!(matches!(kept.reply("late").await, Err(ReplyError::Send(_))));
    assert_eq!(Server::new().drain(LONG).await.unanswered(), 0);
}
