//! `copy` from and to librdkafka's mock cluster: records, fields, and the real mq-bridge.

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::BaseRecord;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::{Value, json};
use zestmq_tests::Place;
use zestmq_tests::tls::{Authority, Identity};

use crate::bridge::{mq_bridge, sample, sample_file};
use crate::cluster::Cluster;
use crate::numbers::numbers;
use crate::process::{Folder, Process, connected, run, zestmq};

/// All that a reader can see of a record, but for the order of the headers after the first.
fn contents(record: &OwnedMessage) -> impl PartialEq + std::fmt::Debug {
    let mut headers: Vec<_> =
        record.headers().unwrap().iter().map(|it| (it.key, it.value)).collect();
    headers[1..].sort();
    (record.partition(), record.key(), record.payload(), headers)
}

#[test]
fn it_writes_what_mq_bridge_writes() {
    run(async || {
        let (ours, theirs) = (Cluster::start(3), Cluster::start(3));
        let (id, metadata) = ("0x6", json!({"mqb.kafka.tombstone": "true", "k": "gone"}));
        let (mut records, mut file) = (sample(), sample_file());
        records.push(json!({"id": id, "hex": "", "metadata": metadata}));
        file += &json!({"message_id": id, "payload": "", "metadata": metadata}).to_string();

        let end = json!({"url": theirs.brokers, "topic": "t", "partition_key": "k", "create_topic": false});
        let writer = mq_bridge("send", json!({"kafka": end}));
        writer.fed(format!("{}\n", json!(records))).await.succeeds().await;
        let copy = zestmq!("copy --from -?format=normal --to {}&partition_key=k", ours.url());
        copy.fed(file).await.succeeds().await.said("copied 6 records, dropped 0");
        let [ours, theirs] = [ours, theirs].map(|cluster| {
            let mut records = cluster.records();
            records.sort_by_key(|it| (it.partition(), it.offset()));
            records
        });
        assert_eq!(ours.len(), 6);
        assert_eq!(
            Vec::from_iter(ours.iter().map(contents)),
            Vec::from_iter(theirs.iter().map(contents))
        );
    });
}

#[test]
fn it_reads_what_mq_bridge_reads() {
    run(async || {
        let cluster = Cluster::start(2);
        let with = |headers: &[(&str, &[u8])]| {
            let add =
                |all: OwnedHeaders, &(key, value)| all.insert(Header { key, value: Some(value) });
            let record = BaseRecord::<[u8], _>::to("t").partition(1).payload(&b"\xff\0"[..]);
            record.headers(headers.iter().fold(OwnedHeaders::new(), add))
        };
        cluster.produce([
            with(&[]),
            with(&[]).key(b"a key of 16 byte"),
            with(&[("a", b"1"), ("a", b"\"2\"\n"), ("b", b"\xff"), ("mqb.src.x", b"")])
                .key(b"short"),
            with(&[("message_id", b"no id"), ("mq_bridge.message_id", b"0x1F")])
                .key(b"a key of 16 byte"),
            with(&[("message_id", b"12345678901234567890123456789012")]),
            with(&[("message_id", b"77")]),
            BaseRecord::to("t").partition(1),
        ]);
        let readers = ["t", "^t{1,2}$"].map(|topic| {
            let end = json!({"url": cluster.brokers, "topic": topic, "group_id": format!("theirs{topic}")});
            let from = format!("kafka://{}?topic={topic}&group_id=ours{topic}", cluster.brokers);
            (mq_bridge("receive", json!({"kafka": end})), zestmq!("copy --from {from} --to -?format=normal -n 7"))
        });
        for (mut theirs, ours) in readers {
            let ended = ours.succeeds().await;
            for record in
                ended.said("keys are not copied").said("not UTF-8 are replaced").json_lines()
            {
                let hex = if record["payload"] == "" { "" } else { "ff00" };
                let metadata = record.get("metadata").cloned().unwrap_or(json!({}));
                assert_eq!(
                    json!({"id": record["message_id"], "hex": hex, "metadata": metadata}),
                    theirs.json().await
                );
            }
        }
    });
}

#[test]
fn a_header_whose_name_is_not_text_stops_nothing() {
    run(async || {
        let cluster = Cluster::start(1);
        // SAFETY: rdkafka only hands the name's bytes to C, and has no way to take them as bytes.
        let key = unsafe { String::from_utf8_unchecked(vec![0xff]) };
        let headers = [&*key, "k"].map(|key| Header { key, value: Some("v") });
        let headers = headers.into_iter().fold(OwnedHeaders::new(), OwnedHeaders::insert);
        cluster.produce([BaseRecord::to("t").payload(&b"a"[..]).headers(headers)]);
        let ended =
            zestmq!("copy --from {} --to -?format=normal -n 1", cluster.input()).succeeds().await;
        assert_eq!(
            ended.said("a header is discarded").json_lines()[0]["metadata"],
            json!({"k": "v"})
        );
        assert!(!ended.stderr.contains("panic"), "{ended:?}");
    });
}

#[test]
fn without_a_group_it_starts_at_the_end() {
    run(async || {
        let cluster = Cluster::start(1);
        cluster.fill(&["old".into()]);
        let mut copy = zestmq!("copy -v --from {} --to -", cluster.url());
        copy.says("1 partition assigned").await;
        cluster.fill(&["new".into()]);
        assert_eq!(copy.line().await, "new");
    });
}

#[test]
fn a_publisher_waits_for_a_late_and_slow_subscriber() {
    run(async || {
        let cluster = Cluster::start(1);
        cluster.fill(&numbers(0..20_000));
        let copies = ["raw_framed", "raw"].map(|format| {
            let (place, url) = (Place::tcp(), cluster.url());
            let to =
                format!("zeromq://{place}?socket_type=pub&bind=true&format={format}&send_hwm=10");
            (zestmq!("copy -v --from {url}&group_id={format} --to {to} -n 20000"), place)
        });
        for (mut copy, place) in copies {
            copy.says("assigned").await;
            let sub = connected("SUB", &place).await;
            sub.set("SUBSCRIBE", "").await;
            let received = sub.recv_many(20_000).await.into_iter();
            let payloads = received.map(|mut it| String::from_utf8(it.pop().unwrap()).unwrap());
            assert_eq!(Vec::from_iter(payloads), numbers(0..20_000));
            copy.succeeds().await.said("copied 20000 records, dropped 0");
        }
    });
}

/// The mock has no TLS, and sends a client to its own port once that has asked for a topic.
#[test]
fn the_first_contact_goes_through_tls_with_both_certificates_checked() {
    run(async || {
        let (cluster, place, folder) = (Cluster::start(1), Place::tcp(), Folder::new());
        let (authority, stranger) = (Authority::named("ours"), Authority::named("other"));
        let pem = |name, it: Identity| folder.file(name, it.certificate + &it.key);
        let (server, client) =
            (pem("server", authority.issue("127.0.0.1")), pem("client", authority.issue("me")));
        let (ca, other) =
            (folder.file("ca", authority.pem()), folder.file("other", stranger.pem()));
        let port = place.endpoint().rsplit(':').next().unwrap();
        let listen = format!(
            "OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,cert={server},cafile={ca}"
        );
        let mut socat =
            Process::start("socat", ["-d", "-d", &listen, &format!("TCP:{}", cluster.brokers)]);
        socat.says("listening").await;
        let copy = |mut tls: Value| {
            (tls["required"], tls["cert_file"], tls["key_file"]) =
                (json!(true), json!(client), json!(client));
            zestmq!("copy --from kafka://127.0.0.1:{port}?topic=t&tls={tls} --to - -n 0")
        };
        let (trusting, careless) =
            (copy(json!({"ca_file": ca})), copy(json!({"accept_invalid_certs": true})));
        copy(json!({"ca_file": other})).fails().await.said("certificate verify failed");
        trusting.succeeds().await;
        careless.succeeds().await;
    });
}

#[test]
fn a_refused_record_is_named() {
    run(async || {
        let cluster = Cluster::start(1);
        let input = Folder::new();
        let path = input.file("in", format!("a\n{}\nb\n", "x".repeat(2 << 20)));
        let copy = || zestmq!("copy --from file://{path}?format=raw --to {}", cluster.url());
        copy()
            .fails()
            .await
            .said("copied 1 record")
            .said("topic t refuses record 2: MessageSizeTooLarge");
        assert_eq!(cluster.records().len(), 1);

        let denial = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        cluster.mock.request_errors(RDKafkaApiKey::Produce, &[denial]);
        let mut copy = zestmq!("copy --from - --to {}", cluster.url());
        copy.write("a\n").await;
        copy.fails()
            .await
            .said("copied 0 records")
            .said("refuses record 1: TopicAuthorizationFailed");
    });
}

#[test]
fn a_failed_start_is_explained_and_shows_no_password() {
    run(async || {
        let (cluster, nobody) = (Cluster::start(1), Place::tcp());
        let unknown = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        cluster.mock.topic_error("absent", unknown).unwrap();
        let (url, login) = (cluster.url(), "username=me&password=hunter2");
        let absent = url.replace("=t", "=absent");
        let nobody = nobody.endpoint().replace("tcp", "kafka") + "?topic=t";
        let option = |pair: Value| format!("--from {url}&consumer_options=[{pair}]");
        let copies = [
            (format!("--from {nobody}"), "Connection refused"),
            (format!("--to {nobody}"), "Connection refused"),
            (format!("--from {absent}"), "has no topic absent"),
            (format!("--to {absent}&create_topic=false"), "has no topic absent"),
            (format!("--to {absent}"), "and it cannot be created"),
            (format!("--from {url}&{login}"), "cannot connect to Kafka"),
            (format!("--to {url}&{login}&tls={}", json!({"ca_file": "absent"})), "ssl.ca.location"),
            (format!("--to {url}&password=hunter2"), "`username` and `password` go together"),
            (format!("--to {url}&password=a&hunter2"), "write & as %26"),
            (format!("--to {}", url.replace("//", "//me:hunter2@")), "give a login as"),
            (format!("--to {url},u"), "one `topic`"),
            (format!("--to {url}&group_id=g"), "`group_id` is only for inputs"),
            (format!("--to {url}&delayed_ack=true"), "`delayed_ack` is not supported"),
            (format!("--from {url}&source_metadata=true"), "`source_metadata` is not supported"),
            (format!("--from {url}&group_id="), "`group_id` is empty"),
            (format!("--from {url}&group=g"), "did you mean `group_id`?"),
            (option(json!(["sasl.pasword", "hunter2"])), "No such configuration property"),
            (option(json!(["enable.auto.offset.store", true])), "cannot set"),
            (option(json!("hunter2")), "must be pairs"),
        ]
        .map(|(end, message)| {
            let other = if end.starts_with("--to") { "--from" } else { "--to" };
            (zestmq!("copy {end} {other} -"), message)
        });
        for (copy, message) in copies {
            assert!(!copy.fails().await.said(message).stderr.contains("hunter2"));
        }
    });
}
