//! `copy` against the real mq-bridge: each format and socket pair, both ways, on both backends.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;
use zestmq_tests::Place;

use crate::process::{Folder, Process, run, zestmq};

pub fn mq_bridge(role: &str, endpoint: Value) -> Process {
    Process::start(
        &zestmq_tests::python(),
        ["-I", "-c", include_str!("bridge_peer.py"), role, &endpoint.to_string()],
    )
}

/// The sample as the peer script spells it.
pub fn sample() -> Vec<Value> {
    let records: [(&[u8], Value); 5] = [
        (b"plain", json!({})),
        (&[0xff, 0, b'\n', 0x80], json!({"kind": "binary", "quote\"": "line\nbreak"})),
        (br#"{"z":1.50,"a":[1,2]}"#, json!({"k": "v"})),
        ("gr\u{fc}\u{df}e \"\u{1f34b}\"\t\\".as_bytes(), json!({"\u{fc}": ""})),
        (&[b'x'; 5000], json!({})),
    ];
    let record = |(number, (payload, metadata))| {
        let id = format!("00000000-0000-0000-0000-00000000000{number}");
        json!({"id": id, "hex": hex::encode(payload), "metadata": metadata})
    };
    (1..).zip(records).map(record).collect()
}

/// The sample as a file, written out so that it depends on neither side's code.
pub fn sample_file() -> String {
    let fields = [
        r#""payload":"plain""#,
        r#""payload_base64":"/wAKgA==","metadata":{"kind":"binary","quote\"":"line\nbreak"}"#,
        r#""payload":"{\"z\":1.50,\"a\":[1,2]}","metadata":{"k":"v"}"#,
        r#""payload":"grüße \"🍋\"\t\\","metadata":{"ü":""}"#,
        &format!(r#""payload":"{}""#, "x".repeat(5000)),
    ];
    let line = |(number, fields)| {
        format!("{{\"message_id\":\"00000000-0000-0000-0000-00000000000{number}\",{fields}}}\n")
    };
    (1..).zip(fields).map(line).collect()
}

fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Compares as much of each record as the format carries.
#[track_caller]
fn assert_carried(format: &str, mut found: Vec<Value>, mut expected: Vec<Value>) {
    for record in found.iter_mut().chain(&mut expected) {
        let record = record.as_object_mut().unwrap();
        record.retain(|name, _| format == "json" || !["id", "message_id"].contains(&name.as_str()));
        record.retain(|name, value| name != "metadata" || *value != json!({}));
    }
    if format == "raw" {
        expected.iter_mut().for_each(|it| drop(it.as_object_mut().unwrap().remove("metadata")));
    }
    assert_eq!(found, expected);
}

async fn records_of(process: &mut Process) -> Vec<Value> {
    let mut records = Vec::new();
    for _ in sample() {
        records.push(process.json().await);
    }
    records
}

/// mq-bridge's publisher cannot say when it has a subscriber, so it sends `?` until one shows.
async fn probe_until_heard(bridge: &mut Process, copy: &mut Process) {
    loop {
        bridge.write("[{\"id\": null, \"hex\": \"3f\", \"metadata\": {}}]\n").await;
        bridge.line().await;
        if timeout(Duration::from_millis(50), copy.shows("{")).await.is_ok() {
            return drop(copy.line().await);
        }
    }
}

#[derive(Clone, Copy)]
struct Case {
    backend: &'static str,
    format: &'static str,
    topic: Option<&'static str>,
}

impl Case {
    fn theirs(self, socket_type: &str, place: &Place, bind: bool) -> Value {
        json!({"zeromq": {
            "url": place.endpoint(), "socket_type": socket_type, "bind": bind,
            "format": self.format, "backend": self.backend, "topic": self.topic,
        }})
    }

    fn ours(self, socket_type: &str, place: &Place, bind: bool) -> String {
        let topic = self.topic.map(|topic| format!("&topic={topic}")).unwrap_or_default();
        let format = self.format;
        format!("zeromq://{place}?socket_type={socket_type}&bind={bind}&format={format}{topic}")
    }

    async fn we_send(self, our_type: &str, their_type: &str) {
        let (place, folder) = (Place::tcp(), Folder::new());
        let mut bridge = mq_bridge("receive", self.theirs(their_type, &place, true));
        let wait = if our_type == "pub" { "&wait_for_subscribers=1" } else { "" };
        let (from, to) = (folder.file("in", sample_file()), self.ours(our_type, &place, false));
        let copy = zestmq!("copy --from file://{from} --to {to}{wait}");
        assert_carried(self.format, records_of(&mut bridge).await, sample());
        copy.succeeds().await.said("copied 5 records, dropped 0");
    }

    async fn they_send(self, their_type: &str, our_type: &str) {
        let place = Place::tcp();
        let mut copy =
            zestmq!("copy -v --from {} --to -?format=normal", self.ours(our_type, &place, true));
        copy.says("listening").await;
        let mut bridge = mq_bridge("send", self.theirs(their_type, &place, false));
        if their_type == "pub" {
            probe_until_heard(&mut bridge, &mut copy).await;
        }
        bridge.write(format!("{}\n", json!(sample()))).await;
        let mut records = Vec::new();
        while records.len() < sample().len() {
            records.extend(Some(copy.json().await).filter(|record| record["payload"] != "?"));
        }
        assert_carried(self.format, records, parse_lines(&sample_file()));
        assert_eq!(bridge.line().await, "sent");
        if cfg!(unix) {
            copy.signal("TERM");
            copy.succeeds().await.said("dropped 0");
        }
    }

    async fn push_pull(self) {
        self.we_send("push", "pull").await;
        self.they_send("push", "pull").await;
    }

    async fn pub_sub(self) {
        for topic in [None, Some("orders")] {
            Self { topic, ..self }.we_send("pub", "sub").await;
            Self { topic, ..self }.they_send("pub", "sub").await;
        }
    }

    async fn req_rep(self) {
        self.we_send("req", "rep").await;
        self.they_send("req", "rep").await;
    }

    async fn relay(self) {
        let (front, back) = (Place::tcp(), Place::tcp());
        let _server = mq_bridge("echo", self.theirs("rep", &back, true));
        let (from, to) = (self.ours("rep", &front, true), self.ours("req", &back, false));
        let mut copy = zestmq!("copy -v --from {from} --to {to} --count 5");
        copy.says("listening").await;
        let mut client = mq_bridge("request", self.theirs("req", &front, false));
        client.write(format!("{}\n", json!(sample()))).await;
        assert_carried(self.format, records_of(&mut client).await, sample());
        copy.succeeds().await.said("copied 5 records, dropped 0");
    }
}

macro_rules! matrix {
    ($($backend:ident),+ ; $formats:tt) => {$( mod $backend { matrix!(@formats $backend $formats); } )+};
    (@formats $backend:ident [$($format:ident),+]) => {$(
        mod $format {
            matrix!(@tests $backend $format: push_pull, pub_sub, req_rep, relay);
        }
    )+};
    (@tests $backend:ident $format:ident: $($test:ident),+) => {$(
        #[test]
        fn $test() {
            let (backend, format) = (stringify!($backend), stringify!($format));
            crate::process::run(move || crate::bridge::Case { backend, format, topic: None }.$test());
        }
    )+};
}

matrix!(omq, zmq; [raw, raw_framed, json]);

async fn written_by_mq_bridge(path: &str, format: &str, records: Value) {
    let writer = mq_bridge("send", json!({"file": {"path": path, "format": format}}));
    writer.fed(format!("{records}\n")).await.succeeds().await;
}

#[test]
fn its_files_and_ours_are_alike_and_open_in_each_other() {
    run(async || {
        for format in ["normal", "text", "json"] {
            let folder = Folder::new();
            let (source, ours, theirs) =
                (folder.file("in", sample_file()), folder.path("a"), folder.path("b"));
            zestmq!("copy --from file://{source} --to file://{ours}?format={format}")
                .succeeds()
                .await;
            written_by_mq_bridge(&theirs, format, json!(sample())).await;
            let [our_text, their_text] = [&ours, &theirs].map(|it| fs::read_to_string(it).unwrap());
            assert_eq!(parse_lines(&our_text), parse_lines(&their_text), "{format}");

            let mut reader =
                mq_bridge("receive", json!({"file": {"path": ours, "format": format}}));
            assert_eq!(records_of(&mut reader).await, sample(), "{format}");
            let read = zestmq!("copy --from file://{theirs}?format={format} --to -?format=normal");
            assert_eq!(read.succeeds().await.stdout, sample_file(), "{format}");
        }
    });
}

#[test]
fn raw_files_open_in_each_other() {
    run(async || {
        let folder = Folder::new();
        let (theirs, ours) = (folder.path("a"), folder.path("b"));
        let records = ["6869", "ff0080"].map(|hex| json!({"id": null, "hex": hex, "metadata": {}}));
        written_by_mq_bridge(&theirs, "raw", json!(records)).await;
        zestmq!("copy --from file://{theirs}?format=raw --to file://{ours}?format=raw")
            .succeeds()
            .await;
        assert_eq!(fs::read(&ours).unwrap(), b"hi\n\xff\0\x80\n");
        let mut reader = mq_bridge("receive", json!({"file": {"path": ours, "format": "raw"}}));
        for record in records {
            assert_eq!(reader.json().await["hex"], record["hex"]);
        }
    });
}

#[test]
fn every_spelling_of_an_id_means_what_it_does_to_mq_bridge() {
    run(async || {
        let ids = [
            json!(7),
            json!("7"),
            json!("0x1F"),
            json!("0xyz"),
            json!("order-17"),
            json!(""),
            json!("é"),
            json!("01A2ACF8-0BC7-7B41-8720-FBC62CE72E89"),
            json!("01a2acf80bc77b418720fbc62ce72e89"),
            json!({"$oid": "507f1f77bcf86cd799439011"}),
        ];
        let line = |id| format!("{}\n", json!({"message_id": id, "payload": [104, 105]}));
        let folder = Folder::new();
        let path = folder.file("ids", ids.iter().map(line).collect::<String>());
        let mut reader = mq_bridge("receive", json!({"file": {"path": path}}));
        let ours =
            zestmq!("copy --from file://{path} --to -?format=normal").succeeds().await.json_lines();
        assert_eq!(ours.len(), ids.len());
        for record in ours {
            assert_eq!(record, json!({"message_id": reader.json().await["id"], "payload": "hi"}));
        }
    });
}
