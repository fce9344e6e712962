//! The one connection to the server, and getting it back.

use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::{Client, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use zestmq::rustls;

use crate::console;
use crate::copy::route::PostgresEnd;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Link {
    end: Arc<PostgresEnd>,
    client: Client,
    connection: AbortHandle,
    /// Whether we may ask for positions in the server's log, which some hosted ones withhold.
    shows_log: bool,
    /// How long to wait before the next attempt. `None` while all is well.
    pause: Option<Duration>,
    last_trouble: String,
}

/// A failure to connect.
struct Unreached {
    reason: String,
    /// The server has refused the user, the password or the database.
    is_final: bool,
}

impl Link {
    /// Tries once, so that a wrong address is an error rather than a wait.
    pub async fn open(end: Arc<PostgresEnd>) -> Result<Self> {
        let (client, connection) = connect(&end).await.map_err(|it| it.into_error(&end))?;
        let probe =
            client.batch_execute("SELECT pg_current_wal_insert_lsn(), pg_last_wal_replay_lsn()");
        let shows_log = match probe.await {
            Err(error) if is_transient(&error) => bail!("{}: {}", end.server(), explain(&error)),
            outcome => outcome.is_ok(),
        };
        Ok(Self { end, client, connection, shows_log, pause: None, last_trouble: String::new() })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn shows_log(&self) -> bool {
        self.shows_log
    }

    /// Says what has failed, pauses, and renews the link.
    pub async fn recover(&mut self, reason: String) -> Result<()> {
        self.wait(reason).await;
        self.renew().await
    }

    /// Connects anew, and waits for the server for as long as that takes. No connection is used after
    /// an error, since one in a `COPY` can leave the driver an answer ahead of its requests.
    pub async fn renew(&mut self) -> Result<()> {
        // The user may be allowed only one connection.
        self.connection.abort();
        loop {
            match connect(&self.end).await {
                Ok(connected) => {
                    (self.client, self.connection) = connected;
                    return Ok(());
                }
                Err(unreached) if unreached.is_final => return Err(unreached.into_error(&self.end)),
                Err(unreached) => self.wait(unreached.reason).await,
            }
        }
    }

    /// Says why, unless that was just said, and waits twice as long as the last time.
    pub async fn wait(&mut self, reason: String) {
        if reason != self.last_trouble {
            console::warn(format_args!("waiting for {}: {reason}", self.end.server()));
            self.last_trouble = reason;
        }
        let pause = self.pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        sleep(*self.pause.insert(pause)).await;
    }

    pub fn note_success(&mut self) {
        if self.pause.take().is_some() {
            self.last_trouble.clear();
            console::say(format_args!("{} takes rows again", self.end.server()));
        }
    }
}

impl Unreached {
    fn into_error(self, end: &PostgresEnd) -> anyhow::Error {
        anyhow!("cannot connect to {}: {}", end.server(), self.reason)
    }
}

async fn connect(end: &PostgresEnd) -> Result<(Client, AbortHandle), Unreached> {
    let connecting = end.config.connect(MakeRustlsConnect::new((*end.tls).clone()));
    match timeout(end.connect_limit, connecting).await {
        // The client's next call learns of the connection's end.
        Ok(Ok((client, connection))) => Ok((client, tokio::spawn(connection).abort_handle())),
        Ok(Err(error)) => {
            let is_final = error.code().is_some_and(|it| matches!(class(it), "28" | "3D"));
            Err(Unreached { reason: explain(&error), is_final })
        }
        Err(_) => {
            let limit = end.connect_limit.as_millis();
            let reason = format!("no answer within acquire_timeout_ms, {limit} ms");
            Err(Unreached { reason, is_final: false })
        }
    }
}

fn class(state: &SqlState) -> &str {
    state.code().get(..2).unwrap_or_default()
}

/// Whether the same rows may succeed later.
pub fn is_transient(error: &Error) -> bool {
    let Some(state) = error.code() else {
        return error.is_closed() || error.source().is_some_and(|it| it.is::<io::Error>());
    };
    // Whatever ends the connection says nothing of the rows, and may follow their commit.
    let severity = error.as_db_error().and_then(DbError::parsed_severity);
    matches!(severity, Some(Severity::Fatal | Severity::Panic))
        // The connection, a conflict, the server's resources, its operator, and its system.
        || matches!(class(state), "08" | "40" | "53" | "57" | "58")
        || [SqlState::LOCK_NOT_AVAILABLE, SqlState::READ_ONLY_SQL_TRANSACTION].contains(state)
}

/// The server's own words, or else the cause beneath the driver's.
pub fn explain(error: &Error) -> String {
    if let Some(error) = error.as_db_error() {
        let detail = error.detail().map(|it| format!(" ({it:.200})")).unwrap_or_default();
        return format!("{:.400}{detail}", error.message());
    }
    let Some(cause) = error.source() else { return error.to_string() };
    let tls = cause.downcast_ref::<io::Error>().and_then(|it| it.get_ref()?.downcast_ref());
    match tls.and_then(|it: &rustls::Error| zestmq_tls::cure(it)) {
        Some(cure) => format!("{cause}; {cure}"),
        None => cause.to_string(),
    }
}
