//! Committing rows exactly once, whenever the connection or the server fails.

use anyhow::bail;
use futures::TryStreamExt;
use futures::stream::FuturesOrdered;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{PgLsn, Type};
use tokio_postgres::{Client, Error};

use super::link::{Link, explain, is_transient};
use super::table::Insert;

/// A transaction that has lost its client must end, or nobody could learn its outcome. And with
/// `synchronous_commit` off, a crash would undo commits that the server has answered.
const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'local', true)
    WHERE current_setting('synchronous_commit') = 'off'";

const UNKNOWN: &str = "the last batch may or may not be stored";

/// Why rows were not stored.
pub enum Failure {
    /// The table will never take one of them, for this reason. The link must be renewed.
    Refused(String),
    Fatal(anyhow::Error),
}

/// What identifies a transaction that is about to commit.
struct Trace {
    id: i64,
    /// The end of the server's log, which by then has the rows.
    written: Option<PgLsn>,
    /// Where the log ended when the server last recovered.
    recovered: Option<PgLsn>,
}

pub async fn commit_once(link: &mut Link, inserts: &[Insert<'_>]) -> Result<(), Failure> {
    loop {
        let (error, trace) = match insert(link, inserts).await {
            Ok(trace) => match link.client().batch_execute("COMMIT").await {
                Ok(()) => break,
                Err(error) => (error, Some(trace)),
            },
            Err(error) => (error, None),
        };
        if !is_transient(&error) {
            return Err(Failure::Refused(explain(&error)));
        }
        link.recover(explain(&error)).await.map_err(|error| match trace {
            Some(_) => Failure::Fatal(error.context(UNKNOWN)),
            None => Failure::Fatal(error),
        })?;
        if let Some(trace) = trace
            && trace.was_committed(link).await.map_err(|it| Failure::Fatal(it.context(UNKNOWN)))?
        {
            break;
        }
    }
    link.note_success();
    Ok(())
}

/// Does all but commit.
async fn insert(link: &Link, inserts: &[Insert<'_>]) -> Result<Trace, Error> {
    let client = link.client();
    let identify = match link.shows_log() {
        true => "SELECT txid_current(), pg_current_wal_insert_lsn(), pg_last_wal_replay_lsn()",
        false => "SELECT txid_current(), NULL::pg_lsn, NULL::pg_lsn",
    };
    // Until this is answered, an insert might commit by itself.
    client.batch_execute(BEGIN).await?;
    // The driver sends each request as it is first polled, so these share a round trip, in order.
    let requests: FuturesOrdered<_> = inserts.iter().map(|insert| insert.run(client)).collect();
    requests.try_collect::<Vec<_>>().await?;
    let row = client.query_typed_one(identify, &[]).await?;
    Ok(Trace { id: row.try_get(0)?, written: row.try_get(1)?, recovered: row.try_get(2)? })
}

enum Outcome {
    Committed,
    Aborted,
    InProgress,
    /// A standby may yet receive the commit.
    NotForStandbyToSay,
    Forgotten,
}

impl Trace {
    async fn was_committed(&self, link: &mut Link) -> anyhow::Result<bool> {
        loop {
            match self.outcome(link.client()).await {
                Ok(Outcome::Committed) => return Ok(true),
                Ok(Outcome::Aborted) => return Ok(false),
                Ok(Outcome::InProgress) => link.wait("a commit is still in progress".into()).await,
                Ok(Outcome::NotForStandbyToSay) => link.recover("it is a standby".into()).await?,
                Ok(Outcome::Forgotten) => bail!("the server has forgotten its transaction"),
                Err(error) if is_transient(&error) => link.recover(explain(&error)).await?,
                Err(error) => bail!(explain(&error)),
            }
        }
    }

    async fn outcome(&self, client: &Client) -> Result<Outcome, Error> {
        if client.query_typed_one("SELECT pg_is_in_recovery()", &[]).await?.try_get(0)? {
            return Ok(Outcome::NotForStandbyToSay);
        }
        // An id that a crash has left no trace of goes to another transaction, whose commit would
        // pass for ours. So first see whether a recovery has ended before our rows.
        if self.written.is_some() {
            let row = client.query_typed_one("SELECT pg_last_wal_replay_lsn()", &[]).await?;
            let recovered: Option<PgLsn> = row.try_get(0)?;
            if recovered.is_some() && recovered != self.recovered && recovered <= self.written {
                return Ok(Outcome::Aborted);
            }
        }
        match client.query_typed_one("SELECT txid_status($1)", &[(&self.id, Type::INT8)]).await {
            Ok(row) => Ok(match row.try_get(0)? {
                Some("committed") => Outcome::Committed,
                Some("aborted") => Outcome::Aborted,
                Some(_) => Outcome::InProgress,
                None => Outcome::Forgotten,
            }),
            // Such an id is "in the future" until it is given out again.
            Err(error) if error.code() == Some(&SqlState::INVALID_PARAMETER_VALUE) => {
                Ok(Outcome::Aborted)
            }
            Err(error) => Err(error),
        }
    }
}
