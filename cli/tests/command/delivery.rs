//! How `copy` ends, and what it counts.

use std::fs;

use zestmq_tests::libzmq::{Libzmq, Socket};
use zestmq_tests::{Place, frames, until};

use crate::process::{Folder, Process, bound, run, zestmq};

/// More than the kernel's buffers hold.
const FLOOD: usize = 1024;
const LARGE: usize = 64 << 10;

/// Its warning tells a test that the copy has read it.
const NOTED_RECORD: &str = "{\"message_id\":1,\"payload\":\"a\",\"note\":0}\n";

fn flood_file(folder: &Folder) -> String {
    let path = folder.file("flood", format!("{}\n", "x".repeat(LARGE)).repeat(FLOOD));
    format!("file://{path}?format=raw")
}

/// A subscriber that stops reading almost at once.
async fn slow_subscriber(place: &Place) -> Socket {
    let sub = Libzmq::start().socket("SUB").await;
    sub.set("RCVHWM", 1).await;
    sub.set("SUBSCRIBE", "").await;
    sub.bind(place).await;
    sub
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_line_passes_as_soon_as_it_arrives_and_a_signal_ends_the_copy() {
    run(async || {
        for signal in ["INT", "TERM"] {
            let mut copy = zestmq!("copy --from - --to -");
            copy.write("first\nunfinished").await;
            assert_eq!(copy.line().await, "first");
            copy.signal(signal);
            copy.succeeds().await.said("copied 1 record, dropped 0").said("middle of a line");
        }
    });
}

#[test]
fn the_end_of_the_input_waits_for_a_late_peer() {
    run(async || {
        let place = Place::tcp();
        let mut copy =
            zestmq!("copy -v --from - --to zmq://{place} --linger 0.001").fed("a\nb\n").await;
        copy.says("retrying").await;
        copy.says("retrying").await;
        let pull = bound("PULL", &place).await;
        assert_eq!(pull.recv_many(2).await, [frames(["{}", "a"]), frames(["{}", "b"])]);
        copy.succeeds().await.said("copied 2 records, dropped 0");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn what_a_signal_leaves_unsent_is_counted_and_fails() {
    run(async || {
        for query in ["format=raw", "format=json", "bind=true", "socket_type=req"] {
            let place = Place::tcp();
            let mut copy =
                zestmq!("copy --from -?format=normal --to zmq://{place}?{query} --linger 1");
            copy.write(NOTED_RECORD.repeat(3)).await;
            copy.says("unknown fields").await;
            copy.signal("TERM");
            copy.fails().await.said("copied 0 records, dropped 3");
        }
    });
}

#[test]
fn lines_taken_from_a_pipe_are_accounted_for() {
    run(async || {
        let copy = zestmq!("copy --from -?format=normal --to -");
        let copy = copy.fed(format!("malformed\n{}", NOTED_RECORD.repeat(3))).await;
        copy.fails().await.said("3 lines taken from the input and not copied");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_second_signal_ends_the_wait() {
    run(async || {
        let place = Place::tcp();
        let mut copy = zestmq!("copy --from -?format=normal --to zmq://{place} --linger 1000");
        copy.write(format!("{NOTED_RECORD}unfinished")).await;
        copy.says("unknown fields").await;
        copy.signal("INT");
        copy.says("middle of a line").await;
        copy.signal("INT");
        copy.fails().await.said("copied 0 records, dropped 1");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_signal_still_copies_what_has_arrived() {
    run(async || {
        let place = Place::tcp();
        let push = zestmq::Push::new();
        push.bind(&place).await.unwrap();
        let mut copy = zestmq!("copy -v --from zmq://{place}?format=raw --to - --linger 100");
        // Larger than the pipe, so that the copy blocks while the others arrive.
        push.send(vec![b'x'; 1 << 20]).await.unwrap();
        copy.shows("x").await;
        for _ in 0..100 {
            push.send("later").await.unwrap();
        }
        _ = push.close().await;
        copy.says("disconnected").await;
        copy.signal("TERM");
        let ended = copy.succeeds().await;
        assert_eq!(ended.said("copied 101 records, dropped 0").stdout.lines().count(), 101);
    });
}

#[test]
fn publishing_to_nobody_names_the_cure() {
    run(async || {
        let place = Place::tcp();
        let to = format!("zmq://{place}?socket_type=pub&bind=true");
        let ended = zestmq!("copy --from - --to {to}").fed("a\nb\n").await.succeeds().await;
        ended
            .said("copied 0 records, dropped 2")
            .said("2 records published to nobody; wait_for_subscribers");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_slow_subscriber_misses_records_and_that_fails() {
    run(async || {
        let (place, folder) = (Place::tcp(), Folder::new());
        let _sub = slow_subscriber(&place).await;
        let to = format!("zmq://{place}?socket_type=pub&wait_for_subscribers=1&send_hwm=4");
        let mut copy = zestmq!("copy -v --from {} --to {to} --linger 0", flood_file(&folder));
        until(|| copy.statistic("io", "rchar:") > (FLOOD * LARGE) as u64).await;
        copy.says("ready").await;
        copy.signal("TERM");
        copy.fails().await.said("missed by slow subscribers; nodrop=true");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn with_nodrop_a_slow_subscriber_gets_everything_in_little_memory() {
    run(async || {
        let (place, folder) = (Place::tcp(), Folder::new());
        let sub = slow_subscriber(&place).await;
        let to =
            format!("zmq://{place}?socket_type=pub&wait_for_subscribers=1&send_hwm=4&nodrop=true");
        let copy = zestmq!("copy --from {} --to {to}", flood_file(&folder));
        for _ in 0..FLOOD / 2 {
            assert_eq!(sub.recv().await[2].len(), LARGE);
        }
        assert!(copy.statistic("status", "VmHWM:") < 32 << 10, "the file is 64 MiB");
        assert_eq!(sub.recv_many(FLOOD / 2).await.len(), FLOOD / 2);
        copy.succeeds().await.said("copied 1024 records, dropped 0");
    });
}

#[test]
fn a_full_pipe_holds_up_the_sender() {
    run(async || {
        let place = Place::ipc();
        let push = zestmq::Push::with_options(zestmq::Options::default().send_hwm(4));
        push.bind(&place).await.unwrap();
        let mut copy = zestmq!("copy --from zmq://{place}?recv_hwm=4 --to -");
        let sending = async {
            for _ in 0..FLOOD {
                push.send(vec![b'x'; LARGE]).await.unwrap();
            }
        };
        let reading = async {
            for read in 0..FLOOD as u64 {
                assert_eq!(copy.line().await.len(), LARGE);
                assert!(push.stats().accepted().messages() < read + 64);
            }
        };
        tokio::join!(sending, reading);
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_request_is_acknowledged_only_once_it_is_written() {
    run(async || {
        let (place, folder) = (Place::tcp(), Folder::new());
        let (from, path) =
            (format!("zmq://{place}?socket_type=rep&format=raw"), folder.path("out"));
        let req = bound("REQ", &place).await;
        let copy = zestmq!("copy --from {from} --to file://{path}?format=raw --count 1");
        for (request, file) in [(&[""][..], ""), (&["a", "b"], "a\nb\n")] {
            req.send(request).await;
            assert_eq!(req.recv().await, frames(["[]"]));
            assert_eq!(fs::read_to_string(&path).unwrap(), file);
        }
        copy.succeeds().await.said("copied 2 records");

        let nobody = Place::tcp();
        for to in ["file:///dev/full".to_owned(), format!("zmq://{nobody}")] {
            let place = Place::tcp();
            let req = zestmq::Req::new();
            req.bind(&place).await.unwrap();
            let mut copy =
                zestmq!("copy --from zmq://{place}?socket_type=rep --to {to} --linger 0");
            req.send(["not metadata", "lost"]).await.unwrap();
            copy.says("metadata frame").await;
            if to.starts_with("zmq") {
                copy.signal("TERM");
            }
            copy.fails().await.said("copied 0 records, dropped 1");
            assert_eq!(req.stats().received().messages(), 0);
        }
    });
}

#[test]
fn an_unanswered_request_is_repeated_and_then_fails() {
    run(async || {
        let place = Place::tcp();
        let _silent = bound("ROUTER", &place).await;
        let to = format!("zmq://{place}?socket_type=req&request_timeout_ms=50");
        let ended = zestmq!("copy --from - --to {to}").fed("a\n").await.fails().await;
        ended.said("copied 0 records, dropped 1").said("50 ms, on the last of 3 attempts");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn a_terminal_is_told_of_the_wait_and_the_rate() {
    run(async || {
        let place = Place::tcp();
        let mut copy =
            Process::on_terminal(&format!("copy --from zmq://{place} --to file:///dev/null"));
        copy.shows(&format!("0 records, waiting for a peer on {place}")).await;
        let push = bound("PUSH", &place).await;
        push.send(["a"]).await;
        copy.shows("1 record, 0 per second").await;
        copy.write("\x03").await;
        copy.shows("\x1b[Kcopied 1 record, dropped 0").await;
    });
}
