//! Files as people save them, and disks as they fail.

use std::collections::HashSet;
use std::fs;

use crate::process::{Folder, Process, run, zestmq};

const A: &str = r#"{"message_id":1,"payload":"a"}"#;
const B: &str = r#"{"message_id":2,"payload":"b"}"#;

#[test]
fn line_ends_marks_and_blank_lines_change_nothing() {
    run(async || {
        let folder = Folder::new();
        for (format, a, b) in [("normal", A, B), ("text", A, B), ("raw", "a", "b")] {
            for text in [
                format!("{a}\n{b}"),
                format!("{a}\r\n{b}\r\n"),
                format!("\u{feff}{a}\n{b}\n"),
                format!("\u{feff}\r\n\n{a}\n\r\n{b}\r\n\n"),
            ] {
                let copy = zestmq!(
                    "copy --from file://{}?format={format} --to -",
                    folder.file("in", &text)
                );
                assert_eq!(copy.succeeds().await.stdout, "a\nb\n", "{text:?}");
            }
        }
    });
}

#[test]
fn a_malformed_line_ends_the_copy_after_those_before_it() {
    run(async || {
        let folder = Folder::new();
        let cases: [(&[u8], &str); 10] = [
            (br#"{"message_id":1,"payload":"\ud800"}"#, "not a character"),
            (br#"{"message_id":1,"payload":"\q"}"#, "invalid escape"),
            (b"plain text", "expected value at column 1"),
            (br#"{"payload":"x","payload_base64":"eA=="}"#, "more than one payload"),
            (br#"{"message_id":1}"#, "missing field `payload`"),
            (br#"{"message_id":-1,"payload":""}"#, "message_id must be"),
            (br#"{"message_id":1,"payload_base64":"*"}"#, "not base64"),
            (br#"{"message_id":1,"payload":"","metadata":{"n":1}}"#, "expected a string"),
            (b"{\"message_id\":1,\"payload\":\"gr\xfc\xdf\"}", "not UTF-8"),
            (&[B, B].join("\r").into_bytes(), "LF or CRLF"),
        ];
        for (line, cause) in cases {
            let path = folder.file("in", [A.as_bytes(), b"", line, B.as_bytes()].join(&b'\n'));
            let ended = zestmq!("copy --from file://{path} --to -").fails().await;
            ended.said(&format!("{path}, line 3: ")).said(cause).said("copied 1 record");
            assert_eq!(ended.stdout, "a\n");
        }
    });
}

#[test]
fn unreadable_input_is_named_and_creates_no_output() {
    run(async || {
        let folder = Folder::new();
        let (missing, out) = (folder.path("missing"), folder.path("out"));
        let ended = zestmq!("copy --from file://{missing} --to file://{out}").fails().await;
        ended.said(&format!("cannot read {missing}: {}", fs::read(&missing).unwrap_err()));
        assert!(!fs::exists(&out).unwrap());

        for (bytes, cause) in
            [(&b"\xff\xfe\0\0a\0\0\0"[..], "UTF-32"), (b"\xff\xfe\0\xd8a\0", "UTF-16")]
        {
            let wide = folder.file("wide", bytes);
            zestmq!("copy --from file://{wide}?format=raw --to -").fails().await.said(cause);
        }
        let endless = zestmq!("copy --from file://{}?max_message_size=1000 --to -", folder.zeros());
        endless.fails().await.said("line 1: it is longer than max_message_size, 1000 bytes");
    });
}

#[test]
fn output_appends_on_a_line_of_its_own() {
    run(async || {
        let folder = Folder::new();
        folder.file("old file", "old");
        for (url, name, expected) in
            [("old%20file", "old file", "old\nnew\n"), ("a/b", "a/b", "new\n")]
        {
            let copy = zestmq!("copy --from - --to file://{}?format=raw", folder.path(url));
            copy.fed("new\n").await.succeeds().await;
            assert_eq!(fs::read_to_string(folder.path(name)).unwrap(), expected);
        }
    });
}

#[test]
fn a_file_is_not_copied_into_itself() {
    run(async || {
        let folder = Folder::new();
        let path = folder.file("one", A);
        zestmq!("copy --from file://{path} --to file://{path}").fails().await.said("one file");
        if cfg!(unix) {
            let redirected = Process::shell(&format!("$0 copy --from - --to - <{path} >>{path}"));
            redirected.fails().await.said("one file");
        }
        assert_eq!(fs::read_to_string(path).unwrap(), A);
    });
}

#[test]
fn an_unwritable_path_is_named() {
    run(async || {
        let folder = Folder::new();
        let path = folder.file("file", "") + "/below";
        let ended = zestmq!("copy --from - --to file://{path}").fails().await;
        ended.said(&format!("cannot write {path}: {}", fs::File::create(&path).unwrap_err()));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_full_disk_keeps_whole_lines_and_counts_the_rest() {
    run(async || {
        let folder = Folder::new();
        let (source, out) = (folder.file("in", "123456789\n".repeat(200)), folder.path("out"));
        let copy = format!("$0 copy --from - --to file://{out}?format=raw <{source}");
        let ended = Process::shell(&format!("trap '' XFSZ; ulimit -f 1; {copy}")).fails().await;
        ended.said("copied 102 records, dropped 98").said(&format!("cannot write {out}"));
        assert_eq!(fs::read_to_string(&out).unwrap(), "123456789\n".repeat(102));

        let ended =
            Process::shell(&format!("$0 copy --from - --to - <{source} >/dev/full")).fails().await;
        ended.said("copied 0 records, dropped 200").said("standard output: No space left");
    });
}

#[test]
fn what_a_raw_line_cannot_hold_earns_one_warning() {
    run(async || {
        let line = "{\"message_id\":1,\"payload\":\"a\\nb\",\"metadata\":{\"k\":\"v\"}}\n";
        let copy = zestmq!("copy --from -?format=normal --to -").fed(line.repeat(2)).await;
        copy.succeeds().await.said("metadata is not written").said("has a line break");
    });
}

#[test]
fn escapes_are_decoded_for_an_output_that_needs_the_bytes() {
    run(async || {
        let lines = [r#""\"\/\t""#, r#""\ud83c\udf4b""#, r#""\\u""#, "[104,105]", r#"{"a":1}"#]
            .map(|payload| format!(r#"{{"message_id":1,"payload":{payload}}}"#));
        let copy = zestmq!("copy --from -?format=normal --to -").fed(lines.join("\n")).await;
        assert_eq!(copy.succeeds().await.stdout, "\"/\t\n🍋\n\\u\nhi\n{\"a\":1}\n");
    });
}

#[test]
fn embedded_json_stays_on_one_line_as_it_was_spelled() {
    run(async || {
        let line = r#"{"message_id":1,"payload":"{\n \"z\": 1.50,\r\n \"a\": \"\\n\"}"}"#;
        let copy = zestmq!("copy --from -?format=normal --to -?format=json").fed(line).await;
        let written = copy.succeeds().await.stdout;
        assert!(
            written.ends_with("\"payload\":{ \"z\": 1.50, \"a\": \"\\n\"},\"metadata\":{}}\n"),
            "{written}"
        );
    });
}

#[test]
fn utf_16_is_read_in_any_language() {
    run(async || {
        let folder = Folder::new();
        // U+040A has a line feed among its bytes, and the long line spans several reads.
        let text = format!("Привет Њ\r\n{}\n🍋", "a🍋".repeat(100_000));
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
            let copy = zestmq!("copy --from file://{}?format=raw --to -", folder.file("in", bytes));
            assert!(copy.succeeds().await.stdout == text.replace('\r', "") + "\n");
        }
    });
}

#[test]
fn a_record_needs_only_its_payload() {
    run(async || {
        let lines = [
            r#"{"payload":"a"}"#,
            r#"{"message_id":null,"payload":"b","payload_base64":null,"metadata":null}"#,
            r#"{"payload":null,"payload_base64":"Yw=="}"#,
        ];
        let copy =
            zestmq!("copy --from -?format=normal --to -?format=normal").fed(lines.join("\n")).await;
        let records = copy.succeeds().await.json_lines();
        assert_eq!(Vec::from_iter(records.iter().map(|it| &it["payload"])), ["a", "b", "c"]);
        let ids =
            HashSet::<_>::from_iter(records.iter().map(|it| it["message_id"].as_str().unwrap()));
        assert_eq!(ids.len(), 3);
    });
}

#[test]
fn joined_files_keep_no_mark_but_payloads_do() {
    run(async || {
        for (command, text, expected) in [
            (
                "copy --from -?format=normal --to -",
                format!("\u{feff}{A}\n\u{feff}\n\u{feff}\u{feff}{B}\n"),
                "a\nb\n",
            ),
            ("copy --from - --to -", "\u{feff}a\n\u{feff}b\n".into(), "a\n\u{feff}b\n"),
        ] {
            assert_eq!(zestmq!("{command}").fed(text).await.succeeds().await.stdout, expected);
        }
    });
}

#[test]
fn utf_16_is_copied_up_to_a_fault_and_never_appended_to() {
    run(async || {
        let (folder, bytes) = (Folder::new(), b"\xff\xfea\0\n\0b\0\n\0\0\xd8c\0\n\0");
        let wide = folder.file("wide", bytes);
        let ended = zestmq!("copy --from file://{wide}?format=raw --to -").fails().await;
        assert_eq!(ended.said("line 3: it starts as UTF-16").stdout, "a\nb\n");
        zestmq!("copy --from - --to file://{wide}").fails().await.said("cannot be appended");
        assert_eq!(fs::read(&wide).unwrap(), bytes);
    });
}

#[test]
fn a_file_url_may_have_three_slashes_before_any_path() {
    run(async || {
        let path = Folder::new();
        let source = path.file("in", "line\n").replace('\\', "/");
        let copy =
            zestmq!("copy --from file:///{}?format=raw --to -", source.trim_start_matches('/'));
        assert_eq!(copy.succeeds().await.stdout, "line\n");
    });
}
