//! `zestmq proxy queue`, with pyzmq's peers and our own.

use std::fs;
use std::time::Duration;

use futures::future::join_all;
use zestmq::rpc::{CallErrorKind, Client, Failure, Outcome, Server};
use zestmq_tests::{Place, frames, number, until};

use crate::process::{Folder, Process, connected, run, zestmq};

fn python<'a>(role: &'a str, place: &'a Place, jobs: impl IntoIterator<Item = &'a str>) -> Process {
    let words = ["-I", "-c", include_str!("queue_peer.py"), role, place.endpoint()];
    Process::start(&zestmq_tests::python(), words.into_iter().chain(jobs))
}

async fn worker(place: &Place) -> Server {
    let server = Server::new();
    server.connect(place).unwrap();
    server.wait_for_peers(1).await.unwrap();
    server
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn every_job_is_answered_once_while_workers_and_the_broker_are_killed() {
    run(async || {
        let (front, back, mut random) = (Place::tcp(), Place::tcp(), fastrand::Rng::with_seed(1));
        let start = || zestmq!("proxy queue --frontend {front} --backend {back} --attempts 100");
        let (mut broker, mut workers) = (start(), [(); 4].map(|()| python("worker", &back, [])));
        let names = Vec::from_iter((0..20).map(|job| format!("py{job}")));
        let other_client = python("client", &front, names.iter().map(String::as_str));
        let client = Client::new();
        client.set_attempts(100);
        client.connect(&front).unwrap();
        let calls = tokio::spawn(join_all((0..200).map(|job| client.call(job.to_string()))));
        for kill in 1..=12 {
            until(|| client.call_stats().answered() >= 15 * kill).await;
            if kill % 4 == 0 {
                broker.signal("KILL");
                broker.ended().await;
                broker = start();
            } else {
                workers[random.usize(..4)] = python("worker", &back, []);
            }
        }
        let answers = calls.await.unwrap().into_iter().map(|reply| number(&reply.unwrap()[0]));
        assert!(answers.eq(0..200) && client.call_stats().repeated() > 0);
        assert_eq!(client.stats().discarded().messages(), 0);
        assert!(other_client.succeeds().await.stdout.lines().eq(&names));
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_job_that_kills_three_workers_is_reported_and_can_be_sent_again() {
    run(async || {
        let (front, back, folder) = (Place::tcp(), Place::ipc(), Folder::new());
        let path = folder.path("failed.jsonl");
        let mut broker =
            zestmq!("proxy queue --frontend {front} --backend {back} --failed-jobs {path}");
        let client = connected("DEALER", &front).await;
        client.send_all([frames(["bare"]), frames(["", "poison"])]).await;
        for _ in 0..3 {
            python("worker", &back, []).fails().await;
        }
        let line = broker.says("failed").await;
        assert!(line.contains("poison") && line.contains("after 3 attempts"), "{line}");
        until(|| fs::read_to_string(&path).unwrap() == "[\"poison\"]\n").await;

        let rep = connected("REP", &back).await;
        let again = zestmq!("cat req --connect {front} --format json");
        let again = again.fed(fs::read(&path).unwrap()).await;
        assert_eq!(rep.recv().await, frames(["poison"]));
        rep.send(["cured"]).await;
        assert_eq!(again.succeeds().await.stdout, "[\"cured\"]\n");
        broker.signal("INT");
        (broker.succeeds().await.said("answered 1 job, repeated 2, failed 1, dropped 0"))
            .said("ignored 1 message");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn flags_change_the_limits_and_a_signal_lets_jobs_finish() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let sides = format!("--frontend {front} --backend {back}");
        let broker = zestmq!("proxy queue {sides} --jobs-per-worker 2 --linger 100");
        let (server, client, idle) = (worker(&back).await, Client::new(), Client::new());
        idle.connect(&front).unwrap();
        idle.wait_for_peers(1).await.unwrap();
        client.connect(&front).unwrap();
        let calls = tokio::spawn(join_all(["a", "b"].map(|job| client.call(job))));
        let held = [server.next().await.unwrap(), server.next().await.unwrap()];
        broker.signal("TERM");
        until(|| !idle.peers()[0].is_connected()).await;
        for request in held {
            request.reply("done").await.unwrap();
        }
        assert!(calls.await.unwrap().iter().all(Result::is_ok));
        broker.succeeds().await.said("answered 2 jobs");

        let mut broker = zestmq!("proxy queue {sides} --attempts 2 --job-timeout 0.01");
        let _call = client.call("slow").queued().await;
        broker.says("within the job timeout, after 2 attempts").await;
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn jobs_that_outlast_the_linger_time_are_filed() {
    run(async || {
        let (front, back, folder) = (Place::tcp(), Place::tcp(), Folder::new());
        let (sides, path) = (format!("--frontend {front} --backend {back}"), folder.path("failed"));
        let broker = zestmq!("proxy queue {sides} --linger 0 --failed-jobs {path}");
        let (server, client) = (worker(&back).await, Client::new());
        client.connect(&front).unwrap();
        let _held = (client.call("long").queued().await, server.next().await);
        broker.signal("TERM");
        broker.fails().await.said("the queue has stopped").said("--linger ended before");
        assert_eq!(fs::read_to_string(&path).unwrap(), "[\"long\"]\n");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_client_has_the_linger_time_to_receive_its_reply() {
    run(async || {
        for (linger, is_answered_first, receives) in
            [(100, true, true), (100, false, true), (4, true, false)]
        {
            let (front, back) = (Place::tcp(), Place::tcp());
            let broker =
                zestmq!("proxy queue --frontend {front} --backend {back} --linger {linger}");
            let (server, client, idle) =
                (worker(&back).await, zestmq::Dealer::new(), Client::new());
            idle.connect(&front).unwrap();
            idle.wait_for_peers(1).await.unwrap();
            client.connect(&front).unwrap();
            client.send(["", "job"]).await.unwrap();
            let mut held = server.next().await;
            if let Some(request) = held.take_if(|_| is_answered_first) {
                request.reply("done").await.unwrap();
                until(|| client.stats().received().messages() == 1).await;
            }
            broker.signal("TERM");
            until(|| !idle.peers()[0].is_connected()).await;
            if let Some(request) = held {
                request.reply("done").await.unwrap();
            }
            if receives {
                // Being late is the case under test.
                tokio::time::sleep(Duration::from_secs(1)).await;
                assert_eq!(&client.recv().await.unwrap()[1], b"done");
                broker.succeeds().await.said("answered 1 job");
            } else {
                let ended = broker.fails().await;
                assert!(!ended.stderr.contains("stopped before"), "{}", ended.stderr);
                ended.said("1 message unconfirmed");
            }
        }
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_full_disk_stops_no_other_job() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let sides = format!("--frontend {front} --backend {back}");
        let mut broker = zestmq!("proxy queue {sides} --attempts 1 --failed-jobs /dev/full");
        let client = Client::new();
        client.connect(&front).unwrap();
        let _lost = client.call("poison").queued().await;
        python("worker", &back, []).fails().await;
        broker.says("cannot write /dev/full").await;
        let _worker = python("worker", &back, []);
        assert_eq!(number(&client.call("7").await.unwrap()[0]), 7);
        broker.signal("TERM");
        broker.fails().await.said("answered 1 job");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn failures_deadlines_streams_and_cancellations_pass_through() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let broker = zestmq!("proxy queue --frontend {front} --backend {back} --attempts 1");
        let (server, client) = (worker(&back).await, Client::new());
        client.connect(&front).unwrap();

        let call = client.call("bad").timeout(Duration::from_secs(3600)).queued().await;
        let request = server.next().await.unwrap();
        assert!((3000..=3600).contains(&request.time_left().unwrap().as_secs()));
        request.fail(Failure::new(7, "no")).await.unwrap();
        assert_eq!(call.await.unwrap_err().failure(), Some(&Failure::new(7, "no")));

        for is_complete in [true, false] {
            let (mut replies, request) =
                (client.call("count").stream(), server.next().await.unwrap());
            for index in 0..3 {
                request.send(index.to_string()).await.unwrap();
                assert_eq!(number(&replies.next().await.unwrap().unwrap()[0]), index);
            }
            if is_complete {
                request.end().await.unwrap();
                assert!(replies.next().await.is_none());
            } else {
                drop(replies);
                request.cancelled().await;
            }
        }

        let (call, _held) = (client.call("lost").queued().await, server.next().await);
        _ = server.close().await;
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (CallErrorKind::GivenUp, Outcome::Unknown));
        broker.signal("TERM");
        let ended = broker.succeeds().await;
        assert!(ended.stderr.contains("lost") && !ended.stderr.contains("bad"));
        ended.said("answered 1 job, repeated 0, failed 2, dropped 1");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_frozen_worker_is_reported_and_loses_its_job_by_default() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let mut broker = zestmq!("proxy queue --frontend {front} --backend {back}");
        let (frozen, client) = (python("worker", &back, []), Client::new());
        client.connect(&front).unwrap();
        client.call("0").await.unwrap();
        frozen.signal("STOP");
        let call = client.call("1").queued().await;
        assert!(broker.says("for 10 s").await.contains(r#"job [b"1"]"#));
        let _healthy = python("worker", &back, []);
        assert_eq!(number(&call.await.unwrap()[0]), 1);
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_hung_worker_is_reported_after_its_client_has_given_up() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let sides = format!("--frontend {front} --backend {back}");
        let mut broker = zestmq!("proxy queue {sides} --jobs-per-worker 3");
        let (server, client) = (worker(&back).await, Client::new());
        client.connect(&front).unwrap();
        let (call, heeded) = (client.call("heeded").queued().await, server.next().await.unwrap());
        drop(call);
        heeded.cancelled().await;
        let (call, _hung) = (client.call("dropped").queued().await, server.next().await);
        drop((call, heeded));
        let call = client.call("expired").timeout(Duration::from_secs(2)).queued().await;
        let _hung_too = server.next().await;
        call.await.unwrap_err();
        let said = broker.says("for 10 s").await + &broker.says("for 10 s").await;
        assert!(said.contains("dropped") && said.contains("expired"), "{said}");
        broker.signal("TERM");
        assert!(!broker.succeeds().await.stderr.contains("heeded"));
    });
}

#[test]
fn flags_of_other_proxies_are_refused() {
    run(async || {
        let sides = "--frontend tcp://127.0.0.1:0 --backend tcp://127.0.0.1:0";
        for (words, complaint) in [
            ("pull-push --attempts 2", "--attempts is for queue"),
            ("queue --nodrop", "--nodrop is for xsub-xpub"),
            ("queue --job-timeout 0", "above zero"),
            ("queue --failed-jobs /", "cannot write /"),
        ] {
            zestmq!("proxy {words} {sides}").fails().await.said(complaint);
        }
    });
}
