//! `copy` into a real PostgreSQL: what is stored, and what is refused.

use serde_json::json;
use zestmq_tests::Place;
use zestmq_tests::tls::Authority;

use crate::bridge::mq_bridge;
use crate::database::{Database, PASSWORD, url_of};
use crate::numbers::{lines, numbers};
use crate::process::{Process, bound, run, zestmq};

#[test]
fn a_feed_is_stored_byte_for_byte_in_mq_bridges_table() {
    run(async || {
        let (database, place) = (Database::start().await, Place::tcp());
        let (sql, url, feed) =
            (database.connect().await, database.url(), bound("XPUB", &place).await);
        let from = format!("zeromq://{place}?socket_type=sub&topic=orders");
        let copy = zestmq!("copy --from {from} --to {url}?table=Ours&auto_create_table=true");
        feed.recv().await;
        let every_byte: Vec<u8> = (0..=255).collect();
        let payloads: [&[u8]; 4] = [b"'); DROP TABLE ours; --", &every_byte, b"", &[b'x'; 100_000]];
        for (count, payload) in (1..).zip(payloads) {
            feed.send([b"orders", &br#"{"k":"v"}"#[..], payload]).await;
            sql.until(&format!("count(*) = {count} FROM ours")).await;
        }
        copy.signal("TERM");
        copy.succeeds().await.said("copied 4 records, dropped 0").said("metadata is not stored");

        let end = |table, creates| json!({"sqlx": {"url": url, "table": table, "auto_create_table": creates}});
        let records =
            payloads.map(|it| json!({"id": null, "hex": hex::encode(it), "metadata": {}}));
        let writer = mq_bridge("send", end("theirs", true));
        writer.fed(format!("{}\n", json!(records))).await.succeeds().await;
        for query in [
            "SELECT id, payload, locked_until, created_at > now() - interval '1 hour' FROM @ ORDER BY id",
            "SELECT column_name, data_type, is_nullable, replace(lower(column_default), 'current_timestamp', 'now()')
             FROM information_schema.columns WHERE table_name = '@' ORDER BY ordinal_position",
            "SELECT indexdef FROM pg_indexes WHERE tablename = '@' ORDER BY 1",
        ] {
            let ours = sql.run(&query.replace('@', "ours")).await.join("\n");
            let theirs = sql.run(&query.replace('@', "theirs")).await.join("\n");
            assert_eq!(ours, theirs.replace("theirs", "ours"));
        }
        let mut reader = mq_bridge("receive", end("ours", false));
        let mut read = Vec::new();
        for _ in payloads {
            read.push(reader.json().await["hex"].clone());
        }
        assert_eq!(read, records.map(|record| record["hex"].clone()));
        let copy = zestmq!("copy --from - --to {url}?table=theirs&auto_create_table=true");
        copy.fed("more\n").await.succeeds().await;
        assert_eq!(sql.run("SELECT count(*) FROM theirs").await, ["5"]);
    });
}

#[test]
fn json_fields_and_text_go_into_a_table_of_ones_own() {
    run(async || {
        let database = Database::start().await;
        let (sql, url) = (database.connect().await, database.url());
        sql.run(
            r#"CREATE SCHEMA "a b"; CREATE TABLE "a b"."x"";--" (
                 id serial, "order" numeric, name varchar(5) DEFAULT 'none', "Q""'" bool, tags int[], doc jsonb);
               CREATE TABLE words (payload varchar(3)); CREATE TABLE docs (payload jsonb)"#,
        )
        .await;
        let copy = zestmq!(r#"copy --from - --to {url}?table="a%20b"."x"";--"&columns=auto"#);
        let input = [
            r#"{"order": 12345678901234567890.10, "NAME": "o'k", "Q\"'": 1, "tags": [1, null]}"#,
            r#"{"id": 2.00, "doc": {"a": [1]}, "); DROP TABLE words; --": 1}"#,
            r#"{"id": 30, "name": null, "Name": "stray"}"#,
            r#"{"name": "too long"}"#,
        ];
        let ended = copy.fed(input.join("\n")).await.fails().await;
        ended.said("is discarded, as are all that have no column").said("refuses record 4");
        assert_eq!(
            sql.run(r#"SELECT "order", name, "Q""'", tags, doc FROM "a b"."x"";--" ORDER BY id"#)
                .await,
            [
                "12345678901234567890.10|o'k|t|{1,NULL}|null",
                r#"null|none|null|null|{"a": [1]}"#,
                "null|null|null|null|null"
            ]
        );

        for (query, input, reason) in [
            ("words", &b"abc\nabcd\n"[..], "(`abcd`): value too long"),
            ("words", b"\xc3\xbc\n\xff\n", "invalid byte sequence"),
            ("docs", b"[1]\n[\n", "invalid input syntax for type json"),
            ("words&columns=auto", b"{\"payload\":1}\n[]\n", "needs a JSON object"),
            ("words&columns=auto", b"{\"payload\":2}\n{}\n", "none of its fields is a column"),
        ] {
            let copy = zestmq!("copy --from - --to {url}?table={query}").fed(input).await;
            copy.fails().await.said("copied 1 record, dropped 1").said("record 2").said(reason);
        }
        assert_eq!(sql.run("TABLE words; TABLE docs").await, ["abc", "ü", "1", "2", "[1]"]);
    });
}

#[test]
fn the_rows_before_a_refused_one_are_kept() {
    run(async || {
        let database = Database::start().await;
        let (sql, url) = (database.connect().await, database.url());
        // The second is not checked until the commit.
        for constraint in ["CHECK (payload <> '777')", "UNIQUE DEFERRABLE INITIALLY DEFERRED"] {
            sql.run(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, payload bytea {constraint})"
            ))
            .await;
            let kept = if constraint.starts_with("CHECK") { 777 } else { 1000 };
            let input = database.folder.file("in", lines(0..1000) + &lines(777..800));
            let ended =
                zestmq!("copy --from file://{input}?format=raw --to {url}?table=t").fails().await;
            ended.said(&format!("table t refuses record {} (`777`)", kept + 1)).said("violates");
            ended.said(&format!("copied {kept} records"));
            assert_eq!(sql.payloads().await, numbers(0..kept));
        }
    });
}

#[test]
fn many_rows_at_once_obey_rules_views_policies_and_triggers() {
    run(async || {
        let database = Database::start().await;
        let (sql, url) = (database.connect().await, database.url());
        sql.run(
            "CREATE TABLE t (id serial, payload bytea); CREATE VIEW seen AS TABLE t;
             CREATE TABLE ruled (payload bytea);
             CREATE RULE r AS ON INSERT TO ruled DO INSTEAD INSERT INTO t (payload) VALUES (NEW.payload);
             CREATE USER guest PASSWORD 'hunter2'; GRANT ALL ON t, t_id_seq TO guest;
             CREATE POLICY p ON t WITH CHECK (true); CREATE TABLE shut (payload bytea);
             CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no way'; END $$;
             CREATE TRIGGER r BEFORE INSERT ON shut EXECUTE FUNCTION refuse()",
        )
        .await;
        let payloads = Vec::from_iter((0..1000).map(|it| format!("{it}\"\\/\u{8}\u{c}\n\r\tü\\")));
        let line = |payload| format!("{}\n", json!({"payload": payload})).replace('/', r"\/");
        let input = database.folder.file("in", String::from_iter(payloads.iter().map(line)));
        let copy = |table| zestmq!("copy --from file://{input} --to {url}?table={table}");
        for table in ["t", "seen", "ruled", "t&username=guest"] {
            copy(table).succeeds().await;
            assert_eq!(sql.payloads().await, payloads, "{table}");
            // A statement that the table refused would have been halved until another took over.
            assert_eq!(sql.run("SELECT count(DISTINCT xmin::text) FROM t").await, ["1"], "{table}");
            sql.run("TRUNCATE t; ALTER TABLE t ENABLE ROW LEVEL SECURITY").await;
        }
        copy("shut").fails().await.said("copied 0 records").said("record 1 (").said("no way");
    });
}

#[test]
fn a_failed_start_is_explained_and_shows_no_password() {
    run(async || {
        let (database, nobody) = (Database::start().await, Place::tcp());
        let (sql, url) = (database.connect().await, database.url());
        sql.run("CREATE TABLE t (payload bytea); CREATE TABLE other (a int); CREATE USER guest PASSWORD 'p@?&'").await;
        let guest = format!("{url}?username=guest&password=p%40%3F%26");
        for (to, message) in [
            (url_of(nobody.endpoint()) + "?table=t", "cannot connect to PostgreSQL at 127.0.0.1:"),
            (url.replace(PASSWORD, "hunter22") + "?table=t", "password authentication failed"),
            (url.replace(":hunter2", "") + "?table=t", "password missing"),
            (format!("{url}s?table=t"), r#"database "postgress" does not exist"#),
            (format!("{url}?table=absent"), "no table absent; auto_create_table=true creates it"),
            (format!("{url}?table=other"), "has no column `payload`"),
            (format!("{url}?table=t;DROP"), "`table`: string is not a valid identifier"),
            (format!("{guest}&table=t"), "may not insert into table t"),
            (format!("{guest}&table=pg_catalog.new&auto_create_table=true"), "cannot create table"),
            (format!("{url}?table=t&sslmode=require"), "does not support TLS"),
        ] {
            let ended = zestmq!("copy --from - --to {to}").fails().await;
            assert!(!ended.said(message).stderr.contains(PASSWORD), "{ended:?}");
        }
        // A hosted server may withhold the positions in its log.
        sql.run("GRANT INSERT ON t TO guest; REVOKE ALL ON FUNCTION pg_current_wal_insert_lsn FROM PUBLIC").await;
        let to = url.replace("me:hunter2", "guest") + "?table=t";
        Process::shell(&format!("echo a | PGPASSWORD='p@?&' $0 copy --from - --to '{to}'"))
            .succeeds()
            .await;
        assert_eq!(sql.run("SELECT count(*) FROM t").await, ["1"]);
    });
}

#[test]
fn tls_checks_as_much_as_it_is_asked_to() {
    run(async || {
        let (mut database, authority) = (Database::start().await, Authority::named("ours"));
        let file = |name, content: &str| database.private_file(name, content);
        let (server, client) = (authority.issue("localhost"), authority.issue("me"));
        let (ca, other) =
            (file("ca", &authority.pem()), file("other", &Authority::named("other").pem()));
        let (cert, key) = (file("cert", &client.certificate), file("key", &client.key));
        let settings = [
            "ssl=on".into(),
            format!("ssl_ca_file={ca}"),
            format!("ssl_cert_file={}", file("server-cert", &server.certificate)),
            format!("ssl_key_file={}", file("server-key", &server.key)),
        ];
        database.restart(&settings.each_ref().map(String::as_str)).await;
        let sql = database.connect().await;
        sql.run(
            "CREATE FUNCTION how() RETURNS text LANGUAGE sql AS $$
                 SELECT concat(ssl, client_serial IS NOT NULL) FROM pg_stat_ssl WHERE pid = pg_backend_pid() $$;
             CREATE TABLE t (payload bytea, how text DEFAULT how())",
        )
        .await;
        let (by_address, by_name) =
            (database.url(), database.url().replace("127.0.0.1", "localhost"));
        let block = json!({"required": true, "ca_file": ca, "cert_file": cert, "key_file": key});
        for (url, query, expected) in [
            (&by_address, "sslmode=disable".into(), Ok("ff")),
            (&by_address, String::new(), Ok("tf")),
            (&by_address, "sslmode=require&channel_binding=require".into(), Ok("tf")),
            (&by_address, format!("sslmode=require&sslrootcert={other}"), Err("trust the peer's")),
            (&by_address, format!("sslmode=verify-ca&sslrootcert={ca}"), Ok("tf")),
            (
                &by_address,
                format!("sslmode=verify-full&sslrootcert={ca}"),
                Err("not valid for name"),
            ),
            (
                &by_name,
                format!("sslmode=verify-full&sslrootcert={ca}&sslcert={cert}&sslkey={key}"),
                Ok("tt"),
            ),
            (&by_name, format!("tls={block}"), Ok("tt")),
            (&by_name, r#"tls={"required":true}"#.into(), Err("trust the peer's")),
            (&by_name, r#"tls={"required":true,"accept_invalid_certs":true}"#.into(), Ok("tf")),
        ] {
            let input = database.folder.file("in", "a");
            let copy = zestmq!("copy --from file://{input}?format=raw --to {url}?table=t&{query}");
            match expected {
                Ok(how) => {
                    copy.succeeds().await;
                    assert_eq!(sql.run("DELETE FROM t RETURNING how").await, [how], "{query}");
                }
                Err(message) => _ = copy.fails().await.said(message),
            }
        }
    });
}
