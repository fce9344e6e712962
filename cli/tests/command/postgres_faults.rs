//! `copy` into a real PostgreSQL, while each party fails in turn.

use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::{Place, until};

use crate::database::{Database, PASSWORD, Sql, url_of};
use crate::numbers::{COUNT, lines, numbers, wide_lines};
use crate::process::{run, zestmq};
use crate::restarts::sender;

/// Every commit of a row waits for as long as the test holds the lock.
const GATED_TABLE: &str = "
    CREATE TABLE t (id bigserial, payload bytea);
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON t INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION gate()";
const CLOSE_GATE: &str = "SELECT pg_advisory_lock(1)";
const OPEN_GATE: &str = "SELECT pg_advisory_unlock(1)";

async fn commit_waits(sql: &Sql) {
    sql.until("count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").await;
}

#[test]
fn a_commit_that_went_unanswered_is_not_repeated() {
    run(async || {
        let database = Database::start().await;
        let (sql, relay) = (database.connect().await, Relay::to(&database.place).await);
        sql.run(&format!("{GATED_TABLE}; {CLOSE_GATE}")).await;
        let mut copy = zestmq!("copy --from - --to {}?table=t", url_of(relay.endpoint()));
        copy.write("still in progress\n").await;
        commit_waits(&sql).await;
        relay.cut();
        copy.says("a commit is still in progress").await;
        sql.run(OPEN_GATE).await;
        copy.says("takes rows again").await;

        sql.run(CLOSE_GATE).await;
        copy.write("committed\n").await;
        commit_waits(&sql).await;
        relay.set(Direction::FromTarget, Fault::Stall);
        sql.run(OPEN_GATE).await;
        sql.until("count(*) = 2 FROM t").await;
        relay.cut();
        relay.set_both(Fault::None);
        copy.says("takes rows again").await;

        sql.run(CLOSE_GATE).await;
        copy.write("aborted\n").await;
        commit_waits(&sql).await;
        sql.run("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted").await;
        copy.says("administrator command").await;
        sql.run(OPEN_GATE).await;
        copy.fed("").await.succeeds().await.said("copied 3 records, dropped 0");
        assert_eq!(sql.payloads().await, ["still in progress", "committed", "aborted"]);
    });
}

#[test]
fn a_user_who_may_have_one_connection_outlasts_a_timeout() {
    run(async || {
        let database = Database::start().await;
        let (sql, url) = (database.connect().await, database.url());
        sql.run(&format!(
            "{GATED_TABLE}; CREATE USER guest PASSWORD '{PASSWORD}' CONNECTION LIMIT 1;
             GRANT ALL ON t, t_id_seq TO guest; ALTER USER guest SET lock_timeout = 100; {CLOSE_GATE}"
        ))
        .await;
        let mut copy = zestmq!("copy --from - --to {url}?table=t&username=guest").fed("a\n").await;
        copy.says("lock timeout").await;
        sql.run(OPEN_GATE).await;
        copy.succeeds().await;
        assert_eq!(sql.payloads().await, ["a"]);
    });
}

#[test]
fn another_transaction_with_the_id_of_a_lost_one_does_not_pass_for_it() {
    run(async || {
        let mut database = Database::start().await;
        for others_commit in [false, true] {
            // Without these, the log is written out before the crash.
            database
                .restart(&[
                    "wal_writer_delay=10s",
                    "bgwriter_lru_maxpages=0",
                    "wal_level=minimal",
                    "max_wal_senders=0",
                ])
                .await;
            let sql = database.connect().await;
            sql.run(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {GATED_TABLE}"))
                .await;
            sql.run(&format!("INSERT INTO t (payload) VALUES ('first'); {CLOSE_GATE}")).await;
            let copy =
                zestmq!("copy --from - --to {}?table=t", database.url()).fed("second\n").await;
            commit_waits(&sql).await;
            let lost = sql.run("SELECT max(backend_xid::text) FROM pg_stat_activity").await;
            copy.signal("STOP");
            database.crash();
            database.restart(&[]).await;
            let sql = database.connect().await;
            if others_commit {
                assert_eq!(sql.run("SELECT txid_current()").await, lost);
            }
            copy.signal("CONT");
            copy.succeeds().await;
            assert_eq!(sql.payloads().await, ["first", "second"]);
        }
    });
}

#[test]
fn no_row_is_lost_or_doubled_when_the_server_restarts_or_crashes() {
    run(async || {
        let mut database = Database::start().await;
        let hasty = ["synchronous_commit=off", "wal_writer_delay=10s"];
        database.restart(&hasty).await;
        let mut copy =
            zestmq!("copy --from - --to {}?table=t&auto_create_table=true", database.url());
        for start in (0..20_000).step_by(5000) {
            copy.write(lines(start..start + 5000)).await;
            let sql = database.connect().await;
            sql.until("to_regclass('t') IS NOT NULL").await;
            sql.until(&format!("count(*) > {start} FROM t")).await;
            if start != 5000 {
                database.crash();
            }
            database.restart(&hasty).await;
        }
        copy.fed("").await.succeeds().await.said("copied 20000 records, dropped 0");
        assert_eq!(database.connect().await.payloads().await, numbers(0..20_000));
    });
}

#[test]
fn a_sender_is_told_of_a_row_only_after_its_commit_so_a_stop_or_a_kill_loses_none() {
    run(async || {
        let (database, place) = (Database::start().await, Place::tcp());
        let sql = database.connect().await;
        sql.run(&format!("{GATED_TABLE}; {CLOSE_GATE}")).await;
        let push = sender(&database.folder, &format!("cat push -c {place} --resend-unconfirmed"));
        let copy =
            || zestmq!("copy --from zmq://{place}?bind=true --to {}?table=t", database.url());

        let killed = copy();
        commit_waits(&sql).await;
        killed.signal("KILL");
        killed.ended().await;
        sql.run("SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE NOT granted").await;
        let stopped = copy();
        commit_waits(&sql).await;
        stopped.signal("TERM");
        sql.run(OPEN_GATE).await;
        stopped.succeeds().await.said("dropped 0");
        let _last = copy();
        push.succeeds().await;
        assert!(sql.payloads().await.into_iter().eq(wide_lines().lines()));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_slow_database_holds_up_the_sender_in_little_memory() {
    run(async || {
        let (database, place) = (Database::start().await, Place::tcp());
        let (sql, push) = (database.connect().await, zestmq::Push::new());
        sql.run(&format!("{GATED_TABLE}; {CLOSE_GATE}")).await;
        push.bind(&place).await.unwrap();
        let copy = zestmq!("copy --from zmq://{place} --to {}?table=t", database.url());
        let sending = async {
            for _ in 0..COUNT {
                push.send(vec![b'x'; 4096]).await.unwrap();
            }
            push.confirmed().await.unwrap();
        };
        let opening = async {
            commit_waits(&sql).await;
            until(|| push.stats().queued().messages() >= 1000).await;
            let stats = push.stats();
            assert_eq!(stats.pending(), stats.sent().messages());
            sql.run(OPEN_GATE).await;
        };
        tokio::join!(sending, opening);
        assert!(copy.statistic("status", "RssAnon:") < 40 << 10, "the payloads are 78 MiB");
        assert_eq!(sql.run("SELECT count(*) FROM t").await, [COUNT.to_string()]);
    });
}
