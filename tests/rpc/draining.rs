//! Stopping a server without losing what it owes.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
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
    a_successor_is_dialled_while_the_old_server_finishes,
    closing_or_unbinding_also_hands_back_what_was_not_taken,
    a_server_that_stays_for_a_job_given_up_is_left,
    a_rolling_restart_fails_and_repeats_no_call,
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
        let untaken = calls.pop().unwrap();
        for call in calls {
            assert!(call.await.unwrap()[0] == payload(8 << 20));
        }
        _ = client.close().await;
        assert_eq!(untaken.await.unwrap_err().outcome(), Outcome::NotRun);
    }
}

async fn a_worker_that_drains_hands_its_other_jobs_on() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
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

async fn a_successor_is_dialled_while_the_old_server_finishes() {
    for place in Place::all() {
        let (client, old) = pair(&place).await;
        let mut calls = start_all(&client, 0..2).await;
        calls.push(client.call(["2".into(), payload(1 << 20)]).queued().await);
        let long = take(&old, 0).await;
        let draining = old.drain(LONG);
        let succeeding = async {
            let new = Server::new();
            new.bind(&place).await.unwrap();
            calls.push(start(&client, 3).await);
            for job in 1..4 {
                echo(take(&new, job).await).await;
            }
            echo(long).await;
            new
        };
        let (report, new) = tokio::join!(biased; draining, succeeding);
        assert_eq!((report.unanswered(), report.unsent()), (0, 0));
        assert_eq!(join_all(calls.into_iter().map(answer_of)).await, [0, 1, 2, 3]);
        until(|| client.peers().len() == 1).await;
        assert_eq!((new.peers().len(), client.call_stats().repeated()), (1, 0));
        client.disconnect(&place).unwrap();
        until(|| new.peers().is_empty()).await;
    }
}

async fn closing_or_unbinding_also_hands_back_what_was_not_taken() {
    for unbinds in [false, true] {
        let place = Place::tcp();
        let (client, old) = pair(&place).await;
        let [lost, untaken] = start_all(&client, 0..2).await.try_into().unwrap();
        let _held = take(&old, 0).await;
        if unbinds {
            old.unbind(&place).unwrap()
        } else {
            _ = old.close().await
        }
        assert_eq!(told(&lost.await.unwrap_err()), (CallErrorKind::Lost, Outcome::Unknown, 1));
        let new = Server::new();
        new.bind(&place).await.unwrap();
        echo(take(&new, 1).await).await;
        assert_eq!(answer_of(untaken).await, 1);
    }
}

async fn a_server_that_stays_for_a_job_given_up_is_left() {
    let place = Place::tcp();
    let (client, old) = pair(&place).await;
    client.set_job_timeout(25 * BRIEF);
    // On a busy machine, a job can time out before it is taken.
    let (call, _hung) = loop {
        let mut call = start(&client, 0).await;
        tokio::select! {
            request = take(&old, 0) => break (call, request),
            _ = &mut call => {}
        }
    };
    assert_eq!(call.await.unwrap_err().kind(), CallErrorKind::JobTimedOut);
    client.set_job_timeout(None);
    assert!(old.drain(LONG).now_or_never().is_none());
    let new = Server::new();
    new.bind(&place).await.unwrap();
    let call = start(&client, 1).await;
    echo(take(&new, 1).await).await;
    assert_eq!(answer_of(call).await, 1);
}

async fn a_rolling_restart_fails_and_repeats_no_call() {
    const CALLS: usize = 100_000;
    const CALLERS: usize = 100;
    let runs = Arc::new(Vec::from_iter((0..CALLS).map(|_| AtomicU8::new(0))));
    let serve = async |place: &Place| {
        let (server, runs) = (Server::new(), Arc::clone(&runs));
        server.bind(place).await.unwrap();
        let serving = server.clone();
        tokio::spawn(async move {
            while let Some(request) = serving.next().await {
                let job = number(&request[0]);
                runs[job].fetch_add(1, Relaxed);
                let time = if job.is_multiple_of(499) { 5 * BRIEF } else { Duration::ZERO };
                tokio::spawn(tokio::time::sleep(time).then(|()| echo(request)));
            }
        });
        server
    };
    let (client, places) = (Client::new(), [(); 3].map(|()| Place::tcp()));
    let mut servers = join_all(places.iter().map(serve)).await;
    places.iter().for_each(|place| client.connect(place).unwrap());
    let callers = Vec::from_iter((0..CALLERS).map(|caller| {
        let client = client.clone();
        tokio::spawn(async move {
            for job in (caller..CALLS).step_by(CALLERS) {
                assert_eq!(answer_of(start(&client, job).await).await, job);
            }
        })
    }));
    let mut untaken = 0;
    for restart in 0..30 {
        until(|| client.call_stats().answered() >= 3000 * (restart as u64 + 1)).await;
        let (report, successor) =
            tokio::join!(biased; servers[restart % 3].drain(LONG), serve(&places[restart % 3]));
        assert_eq!(report.unanswered(), 0);
        untaken += report.untaken();
        servers[restart % 3] = successor;
    }
    assert!(join_all(callers).await.iter().all(Result::is_ok));
    assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1) && untaken > 0);
}
