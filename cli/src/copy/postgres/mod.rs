//! A PostgreSQL table as an output. Each batch is one transaction.

mod columns;
mod link;
mod table;
mod transaction;

use anyhow::{Context, Result, anyhow};

use self::link::Link;
use self::table::Table;
use super::record::{Batch, Record};
use super::route::PostgresEnd;
use super::tally::Tally;
use crate::console::warn_once;

/// How much of a refused payload is shown.
const SHOWN_BYTES: usize = 60;

pub struct PostgresOutput<'a> {
    link: Link<'a>,
    table: Table,
    tally: &'a Tally,
}

/// Why records were not stored.
enum Failure {
    /// The table will never take one of them, for this reason.
    Refused(String),
    Fatal(anyhow::Error),
}

impl<'a> PostgresOutput<'a> {
    pub async fn open(end: &'a PostgresEnd, tally: &'a Tally) -> Result<Self> {
        let link = Link::open(end).await?;
        let table = Table::open(link.client(), end).await.with_context(|| end.server())?;
        Ok(Self { link, table, tally })
    }

    /// Returns once the batch is committed, however long the server is away. Of a batch with a
    /// record that is refused, all before that one are committed.
    pub async fn write(&mut self, batch: &Batch) -> Result<()> {
        let records: Vec<_> = batch.records().collect();
        if records.iter().any(|record| !record.metadata.is_empty()) {
            warn_once!("metadata is not stored in PostgreSQL, only payloads");
        }
        let (mut rest, mut size) = (&records[..], records.len());
        while !rest.is_empty() {
            let part = &rest[..size.min(rest.len())];
            match (self.store(part).await, part) {
                (Ok(()), _) => {
                    self.tally.accept(part.len());
                    rest = &rest[part.len()..];
                }
                (Err(Failure::Fatal(error)), _) => return Err(error),
                (Err(Failure::Refused(reason)), [record]) => {
                    return Err(self.blame(record, &reason));
                }
                // The server does not say which row it was, so halving finds it.
                (Err(Failure::Refused(_)), _) => size = part.len() / 2,
            }
        }
        Ok(())
    }

    async fn store(&mut self, records: &[Record<'_>]) -> Result<(), Failure> {
        let payloads: Vec<_> = records.iter().map(|record| record.payload.bytes()).collect();
        let payloads: Vec<&[u8]> = payloads.iter().map(AsRef::as_ref).collect();
        let inserts = self.table.inserts(&payloads).map_err(Failure::Refused)?;
        transaction::commit_once(&mut self.link, &inserts).await
    }

    fn blame(&self, record: &Record<'_>, reason: &str) -> anyhow::Error {
        let (number, payload) = (self.tally.accepted.get() + 1, record.payload.bytes());
        let start = String::from_utf8_lossy(&payload[..payload.len().min(SHOWN_BYTES)]);
        let (start, more) =
            (start.replace('\n', " "), if payload.len() > SHOWN_BYTES { "…" } else { "" });
        anyhow!("table {} refuses record {number} (`{start}{more}`): {reason}", self.table.name())
    }
}
