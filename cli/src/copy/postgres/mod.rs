//! A PostgreSQL table as an output. Each batch is one transaction, during which the next is read.

mod columns;
mod link;
mod rows;
mod table;
mod transaction;
mod writer;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, watch};

use self::rows::Rows;
use self::writer::{Progress, Writer};
use super::record::Batch;
use super::route::PostgresEnd;
use super::tally::Tally;
use crate::console::warn_once;

pub struct PostgresOutput<'a> {
    batches: mpsc::UnboundedSender<Rows>,
    commits: Commits<'a>,
}

#[derive(Clone)]
pub struct Commits<'a> {
    progress: watch::Receiver<Progress>,
    tally: &'a Tally,
}

impl<'a> PostgresOutput<'a> {
    pub async fn open(end: &Arc<PostgresEnd>, tally: &'a Tally) -> Result<Self> {
        let (batches, queue) = mpsc::unbounded_channel();
        let (reporter, progress) = watch::channel(Progress::default());
        tokio::spawn(Writer::open(end, reporter).await?.run(queue));
        Ok(Self { batches, commits: Commits { progress, tally } })
    }

    pub fn commits(&self) -> Commits<'a> {
        self.commits.clone()
    }

    /// Starts to store the batch once the one before it is committed, however long the server is away.
    pub async fn write(&self, batch: &Batch) -> Result<()> {
        if batch.records().any(|record| !record.metadata.is_empty()) {
            warn_once!("metadata is not stored in PostgreSQL, only payloads");
        }
        let (rows, passed) = (Rows::of(batch), &self.commits.tally.passed);
        self.commits.wait_for(passed.get()).await.1?;
        self.batches.send(rows)?;
        passed.add(batch.len());
        Ok(())
    }
}

impl Commits<'_> {
    /// Waits until the first `total` records are committed. Returns how many are.
    pub async fn wait_for(&self, total: u64) -> (u64, Result<()>) {
        let mut progress = self.progress.clone();
        _ = progress.wait_for(|it| it.committed >= total).await;
        let Progress { committed, failure } = &*progress.borrow();
        self.tally.accepted.raise_to(*committed as usize);
        match *committed >= total {
            true => (total, Ok(())),
            false => (*committed, Err(anyhow!(failure.clone().unwrap_or("internal error".into())))),
        }
    }
}
