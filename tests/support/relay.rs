//! A TCP relay that misbehaves on request.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::net::{self, Acceptor, Link, Place};

/// One way through the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the socket that connected to the one that is bound.
    ToTarget,
    /// From the bound socket back.
    FromTarget,
}

/// What happens to the bytes of one direction, on present and future connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    /// They pass.
    #[default]
    None,
    /// A connection passes exactly this many, counted from its start, and is then closed.
    CutAfter(usize),
    /// They wait, and push back on the sender.
    Stall,
    /// They pass one at a time.
    Trickle,
    /// Each piece waits for 20 ms.
    Delay,
    /// They vanish, and so does the end of the stream.
    Discard,
}

#[derive(Clone, Copy, Debug, Default)]
struct Orders {
    faults: [Fault; 2],
    cuts: usize,
}

/// What has gone through a relay, over all its connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Connections that reached the target.
    pub opened: usize,
    /// Those of them that have ended.
    pub closed: usize,
    /// Bytes passed on, indexed by [`Direction`].
    pub bytes: [usize; 2],
}

/// Listens on loopback and passes each connection on. Dropping it closes them all.
#[derive(Debug)]
pub struct Relay {
    place: Arc<Place>,
    orders: watch::Sender<Orders>,
    traffic: watch::Receiver<Traffic>,
    task: JoinHandle<()>,
}

impl Relay {
    /// Relays to a `tcp://` or `ipc://` endpoint. While that is down, connections are closed.
    pub async fn to(target: impl Display) -> Self {
        let target = target.to_string();
        let place = Arc::new(Place::tcp());
        let (acceptor, _) = Acceptor::bind(place.endpoint()).await;
        let (orders, given) = watch::channel(Orders::default());
        let (counts, traffic) = watch::channel(Traffic::default());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let near = acceptor.accept().await;
                if let Ok(far) = net::connect(&target).await {
                    connections.spawn(carry(near, far, given.clone(), counts.clone()));
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Self { place, orders, traffic, task }
    }

    /// Where to connect instead of the target.
    pub fn endpoint(&self) -> &str {
        self.place.endpoint()
    }

    /// Closes it. Keep its port for as long as sockets dial it, or they may reach another test.
    #[must_use]
    pub fn close(self) -> Arc<Place> {
        Arc::clone(&self.place)
    }

    /// Applies `fault` to one direction, from the next byte on.
    pub fn set(&self, direction: Direction, fault: Fault) {
        self.orders.send_modify(|orders| orders.faults[direction as usize] = fault);
    }

    /// Applies `fault` to both directions.
    pub fn set_both(&self, fault: Fault) {
        self.orders.send_modify(|orders| orders.faults = [fault; 2]);
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.orders.send_modify(|orders| orders.cuts += 1);
    }

    /// The same, and ends every fault for later connections alone.
    pub fn cut_and_mend(&self) {
        self.cut_and_set(Direction::ToTarget, Fault::None);
    }

    /// The same, but for `fault` in one direction, which even the quickest redial meets.
    pub fn cut_and_set(&self, direction: Direction, fault: Fault) {
        let mut faults = [Fault::None; 2];
        faults[direction as usize] = fault;
        self.orders.send_modify(|it| *it = Orders { faults, cuts: it.cuts + 1 });
    }

    /// The counts so far.
    pub fn traffic(&self) -> Traffic {
        *self.traffic.borrow()
    }

    /// Waits until the counts meet `condition`.
    pub async fn wait_for(&self, condition: impl FnMut(&Traffic) -> bool) {
        self.traffic.clone().wait_for(condition).await.unwrap();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    near: Box<dyn Link>,
    far: Box<dyn Link>,
    mut orders: watch::Receiver<Orders>,
    traffic: watch::Sender<Traffic>,
) {
    let cuts = orders.borrow().cuts;
    traffic.send_modify(|traffic| traffic.opened += 1);
    let ((near_in, near_out), (far_in, far_out)) = (tokio::io::split(near), tokio::io::split(far));
    let both_ways = futures::future::try_join(
        pump(near_in, far_out, (Direction::ToTarget, cuts), orders.clone(), &traffic),
        pump(far_in, near_out, (Direction::FromTarget, cuts), orders.clone(), &traffic),
    );
    tokio::select! {
        biased;
        _ = orders.wait_for(|orders| orders.cuts != cuts) => {}
        _ = both_ways => {}
    }
    traffic.send_modify(|traffic| traffic.closed += 1);
}

/// Moves one direction's bytes until they end. An error takes the whole connection down.
async fn pump(
    mut from: ReadHalf<Box<dyn Link>>,
    mut to: WriteHalf<Box<dyn Link>>,
    (direction, cuts): (Direction, usize),
    mut orders: watch::Receiver<Orders>,
    traffic: &watch::Sender<Traffic>,
) -> io::Result<()> {
    let way = direction as usize;
    let mut buffer = vec![0; 1 << 16];
    let mut passed = 0;
    loop {
        let read = from.read(&mut buffer).await;
        let mut rest = &buffer[..*read.as_ref().unwrap_or(&0)];
        let ended = rest.is_empty();
        loop {
            let flowing = orders.wait_for(|orders| orders.faults[way] != Fault::Stall);
            let Orders { faults, cuts: now } = *flowing.await.map_err(io::Error::other)?;
            let fault =
                (now == cuts).then_some(faults[way]).ok_or(io::ErrorKind::ConnectionAborted)?;
            let size = match fault {
                Fault::Discard if ended => return Ok(()),
                Fault::Discard => break,
                _ if ended => return read.and(to.shutdown().await),
                Fault::CutAfter(limit) => rest.len().min(limit.saturating_sub(passed)),
                Fault::Trickle => 1,
                Fault::None | Fault::Stall => rest.len(),
                Fault::Delay => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    rest.len()
                }
            };
            to.write_all(&rest[..size]).await?;
            (rest, passed) = (&rest[size..], passed + size);
            traffic.send_modify(|traffic| traffic.bytes[way] += size);
            if matches!(fault, Fault::CutAfter(limit) if passed >= limit) {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            if rest.is_empty() {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
}
