//! `zestmq proxy`, between libzmq's sockets.

use serde_json::Value;
use zestmq_tests::{Place, frames};

use crate::process::{Process, bound, connected, run, zestmq};

async fn counters_with(proxy: &mut Process, side: &str, name: &str, value: u64) -> Value {
    loop {
        let counters = proxy.json().await;
        if counters["side"] == side && counters[name] == value {
            return counters;
        }
    }
}

#[test]
fn requests_and_replies_pass() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::ipc());
        let rep = bound("REP", &back).await;
        let proxy = zestmq!("proxy router-dealer --frontend {front} --backend-connect {back}");
        let req = connected("REQ", &front).await;
        req.send(["ask", "twice"]).await;
        assert_eq!(rep.recv().await, frames(["ask", "twice"]));
        rep.send(["answer"]).await;
        assert_eq!(req.recv().await, frames(["answer"]));
        proxy.signal("INT");
        proxy
            .succeeds()
            .await
            .said("forwarded 1 message to the backend and 1 to the frontend, dropped 0");
    });
}

#[test]
fn a_late_subscriber_gets_each_topics_last_value() {
    run(async || {
        let (front, back) = (Place::tcp(), Place::tcp());
        let publisher = bound("XPUB", &front).await;
        let sides = format!("--frontend-connect {front} --backend {back}");
        let mut proxy = zestmq!("proxy xsub-xpub {sides} --last-value-cache 10000 --stats 0.01");
        assert_eq!(publisher.recv().await, frames(["\x01"]));
        publisher.send_all([["a", "old"], ["b", "other"], ["a", "new"]].map(frames)).await;
        while counters_with(&mut proxy, "frontend", "received", 3).await["unread"] != 0 {}

        let sub = connected("SUB", &back).await;
        sub.set("SUBSCRIBE", "a").await;
        assert_eq!(sub.recv().await, frames(["a", "new"]));
        publisher.send(["a", "live"]).await;
        assert_eq!(sub.recv().await, frames(["a", "live"]));
        let counters = counters_with(&mut proxy, "backend", "sent", 2).await;
        assert_eq!(
            (&counters["endpoint"], &counters["sent_bytes"]),
            (&back.endpoint().into(), &9.into())
        );
    });
}

#[test]
fn after_a_signal_what_has_arrived_is_forwarded_or_counted() {
    run(async || {
        for (linger, has_worker) in [(100, true), (0, false)] {
            let (front, back) = (Place::tcp(), Place::tcp());
            let sides = format!("--frontend {front} --backend {back}");
            let mut proxy = zestmq!("proxy pull-push {sides} --stats 0.01 --linger {linger}");
            let (push, messages) =
                (connected("PUSH", &front).await, [["a"], ["b"], ["c"]].map(frames));
            push.send_all(messages.clone()).await;
            counters_with(&mut proxy, "frontend", "received", 3).await;
            proxy.signal("TERM");
            if has_worker {
                assert_eq!(connected("PULL", &back).await.recv_many(3).await, messages);
                proxy.succeeds().await.said("forwarded 3 messages").said("dropped 0");
            } else {
                proxy.fails().await.said("forwarded 0 messages").said("dropped 3");
            }
        }
    });
}

#[test]
fn a_taken_address_and_an_unfit_cache_are_explained() {
    run(async || {
        let place = Place::tcp();
        let sides = format!("--frontend {place} --backend {place}");
        zestmq!("proxy pull-push {sides}").fails().await.said("cannot bind");
        zestmq!("proxy pull-push {sides} --last-value-cache 1")
            .fails()
            .await
            .said("is for xsub-xpub");
    });
}
