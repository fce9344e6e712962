//! The one connection to the server, and getting it back.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use zestmq::rustls;

use crate::console;
use crate::copy::route::PostgresEnd;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Link<'a> {
    end: &'a PostgresEnd,
    client: Client,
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

impl<'a> Link<'a> {
    /// Tries once, so that a wrong address is an error rather than a wait.
    pub async fn open(end: &'a PostgresEnd) -> Result<Self> {
        let client = connect(end).await.map_err(|it| it.into_error(end))?;
        let probe =
            client.batch_execute("SELECT pg_current_wal_insert_lsn(), pg_last_wal_replay_lsn()");
        let shows_log = match probe.await {
            Err(error) if is_passing(&error) => bail!("{}: {}", end.server(), explain(&error)),
            outcome => outcome.is_ok(),
        };
        Ok(Self { end, client, shows_log, pause: None, last_trouble: String::new() })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn shows_log(&self) -> bool {
        self.shows_log
    }

    /// Connects anew and waits for the server for as long as that takes.
    pub async fn recover(&mut self, mut reason: String) -> Result<()> {
        loop {
            self.wait(reason).await;
            match connect(self.end).await {
                Ok(client) => {
                    self.client = client;
                    return Ok(());
                }
                Err(unreached) if unreached.is_final => return Err(unreached.into_error(self.end)),
                Err(unreached) => reason = unreached.reason,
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

async fn connect(end: &PostgresEnd) -> Result<Client, Unreached> {
    let connecting = end.config.connect(MakeRustlsConnect::new((*end.tls).clone()));
    match timeout(end.connect_limit, connecting).await {
        Ok(Ok((client, connection))) => {
            // The client's next call learns of its end.
            tokio::spawn(connection);
            Ok(client)
        }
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
pub fn is_passing(error: &Error) -> bool {
    let Some(state) = error.code() else {
        return error.is_closed() || error.source().is_some_and(|it| it.is::<io::Error>());
    };
    // The connection, a conflict, the server's resources, its operator, and its system.
    matches!(class(state), "08" | "40" | "53" | "57" | "58")
        || [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::READ_ONLY_SQL_TRANSACTION,
            SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
        ]
        .contains(state)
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
