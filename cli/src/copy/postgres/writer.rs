//! The task that commits batches in turn, and finds the row that a table refuses.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::sync::{mpsc, watch};

use super::link::Link;
use super::rows::Rows;
use super::table::Table;
use super::transaction::{Failure, commit_once};
use crate::copy::route::PostgresEnd;

/// How much of a refused payload is shown.
const SHOWN_BYTES: usize = 60;

#[derive(Default)]
pub struct Progress {
    pub committed: u64,
    /// Why the writer has ended.
    pub failure: Option<String>,
}

pub struct Writer {
    link: Link,
    table: Table,
    progress: watch::Sender<Progress>,
}

impl Writer {
    pub async fn open(end: &Arc<PostgresEnd>, progress: watch::Sender<Progress>) -> Result<Self> {
        let link = Link::open(end.clone()).await?;
        let table = Table::open(link.client(), end).await.with_context(|| end.server())?;
        Ok(Self { link, table, progress })
    }

    pub async fn run(mut self, mut batches: mpsc::UnboundedReceiver<Rows>) {
        while let Some(rows) = batches.recv().await {
            if let Err(error) = self.write(&rows).await {
                return self.progress.send_modify(|it| it.failure = Some(format!("{error:#}")));
            }
        }
    }

    /// Of a batch with a row that is refused, all before that one are committed.
    async fn write(&mut self, rows: &Rows) -> Result<()> {
        let (mut start, mut size) = (0, rows.len());
        while start < rows.len() {
            let part = start..rows.len().min(start + size);
            match self.store(rows, part.clone()).await {
                Ok(()) => {
                    self.progress.send_modify(|it| it.committed += part.len() as u64);
                    start = part.end;
                }
                Err(Failure::Fatal(error)) => return Err(error),
                Err(Failure::Refused(reason)) if part.len() == 1 => {
                    return Err(self.blame(rows.payload(start), &reason));
                }
                // The server does not say which row it was, so halving finds it.
                Err(Failure::Refused(_)) => {
                    size = part.len() / 2;
                    self.link.renew().await?;
                }
            }
        }
        Ok(())
    }

    async fn store(&mut self, rows: &Rows, part: Range<usize>) -> Result<(), Failure> {
        let inserts = self.table.inserts(rows, part).map_err(Failure::Refused)?;
        commit_once(&mut self.link, &inserts).await
    }

    fn blame(&self, payload: &[u8], reason: &str) -> anyhow::Error {
        let number = self.progress.borrow().committed + 1;
        let start = String::from_utf8_lossy(&payload[..payload.len().min(SHOWN_BYTES)]);
        let (start, more) =
            (start.replace('\n', " "), if payload.len() > SHOWN_BYTES { "…" } else { "" });
        anyhow!("table {} refuses record {number} (`{start}{more}`): {reason}", self.table.name())
    }
}
