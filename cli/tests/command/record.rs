//! `zestmq record`, against libzmq.

use std::time::SystemTime;

use serde_json::json;
use zestmq_tests::{Place, frames};

use crate::process::{Process, bound, connected, run, zestmq};

#[test]
fn what_is_recorded_replays_byte_for_byte() {
    run(async || {
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64;
        let every_byte: Vec<u8> = (0..=255).collect();
        let messages = [
            frames([&b"t\xc3\xa9"[..], b"", b"\xff\r\n"]),
            frames([&b"t"[..], &every_byte, &[0; 100_000]]),
        ];
        let (inward, outward, start) = (Place::tcp(), Place::ipc_of_libzmq(), now());
        let publisher = bound("XPUB", &inward).await;
        let record = zestmq!("record sub -c {inward} -s t -n 2");
        assert_eq!(publisher.recv().await, frames([b"\x01t"]));
        publisher.send_all(messages.clone()).await;

        let recorded = record.succeeds().await;
        let [header, first, second] = &recorded.json_lines()[..] else { panic!("{recorded:?}") };
        let expected = json!({"format": "zestmq-recording", "version": 1, "socket_type": "SUB"});
        assert_eq!(*header, expected);
        assert_eq!(first["frames"], json!(["té", "", {"base64": "/w0K"}]));
        let [first, second] = [first, second].map(|line| line["time_us"].as_u64().unwrap());
        assert!([start, first, second, now()].is_sorted());

        let pull = bound("PULL", &outward).await;
        zestmq!("replay push -c {outward}").fed(recorded.stdout).await.succeeds().await;
        assert_eq!(pull.recv_many(2).await, messages);
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_signal_loses_nothing_that_had_arrived() {
    run(async || {
        for signal in ["INT", "TERM"] {
            let place = Place::tcp();
            let mut record = zestmq!("record pull -b {place} -v");
            // Far more than the pipe holds, so most of it waits in the socket.
            let lines = format!("{}\n", "x".repeat(4000)).repeat(500);
            let plain = Process::shell(&format!("ZESTMQ_EXTENSIONS=off $0 cat push -c {place}"));
            plain.fed(lines).await.succeeds().await;
            record.says("disconnected").await;
            record.signal(signal);
            assert_eq!(record.succeeds().await.json_lines().len(), 1 + 500);
        }
    });
}

#[test]
fn each_message_is_written_as_it_comes_and_answered_if_asked() {
    run(async || {
        for (options, answer) in [("rep --send ok", "ok"), ("router --echo", "question")] {
            let place = Place::tcp();
            let mut record = zestmq!("record {options} -b {place}");
            let req = connected("REQ", &place).await;
            req.send(["question"]).await;
            assert_eq!(req.recv().await, frames([answer]));
            assert_eq!(record.json().await["version"], 1);
            let line = record.json().await;
            assert_eq!(line["frames"].as_array().unwrap().last().unwrap(), "question");
        }
    });
}

#[test]
fn what_makes_no_sense_is_refused() {
    run(async || {
        let place = Place::ipc();
        for (command, code, message) in [
            ("record pub", 1, "receives nothing to record"),
            ("record rep", 1, "give --send or --echo"),
            ("record req", 1, "give --send"),
            ("record pull -s a", 1, "only SUB, XSUB and DISH subscribe"),
            ("record sub --send a", 1, "cannot send"),
            ("record sub --send-hwm 1", 1, "--send-hwm has no effect"),
            ("record sub --format hex", 2, "unexpected argument '--format'"),
            ("record xpub --nodrop", 2, "unexpected argument '--nodrop'"),
            ("replay sub", 1, "cannot send"),
            ("replay rep", 1, "only answers"),
            ("replay xsub", 1, "cannot wait for a full peer"),
            ("replay pub --format hex", 1, "--format has no effect"),
            ("replay push --recv-hwm 1", 1, "--recv-hwm has no effect"),
            ("replay push --allow-drops", 1, "--allow-drops is for PUB, XPUB and RADIO"),
            (
                "replay push --wait-for-subscribers 1",
                1,
                "only PUB, XPUB and RADIO have subscribers",
            ),
            ("replay pub --subscribe a", 2, "unexpected argument '--subscribe'"),
            ("replay pub --speed 0", 2, "a factor above 0"),
            ("replay pub --speed nan", 2, "a factor above 0"),
            ("top --send-hwm 1", 1, "--send-hwm has no effect"),
            ("top --interval 0", 2, "expected 0.01 to"),
        ] {
            let ended = zestmq!("{command} -b {place}").ended().await;
            assert_eq!((ended.said(message).code, &*ended.stdout), (Some(code), ""), "{command}");
        }
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn subscribers_tell_what_a_zestmq_publisher_dropped_for_them() {
    run(async || {
        for command in
            ["record sub -c ", "cat sub -c ", "copy --to - --from zmq://", "top -i 0.01 "]
        {
            let (place, publisher) = (Place::tcp(), zestmq::Pub::new());
            publisher.update_options(|options| options.send_hwm(1).send_buffer(4096));
            publisher.bind(&place).await.unwrap();
            let query = if command.starts_with("copy") { "?socket_type=sub" } else { "" };
            let mut process = zestmq!("{command}{place}{query}");
            publisher.wait_for_subscribers("", 1).await.unwrap();
            process.signal("STOP");
            while publisher.try_send("x".repeat(10_000)).unwrap().missed() == 0 {}
            process.signal("CONT");
            let send_last = async {
                publisher.flush().await.unwrap();
                publisher.send("final").await.unwrap();
            };
            tokio::join!(send_last, process.shows("final"));
            if command.starts_with("top") {
                process.line().await;
                assert_eq!(process.json().await["missed"], 1);
            } else {
                process.signal("INT");
                process.succeeds().await.said("missed 1 message,");
            }
        }
    });
}
