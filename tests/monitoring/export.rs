//! The names that dashboards and logs depend on.

use std::sync::LazyLock;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use serde_json::json;
use zestmq::rpc::{Client, Server};
use zestmq::{AttachError, DropReason, EventKind, Pub, Sub};
use zestmq_tests::events::wait_for;
use zestmq_tests::options::hwm;
use zestmq_tests::sockets::{bound, subscriber};
use zestmq_tests::{Place, until};

static PROMETHEUS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| PrometheusBuilder::new().install_recorder().unwrap());

async fn subscribed(publisher: &Pub, place: &Place) -> Sub {
    let sub = subscriber(place, hwm(10), "");
    publisher.wait_for_subscribers("", 1).await.unwrap();
    sub
}

async fn shows(lines: &[&str]) {
    until(|| {
        let page = PROMETHEUS.render();
        lines.iter().all(|line| page.lines().any(|shown| shown == *line))
    })
    .await;
}

#[test]
fn a_socket_is_exported_until_it_closes_and_its_successor_goes_on() {
    LazyLock::force(&PROMETHEUS);
    assert!(matches!(Pub::new().export_metrics("x"), Err(AttachError::NoRuntime)));
    zestmq_tests::Flavour::CurrentThread.run(async || {
        for round in 1..=2 {
            let (publisher, place) = (Pub::with_options(hwm(10)), Place::inproc());
            publisher.export_metrics("prices").unwrap();
            publisher.set_last_value_cache(1 << 20);
            publisher.bind(&place).await.unwrap();
            let sub = subscribed(&publisher, &place).await;
            for update in 0..50 {
                publisher.send([format!("t.{}", update % 7), update.to_string()]).await.unwrap();
            }
            shows(&[
                &format!(r#"zestmq_accepted_messages_total{{socket="prices"}} {}"#, 50 * round),
                &format!(
                    r#"zestmq_dropped_messages_total{{socket="prices",reason="hwm"}} {}"#,
                    30 * round
                ),
                r#"zestmq_queued_messages{socket="prices"} 10"#,
                r#"zestmq_peers{socket="prices"} 1"#,
                r#"zestmq_subscribed_topics{socket="prices"} 1"#,
                r#"zestmq_cache_topics{socket="prices"} 7"#,
                r#"zestmq_cache_evicted_total{socket="prices"} 0"#,
            ])
            .await;
            drop((sub, publisher));
            let event = r#"event="disconnected",cause="closed_by_peer""#;
            let left = format!(r#"zestmq_events_total{{socket="prices",{event}}} {round}"#);
            shows(&[&left, r#"zestmq_cache_topics{socket="prices"} 0"#]).await;
        }
    });
}

#[test]
fn calls_and_requests_are_exported() {
    LazyLock::force(&PROMETHEUS);
    zestmq_tests::Flavour::CurrentThread.run(async || {
        let (client, server) = (Client::new(), Server::new());
        client.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
        let _held = (client.call("x").queued().await, server.next().await);
        client.export_metrics("caller").unwrap();
        server.export_metrics("worker").unwrap();
        shows(&[
            r#"zestmq_calls_started_total{socket="caller"} 1"#,
            r#"zestmq_calls_in_flight{socket="caller"} 1"#,
            r#"zestmq_requests_in_hand{socket="worker"} 1"#,
        ])
        .await;
        let requests = json!({"taken": 1, "answered": 0, "unanswered": 0, "in_hand": 1,
            "failed": 0, "skipped": 0, "returned": 0});
        assert_eq!(json!(server.request_stats()), requests);
    });
}

#[tokio::test]
async fn counters_peers_and_events_serialize() {
    let place = Place::inproc();
    let publisher: Pub = bound(&place, hwm(10)).await;
    let sub = subscribed(&publisher, &place).await;
    let mut events = publisher.events();
    (0..25).for_each(|_| _ = publisher.try_send("abc").unwrap());
    let count = |messages: u64| json!({"messages": messages, "bytes": 3 * messages});
    let (none, missed) = (count(0), json!({"messages": 0}));
    let stats = json!({
        "accepted": count(25), "sent": count(10), "queued": count(10), "unmatched": none,
        "dropped": {
            "hwm": count(5), "unroutable": none, "disconnect": none, "linger": none,
            "conflated": none, "expired": none,
        },
        "received": {"messages": 1, "bytes": 1}, "unread": none,
        "discarded": {"unwanted": none, "closed": none, "conflated": none, "malformed": none},
        "missed": {"hwm": missed, "conflated": missed, "expired": missed, "disconnect": missed},
        "pending": missed, "unconfirmed": missed, "returned": missed, "kept": {"bytes": 0},
        "absent": {"peers": 0, "bytes": 0},
    });
    let (peer, endpoint) = (publisher.peers().remove(0), place.endpoint());
    let (id, address) = (peer.id().to_string(), peer.address().unwrap().to_string());
    assert_eq!(
        json!(peer),
        json!({"peer": id, "endpoint": endpoint, "address": address, "user_id": null, "stats": stats})
    );
    assert_eq!(json!(DropReason::Hwm), "hwm");
    drop(sub);
    let event =
        json!(wait_for(&mut events, |kind| matches!(kind, EventKind::Disconnected(_))).await);
    assert_eq!(
        ["event", "cause", "peer", "text"].map(|name| event[name].as_str().unwrap()),
        ["disconnected", "closed_by_peer", &id, "disconnected: closed by the peer"]
    );
}
