//! What the command makes of backslashes, tabs and line ends, against libzmq.

use zestmq_tests::{Place, frames};

use crate::process::{bound, run, zestmq};

const JSON: &str = r#"{"p":"C:\\temp\\x41\\\"","lines":"a\nb\t\u00e9\/"}"#;

/// Checks that each line is printed for its frames, and that it is read as them.
async fn stands_for(options: &str, cases: &[(&str, &[&str])]) {
    let (inward, outward) = (Place::tcp(), Place::ipc_of_libzmq());
    let (push, pull) = (bound("PUSH", &inward).await, bound("PULL", &outward).await);
    let lines: String = cases.iter().map(|(line, _)| format!("{line}\n")).collect();
    let messages = Vec::from_iter(cases.iter().map(|(_, message)| frames(*message)));

    let cat = zestmq!("cat pull -c {inward} -n {}{options}", cases.len());
    push.send_all(messages.clone()).await;
    assert_eq!(cat.succeeds().await.stdout, lines);
    zestmq!("cat push -c {outward}{options}").fed(lines).await.succeeds().await;
    assert_eq!(pull.recv_many(cases.len()).await, messages);
}

#[test]
fn json_and_ordinary_text_pass_untouched() {
    run(async || {
        let controls = "[\"\x7f\u{85}\u{feff}\"]";
        let (tabbed, padded) = ("{\"a\":\t1}", " [1,\t2] ");
        let lines = [JSON, controls, tabbed, padded, r"C:\temp\new\", r"\\host\share \d+ \xyz é"];
        stands_for("", &lines.each_ref().map(|line| (*line, std::slice::from_ref(line)))).await;
    });
}

#[test]
fn tabs_separate_frames_and_the_rest_is_escaped() {
    run(async || {
        let with_topic = format!("orders\t{JSON}");
        let cases: [(&str, &[&str]); 7] = [
            (&with_topic, &["orders", JSON]),
            ("\t{}", &["", "{}"]),
            ("{}\t{}", &["{}", "{}"]),
            ("\\x5b1,\t2]", &["[1,", "2]"]),
            (r"one\x0atwo\x09three\x0d", &["one\ntwo\tthree\r"]),
            (r"C:\x5cx86", &[r"C:\x86"]),
            (r"\x5c\x00\\\x00", &["\\\0\\\\\0"]),
        ];
        stands_for("", &cases).await;
    });
}

#[test]
fn text_has_its_own_escapes() {
    run(async || {
        stands_for(" -f text", &[("C:\\\\temp\\t\\n\t\\x00", &["C:\\temp\t\n", "\0"])]).await;
    });
}

#[test]
fn arguments_are_read_as_lines_are() {
    run(async || {
        let place = Place::tcp();
        for (command, topic) in [
            ("cat sub", "\x01a\\\\b\\t!"),
            ("record sub", "\x01a\\\\b\\t!"),
            ("top", "\x01a\\\\b\\t!"),
            ("cat sub -f text", "\x01a\\b\t!"),
        ] {
            let place = Place::tcp();
            let publisher = bound("XPUB", &place).await;
            let _subscriber = zestmq!(r"{command} -c {place} -s a\\b\t\x21");
            assert_eq!(publisher.recv().await, frames([topic]), "{command}");
        }
        let router = bound("ROUTER", &place).await;
        for (command, id) in [("cat", r"a\\t"), ("record", r"b\n")] {
            let _dealer = zestmq!("{command} dealer -c {place} --routing-id {id} --send {JSON}");
            assert_eq!(router.recv().await, frames([id, JSON]));
        }
    });
}

#[test]
fn a_bare_cr_ends_a_line_only_where_it_cannot_be_data() {
    run(async || {
        for (format, input, sent) in [
            ("hex", "61\r62\r\n63\r", &["a", "b", "c"][..]),
            ("json", "[\"a\"]\r[\"b\"]\r", &["a", "b"]),
            ("plain", "a\rb\nc\r\n", &["a\rb", "c"]),
            ("raw", "a\rb", &["a\rb"]),
        ] {
            let place = Place::tcp();
            let pull = bound("PULL", &place).await;
            zestmq!("cat push -c {place} -f {format}").fed(input).await.succeeds().await;
            for frame in sent {
                assert_eq!(pull.recv().await, frames([frame]), "{format}");
            }
        }
    });
}
