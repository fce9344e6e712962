//! `--stats`: each peer's counters as JSON Lines.

use std::future::pending;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::sleep;
use zestmq::Peer;

use crate::lines::LineWriter;

/// Ends only if the output fails. `peers` gives the frontend's and the backend's.
pub async fn print(interval: Option<Duration>, peers: impl Fn() -> [Vec<Peer>; 2]) -> Result<()> {
    let Some(interval) = interval else { return pending().await };
    let mut output = LineWriter::open(None)?;
    loop {
        sleep(interval).await;
        let time = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64;
        for (side, peers) in ["frontend", "backend"].into_iter().zip(peers()) {
            for peer in peers {
                output.push(|line| line.extend(counters(time, side, &peer).to_string().bytes()));
            }
        }
        output.flush()?;
    }
}

fn counters(time: u64, side: &str, peer: &Peer) -> Value {
    let stats = peer.stats();
    json!({
        "time_ms": time,
        "side": side,
        "peer": peer.id().to_string(),
        "endpoint": peer.endpoint().to_string(),
        "address": peer.address().map(ToString::to_string),
        "received": stats.received().messages(),
        "received_bytes": stats.received().bytes(),
        "unread": stats.unread().messages(),
        "sent": stats.sent().messages(),
        "sent_bytes": stats.sent().bytes(),
        "queued": stats.queued().messages(),
        "dropped": stats.dropped().messages(),
    })
}
