//! Confirming records to the input only once the output has them for good.
//!
//! This runs beside the copying, so that no batch waits for the confirmation of the one before.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Error, Result};
use tokio::sync::watch;
use zestmq::{ConfirmError, Peer, PeerId};

#[cfg(feature = "kafka")]
use super::kafka::{Deliveries, Offsets};
use super::postgres::Commits;
use super::receipts::Receipts;
use crate::socket::Socket;

/// Who must answer before a record that the output has taken is safe.
pub enum Keeper<'a> {
    /// It is safe when it is written.
    Nobody,
    Peers(&'a Socket),
    Database(Commits<'a>),
    #[cfg(feature = "kafka")]
    Brokers(Rc<Deliveries<'a>>),
}

/// Who keeps a record until it is confirmed.
pub enum Source<'a> {
    Nobody,
    Peers(Rc<Receipts<'a>>),
    #[cfg(feature = "kafka")]
    Brokers(Rc<Offsets>),
}

#[derive(Debug, thiserror::Error)]
#[error("a peer left without confirming its records, so the input keeps them for the next copy")]
struct Lost;

pub struct Custody<'a> {
    source: Source<'a>,
    keeper: Keeper<'a>,
    /// How many records the source has been told of.
    confirmed: Cell<u64>,
    /// For each subscriber of the output, how many records had been published when it was first seen.
    subscribed_at: RefCell<HashMap<PeerId, u64>>,
}

impl<'a> Custody<'a> {
    pub fn new(source: Source<'a>, keeper: Keeper<'a>) -> Self {
        Self { source, keeper, confirmed: Cell::new(0), subscribed_at: RefCell::default() }
    }

    /// Notes who will get the records that follow the first `passed`.
    pub fn note_subscribers(&self, passed: u64) {
        let Keeper::Peers(socket) = self.keeper else { return };
        let earlier = self.subscribed_at.take();
        // After a rewind, `passed` is lower than it was.
        let since = |id| earlier.get(&id).map_or(passed, |&since| passed.min(since));
        self.subscribed_at
            .replace(subscribers(socket).map(|it| (it.id(), since(it.id()))).collect());
    }

    /// Whether the source would give records again that are never confirmed.
    fn can_repeat(&self) -> bool {
        match &self.source {
            Source::Nobody => false,
            Source::Peers(receipts) => receipts.can_repeat(),
            #[cfg(feature = "kafka")]
            Source::Brokers(offsets) => {
                offsets.are_kept || matches!(self.keeper, Keeper::Peers(it) if it.is_publisher())
            }
        }
    }

    /// If `error` is that a subscriber has left with Kafka's records unconfirmed, has those read
    /// again, and returns how many records came before them.
    pub fn rewind(&self, error: Error) -> Result<u64> {
        match (&self.source, &self.keeper) {
            #[cfg(feature = "kafka")]
            (Source::Brokers(offsets), Keeper::Peers(socket))
                if socket.is_publisher() && error.is::<Lost>() =>
            {
                offsets.rewind().map(|()| self.confirmed.get())
            }
            _ => Err(error),
        }
    }

    /// Confirms records as `passed` tells how many the output has taken, until that ends. Fails at a
    /// loss if the source can give those records again, since nothing after them may be confirmed.
    pub async fn follow(&self, mut passed: watch::Receiver<u64>) -> Result<()> {
        while passed.changed().await.is_ok() {
            let (total, confirmed) = (*passed.borrow_and_update(), self.confirmed.get());
            let (safe, outcome) = match self.secure(total).await {
                // The report at the end counts them.
                (_, Err(error)) if error.is::<Lost>() && !self.can_repeat() => (total, Ok(())),
                (safe, outcome) => (safe.max(confirmed), outcome),
            };
            match &self.source {
                Source::Nobody => {}
                Source::Peers(receipts) => receipts.confirm(safe - confirmed),
                #[cfg(feature = "kafka")]
                Source::Brokers(offsets) => offsets.confirm(safe - confirmed),
            }
            self.confirmed.set(safe);
            outcome?;
        }
        Ok(())
    }

    /// Waits until the first `total` records are safe. Returns how many are known to be.
    pub async fn secure(&self, total: u64) -> (u64, Result<()>) {
        match &self.keeper {
            Keeper::Nobody => (total, Ok(())),
            Keeper::Peers(socket) => match self.confirmed_by_peers(socket).await {
                Ok(()) => (total, Ok(())),
                failed => (0, failed),
            },
            Keeper::Database(commits) => commits.wait_for(total).await,
            #[cfg(feature = "kafka")]
            Keeper::Brokers(deliveries) => deliveries.wait_for(total).await,
        }
    }

    /// What one subscriber has lost is safe with another that was there for all unconfirmed records.
    async fn confirmed_by_peers(&self, socket: &Socket) -> Result<()> {
        let has_all = |peer: Peer| {
            let since = self.subscribed_at.borrow().get(&peer.id()).copied();
            since.is_some_and(|since| since <= self.confirmed.get())
                && peer.stats().dropped().messages() + peer.stats().unconfirmed() == 0
        };
        match socket.confirmed().await {
            Err(ConfirmError::Lost { .. }) if subscribers(socket).any(has_all) => Ok(()),
            Err(ConfirmError::Lost { .. }) => Err(Lost.into()),
            outcome => Ok(outcome?),
        }
    }
}

fn subscribers(socket: &Socket) -> impl Iterator<Item = Peer> {
    let peers = if socket.is_publisher() { socket.peers() } else { Vec::new() };
    // What a publisher receives is subscriptions.
    peers.into_iter().filter(|peer| peer.is_connected() && peer.stats().received().messages() > 0)
}
