//! `copy` into a real PostgreSQL, while each party fails in turn.

use zestmq_tests::relay::{Direction, Fault, Relay};

use crate::database::{Database, Sql, url_of};
use crate::process::{lines, numbers, run, zestmq};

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
