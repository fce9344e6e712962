//! `zestmq cat`, against libzmq.

use zestmq_tests::{Place, frames};

use crate::process::{Folder, Process, bound, connected, curve_server, run, zestmq};

#[test]
fn each_notation_reads_back_what_it_prints() {
    run(async || {
        let every_byte: Vec<u8> = (0..=255).collect();
        let messages = [
            frames([&b"\xef\xbb\xbfa\tb\\"[..], b"", b"\xff\r\n"]),
            frames([""]),
            frames([every_byte]),
        ];
        for (format, first_line) in [
            ("plain", "\\xef\\xbb\\xbfa\\x09b\\\t\t\\xff\\x0d\\x0a"),
            ("text", "\\xef\\xbb\\xbfa\\tb\\\\\t\t\\xff\\r\\n"),
            ("hex", "efbbbf6109625c - ff0d0a"),
            ("json", "[\"\u{feff}a\\tb\\\\\",\"\",{\"base64\":\"/w0K\"}]"),
        ] {
            let (inward, outward) = (Place::tcp(), Place::ipc_of_libzmq());
            let (push, pull) = (bound("PUSH", &inward).await, bound("PULL", &outward).await);
            let cat = zestmq!("cat PULL --connect {inward} --format {format} --count 3");
            push.send_all(messages.clone()).await;
            let printed = cat.succeeds().await.stdout;
            assert_eq!(printed.lines().next(), Some(first_line));

            let saved = format!("\u{feff}{}", printed.trim_end_matches('\n').replace('\n', "\r\n"));
            zestmq!("cat push --connect {outward} --format {format}")
                .fed(saved)
                .await
                .succeeds()
                .await;
            assert_eq!(pull.recv_many(3).await, messages, "{format}");
        }
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn control_bytes_reach_a_pipe_but_not_a_terminal() {
    run(async || {
        let hostile = "\x1b[2J\u{9b}é";
        let commands = ["cat pull -n 1 -f raw --connect ", "copy -n 1 --to - --from zmq://"];
        for (command, is_terminal) in commands.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let place = Place::tcp();
            let push = bound("PUSH", &place).await;
            let line = format!("{command}{place}");
            let mut process =
                if is_terminal { Process::on_terminal(&line) } else { zestmq!("{line}") };
            push.send([hostile]).await;
            let shown = process.shows("é").await;
            assert!(
                shown.ends_with(if is_terminal { r"\x1b[2J\xc2\x9bé" } else { hostile }),
                "{shown:?}"
            );
        }
    });
}

#[test]
fn subscribers_ask_for_their_prefixes() {
    run(async || {
        for socket_type in ["sub", "xsub"] {
            let place = Place::tcp();
            let publisher = bound("XPUB", &place).await;
            let cat = zestmq!("cat {socket_type} -c {place} -s a -s \\xff -n 2");
            let mut asked = publisher.recv_many(2).await;
            asked.sort();
            assert_eq!(asked, [frames([b"\x01a"]), frames([b"\x01\xff"])]);
            publisher.send_all([frames(["b"]), frames(["a1", "x"]), frames([[0xff]])]).await;
            assert_eq!(cat.succeeds().await.stdout, "a1\tx\n\\xff\n");
        }
    });
}

#[test]
fn publishers_wait_for_subscribers_or_warn() {
    run(async || {
        let place = Place::tcp();
        zestmq!("cat pub -b {place} --send a")
            .succeeds()
            .await
            .said("1 message published to nobody");
        let sub = connected("SUB", &place).await;
        sub.set("SUBSCRIBE", "t").await;
        for (socket_type, shown) in [("pub", ""), ("xpub -n 1", "\\x01t\n")] {
            let cat = zestmq!("cat {socket_type} -b {place} --wait-for-subscribers 1 --send t\tx");
            assert_eq!(sub.recv().await, frames(["t", "x"]));
            assert_eq!(cat.succeeds().await.stdout, shown);
        }
    });
}

#[test]
fn req_prints_each_reply() {
    run(async || {
        let place = Place::tcp();
        let rep = bound("REP", &place).await;
        let cat = zestmq!("cat req -c {place}").fed("one\ntwo\n").await;
        for request in ["one", "two"] {
            assert_eq!(rep.recv().await, frames([request]));
            rep.send(["re", request]).await;
        }
        assert_eq!(cat.succeeds().await.stdout, "re\tone\nre\ttwo\n");
    });
}

#[test]
fn rep_and_router_answer() {
    run(async || {
        for (options, answers) in [
            ("rep --echo", ["q", "q", "q"]),
            ("router --echo", ["q", "q", "q"]),
            ("rep --send x --send y", ["x", "y", "x"]),
            ("rep", ["1", "2", "3"]),
        ] {
            let place = Place::tcp();
            let cat = zestmq!("cat {options} -b {place} -n 3").fed("1\n2\n3\n").await;
            let req = connected("REQ", &place).await;
            for answer in answers {
                req.send(["q"]).await;
                assert_eq!(req.recv().await, frames([answer]), "{options}");
            }
            assert_eq!(cat.succeeds().await.stdout.matches("q\n").count(), 3);
        }
    });
}

#[test]
fn two_way_types_go_on_printing_after_their_input() {
    run(async || {
        for (ours, theirs, message) in
            [("dealer --routing-id me", "ROUTER", &["me", "hi"][..]), ("pair", "PAIR", &["hi"])]
        {
            let place = Place::tcp();
            let peer = bound(theirs, &place).await;
            let cat = zestmq!("cat {ours} -c {place} -n 1").fed("hi\n").await;
            assert_eq!(peer.recv().await, frames(message));
            peer.send(message).await;
            assert_eq!(cat.succeeds().await.stdout, "hi\n");
        }
    });
}

#[test]
fn a_silent_server_is_not_called_absent() {
    run(async || {
        let (server, place) = (zestmq::Rep::new(), Place::tcp());
        server.bind(&place).await.unwrap();
        let cat = zestmq!("cat req -c {place} -t 2 --send a");
        cat.fails().await.said("unanswered, and 1 peer connected");
    });
}

#[test]
fn silence_fails_only_when_something_was_expected() {
    run(async || {
        let place = Place::tcp();
        zestmq!("cat sub -c {place} -t 0.05")
            .succeeds()
            .await
            .said("no peer connected (-v shows why)");
        zestmq!("cat pull -c {place} -t 0.05 -n 2")
            .fails()
            .await
            .said("timed out after 0 of 2 messages");
        for socket_type in ["push", "req"] {
            let cat = zestmq!("cat {socket_type} -c {place} -t 0.05 --send a");
            cat.fails().await.said("timed out with a message unsent");
        }
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn it_says_why_nothing_comes() {
    run(async || {
        let place = Place::tcp();
        let mut verbose = zestmq!("cat sub -c {place} -v");
        verbose.says("Connection refused").await;
        let _wrong_type = bound("PUSH", &place).await;
        verbose.says("handshake failed").await;
        let mut quiet = zestmq!("cat sub -c {place}");
        quiet.says("handshake failed").await;
        quiet.signal("INT");
        quiet.succeeds().await;
    });
}

#[test]
fn bad_lines_and_unfit_options_are_explained() {
    run(async || {
        let place = Place::ipc();
        for (options, input, message) in [
            ("pub -f text", "a\nC:\\dir\n", "standard input, line 2: a backslash must begin"),
            ("pub", "a\rb\r", "lines must end in LF or CRLF"),
            ("pub -f hex", "61\r\n62\rabc\r", "line 3: expected hexadecimal"),
            ("pub -f hex", "\nabc\n", "line 2: expected hexadecimal"),
            ("pub -f json", "{}\n", "line 1: expected an array of frames"),
            ("pub -f json", "[]\n", "at least one frame"),
            ("pub -f json", "[1]\n", "a frame must be a string"),
            ("pull --send a", "", "a PULL socket cannot send"),
            ("push --subscribe a", "", "only SUB, XSUB and DISH subscribe"),
            ("sub --nodrop", "", "nodrop is for PUB, XPUB and RADIO"),
        ] {
            zestmq!("cat {options} -b {place}").fed(input).await.fails().await.said(message);
        }
    });
}

#[test]
fn large_messages_pass_over_shm() {
    run(async || {
        let (place, line) = (Place::shm(), "x".repeat(1 << 20) + "\n");
        let pull = zestmq!("cat pull --bind {place} --count 3");
        let push = async {
            zestmq!("cat push --connect {place}").fed(line.repeat(3)).await.succeeds().await
        };
        assert!(tokio::join!(pull.succeeds(), push).0.stdout == line.repeat(3));
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn huge_frames_are_shortened_only_on_a_terminal() {
    run(async || {
        let (place, huge) = (Place::tcp(), format!("x{}", "é".repeat(5000)));
        let push = bound("PUSH", &place).await;
        let line = format!("cat pull -c {place} -n 1 -f json");
        let terminal = Process::on_terminal(&line);
        push.send([&huge, "end"]).await;
        let shortened = format!("[\"{}\"...[5906 bytes left out],\"end\"]\r\n", &huge[..4095]);
        assert_eq!(terminal.succeeds().await.stdout, shortened);

        let place = Place::tcp();
        let push = bound("PUSH", &place).await;
        let piped = zestmq!("cat pull -c {place} -n 1");
        push.send([&huge]).await;
        assert_eq!(piped.succeeds().await.stdout, huge + "\n");
    });
}

#[test]
fn sizes_take_units_of_1024() {
    run(async || {
        let place = Place::ipc();
        for (size, bytes) in [("1000", 1000), ("2K", 2048), ("1.5kib", 1536), ("1M", 1 << 20)] {
            let cat = |length| {
                zestmq!("cat pub -b {place} --max-message-size {size}").fed("x".repeat(length))
            };
            cat(bytes).await.succeeds().await;
            cat(bytes + 1).await.fails().await.said("too large");
        }
        for size in ["0.4", "0.4B", "M", "3X", "99999999T"] {
            let ended = zestmq!("cat pub -b {place} --max-message-size {size}").ended().await;
            assert_eq!(ended.said("--max-message-size").said("such as 4096").code, Some(2));
        }
        let folder = Folder::new();
        let copy = zestmq!("copy --from file://{}?max_message_size=4K --to -", folder.zeros());
        copy.fails().await.said("4096 bytes");
    });
}

#[test]
fn a_curve_server_that_hangs_up_earns_a_hint_at_its_key() {
    run(async || {
        let (folder, place) = (Folder::new(), Place::tcp());
        let (right, wrong) = (folder.path("right"), folder.path("wrong"));
        zestmq!("keygen {right}").succeeds().await;
        zestmq!("keygen {wrong}").succeeds().await;
        let _server = curve_server("PUSH", &place, &right).await;
        let mut cat = zestmq!("cat pull -c {place} --curve-server-file {wrong}.key");
        assert!(cat.says("handshake failed").await.contains("check that --curve-server-file"));

        let mut without_curve = zestmq!("cat pull -c {place}");
        assert!(!without_curve.says("handshake failed").await.contains("server key"));
    });
}
