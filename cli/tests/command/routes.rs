//! URLs and route files: those that work, and what is said about those that do not.

use zestmq_tests::Place;

use crate::process::{Folder, Process, connected, run, zestmq};

fn route(place: &Place) -> String {
    let pull = format!("  zeromq:\n    url: {place}\n    socket_type: pull\n    bind: true\n");
    format!("input:\n{pull}output:\n  file:\n    path: '-'\n")
}

fn under(name: &str, text: &str) -> String {
    format!("{name}:\n  {}\n", text.trim_end().replace('\n', "\n  "))
}

#[test]
fn route_files_work_as_people_save_them() {
    run(async || {
        let folder = Folder::new();
        let spellings: [fn(String) -> String; 9] = [
            |text| text.replace('\n', "\r\n"),
            |text| format!("\u{feff}{text}"),
            |text| format!("# orders\n\n---\n{}", text.replace('\n', "  \n\n")),
            |text| text.trim_end().to_owned(),
            |text| text.replace("pull", "PULL").replace("true", "True").replace("bind", "Bind"),
            |text| text.replace("  zeromq:", "  middlewares: []\n  zeromq:") + "description: x\n",
            |text| under("orders", &text),
            |text| under("routes", &under("orders", &text)),
            |text| under("config", &under("routes", &under("orders", &text))),
        ];
        for spell in spellings {
            let place = Place::ipc();
            let text = spell(route(&place));
            let copy = zestmq!("copy --config {} --count 1", folder.file("route.yaml", &text));
            let push = zestmq::Push::new();
            push.connect(&place).unwrap();
            push.send("hi").await.unwrap();
            let ended = copy.succeeds().await;
            assert_eq!(
                (&*ended.stdout, &*ended.stderr),
                ("hi\n", "copied 1 record, dropped 0\n"),
                "{text}"
            );
        }
    });
}

#[test]
fn mq_bridges_engine_fields_get_one_line() {
    run(async || {
        let folder = Folder::new();
        let fields = "bind: true\n    backend: zmq\n    internal_buffer_size: 64";
        let place = Place::ipc();
        let path = folder.file("route.yaml", route(&place).replace("bind: true", fields));
        let ended = zestmq!("copy --config {path} --count 0").succeeds().await;
        ended.said("backend and internal_buffer_size have no effect: zestmq has one engine");
    });
}

#[test]
fn one_of_several_routes_is_chosen_by_name() {
    run(async || {
        let folder = Folder::new();
        let pipe = |format| {
            format!(
                "input: {{file: {{path: '-'}}}}\noutput: {{file: {{path: '-', format: {format}}}}}"
            )
        };
        let path =
            folder.file("routes.yaml", under("wrap", &pipe("text")) + &under("keep", &pipe("raw")));
        zestmq!("copy --config {path}").fails().await.said("--route with one of wrap, keep");
        zestmq!("copy --config {path} --route kepe").fails().await.said("did you mean `keep`?");
        let copy = zestmq!("copy --config {path} --route keep").fed("a\n").await;
        assert_eq!(copy.succeeds().await.stdout, "a\n");
    });
}

#[test]
fn a_url_may_leave_out_tcp_and_the_port() {
    run(async || {
        let mut copy = zestmq!("copy --from ZMQ://127.0.0.1:0?socket_type=PULL&bind=true --to -");
        let line = copy.says("listening").await;
        let push = connected("PUSH", line.strip_suffix(": listening").unwrap()).await;
        push.send(["hi"]).await;
        assert_eq!(copy.line().await, "hi");
    });
}

#[test]
fn a_wrong_route_file_is_explained() {
    run(async || {
        let (folder, right) = (Folder::new(), route(&Place::ipc()));
        for (old, new, message) in [
            (
                "socket_type",
                "socket_tpye",
                "input: unknown field `socket_tpye`; did you mean `socket_type`?",
            ),
            ("output", "ouput", "did you mean `output`?"),
            ("zeromq", "zeromg", "did you mean `zeromq`?"),
            ("bind: true", "bind: maybe", "`bind` cannot be `maybe`: it is one of true, false"),
            ("bind: true", "bind: true\n    bind: false", "duplicate entry"),
            ("bind: true", "topic: 1.10", "`topic` must be text: put it in quotes"),
            ("    bind", "  bind", "fields indented below it"),
            ("    bind", "\tbind", "line 5"),
            ("  zeromq:", "  middlewares: [retry]\n  zeromq:", "`middlewares` is not supported"),
            ("'-'", "'-'\n    compression: gzip", "`compression` is not supported"),
            ("file:\n    path: '-'", "sqlx:\n    url: mysql://db", "must start with postgres://"),
            ("file:\n    path: '-'", "postgres:\n    sslmode:", "`sslmode` is empty"),
            ("output:", "routes: {}\noutput:", "`input` cannot stand beside `routes`"),
            ("'-'", "out${A:-${B:-y}}", "with no $ between"),
            ("'-'", "out${A:-$HOME}", "with no $ between"),
            ("'-'", "out${A", "needs its }"),
            (&right, "{input: {file: {path: x}}", "nor YAML: did not find expected"),
            ("'-'", "${ZESTMQ_UNSET}", "`path` needs the environment variable ZESTMQ_UNSET"),
            (&right, r#"{"description": "\ud83c\udf4b",}"#, "not valid JSON: trailing comma"),
            (&right, "", "expected `input:` and `output:`"),
        ] {
            let path = folder.file("route.yaml", right.replace(old, new));
            zestmq!("copy --config {path}")
                .fails()
                .await
                .said(&format!("error: {path}: "))
                .said(message);
        }
    });
}

#[test]
fn a_wrong_url_is_explained() {
    run(async || {
        for (from, to, message) in [
            ("@?socket_type=push", "-", "--from: an input must be pull, sub or rep, not push"),
            ("-", "@?socket_type=sub", "to talk to a sub socket, use socket_type=pub"),
            ("@?socket_type=dealer", "-", "`socket_type` cannot be `dealer`"),
            ("@?type=sub", "-", "did you mean `socket_type`?"),
            ("@?colour=red", "-", "expected one of url, socket_type, bind"),
            ("@?bind", "-", "`bind` needs a value"),
            ("@?bind=true&bind=false", "-", "`bind` is given twice"),
            ("@?recv_hwm=-1", "-", "`recv_hwm` must be a whole number"),
            ("-", "@?nodrop=true", "`nodrop` is only for pub"),
            ("@?curve_allow=any", "-", "a CURVE server needs curve_secret_file"),
            ("zmq://127.0.0.1", "-", "invalid endpoint"),
            ("zmq://inproc://a", "-", "cannot reach another process"),
            ("tcp://127.0.0.1:1", "-", "put zeromq:// in front"),
            ("orders.jsonl", "-", "file://PATH"),
            ("-?format=csv", "-", "`format` cannot be `csv`"),
            #[cfg(not(feature = "kafka"))]
            ("kafka://localhost?topic=t", "-", "cargo install --path cli --features kafka"),
            ("PG?table=t", "-", "PostgreSQL can only be an output"),
            ("-", "PG", "`table` is missing"),
            ("-", "PG?table=t&insert_query=x", "`insert_query` is not supported"),
            ("-", "PG?table=t&sslmod=require", "did you mean `sslmode`?"),
            ("-", "PG?table=t&columns=auto&auto_create_table=true", "give only one"),
            ("-", "PG?table=t&sslmode=verify-ca", "needs `sslrootcert`"),
            ("-", "PG?table=t&sslrootcert=ca.pem", "needs sslmode=verify-full"),
            ("-", r#"PG?table=t&tls={"ca_file":"ca.pem"}"#, "`tls` needs `required: true`"),
            ("-", "PG?table=t&password=%ffhunter2", "do not spell UTF-8"),
            ("-", "postgres://me:a@hunter2@localhost?table=t", "write @ as %40"),
            ("-", "postgres://me:a?hunter2@localhost?table=t", "? as %3F"),
        ] {
            let ends = format!("--from {from} --to {to}")
                .replace("@?", &format!("zmq://{}?", Place::ipc()))
                .replace("PG", "postgres://me:hunter2@localhost/db");
            let ended = zestmq!("copy {ends}").fails().await;
            assert!(!ended.said(message).stderr.contains("hunter2"));
        }
    });
}

#[test]
fn an_applications_settings_get_one_line() {
    run(async || {
        let folder = Folder::new();
        let place = Place::ipc();
        let routes = under("routes", &under("orders", &route(&place)));
        let text = format!("log_level: ${{ZESTMQ_UNSET}}\nlogger: plain\n{routes}");
        let copy = zestmq!("copy --config {} --count 0", folder.file("app.yaml", text));
        copy.succeeds().await.said("log_level and logger have no effect");
    });
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn variables_and_escapes_become_what_they_stand_for() {
    run(async || {
        let folder = Folder::new();
        for (spelled, environment, name) in [
            ("${OUT:-default}", "-u OUT", "default"),
            ("${OUT:-empty}", "OUT=", "empty"),
            ("${OUT:-default}.txt", "OUT=given", "given.txt"),
            ("$$${OUT}", "OUT=5", "$5"),
            ("$OUT$$", "OUT=unused", "$OUT$$"),
            (r"\ud83c\udf4b", "", "🍋"),
        ] {
            let output =
                format!(r#"{{"file": {{"path": "{}", "format": "raw"}}}}"#, folder.path(spelled));
            let route = format!(
                r#"{{"input": {{"file": {{"path": "-"}}}}, "output": {output}, "batch_size": "${{N:-2}}"}}"#
            );
            let path = folder.file("route.json", route);
            Process::shell(&format!("echo hi | env {environment} $0 copy --config {path}"))
                .succeeds()
                .await;
            assert_eq!(std::fs::read_to_string(folder.path(name)).unwrap(), "hi\n");
        }
    });
}

#[test]
fn a_route_file_may_be_utf_16() {
    run(async || {
        let folder = Folder::new();
        let place = Place::ipc();
        let text = format!("\u{feff}# Заказы\r\n{}", route(&place));
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        zestmq!("copy --config {} --count 0", folder.file("route.yaml", bytes)).succeeds().await;
    });
}

#[test]
fn certificates_that_admit_nobody_are_named() {
    run(async || {
        let (keys, allowed) = (Folder::new(), Folder::new());
        zestmq!("keygen {}", keys.path("server")).succeeds().await;
        zestmq!("keygen {}", keys.path("alice")).succeeds().await;
        std::fs::copy(keys.path("alice.key"), allowed.path("alice.txt")).unwrap();
        allowed.file("README", "One certificate for each client.");
        let place = Place::ipc();
        let serve = || {
            zestmq!(
                "cat pull -b {place} -n 0 --curve-secret-file {} --curve-allow {}",
                keys.path("server.key_secret"),
                allowed.path("")
            )
        };
        let ended = serve().succeeds().await;
        ended.said(&format!("warning: the certificate {} is skipped", allowed.path("alice.txt")));
        assert!(!ended.said("no client is admitted").stderr.contains("README"));

        std::fs::rename(allowed.path("alice.txt"), allowed.path("alice.key")).unwrap();
        assert_eq!(serve().succeeds().await.stderr, "");
    });
}
