//! Waiting until somebody is there to take what is replayed.

use std::time::{Duration, Instant};

use tokio::time::sleep;
use zestmq::Peer;

use crate::cat::exchange::Exchange;
use crate::console::{self, counted};
use crate::socket::{LOOK_INTERVAL, NOTABLE_WAIT, Socket};

/// Nothing marks a subscriber's last prefix, so this long without another is taken for the end.
const QUIET: Duration = Duration::from_millis(250);
/// Subscribers that never stop changing their minds hold up a replay for no longer than this.
const LONGEST_SETTLING: Duration = Duration::from_secs(5);

/// Waits until `count` peers have subscribed to anything, and then for their further prefixes.
pub async fn subscribers(exchange: &Exchange, count: usize) {
    let socket = &exchange.socket;
    // What a publisher receives is subscriptions.
    let has_subscribed =
        |peer: &&Peer| peer.is_connected() && peer.stats().received().messages() > 0;
    let are_there = || {
        socket.topic_count() > 0 && socket.peers().iter().filter(has_subscribed).count() >= count
    };
    until(are_there, &counted(count as u64, "subscriber").to_string()).await;

    let requests = || socket.stats().received().messages();
    let start = Instant::now();
    loop {
        let before = requests();
        exchange.pause(QUIET).await;
        if requests() == before || start.elapsed() >= LONGEST_SETTLING {
            return;
        }
    }
}

pub async fn any_peer(socket: &Socket) {
    until(|| socket.has_peer(), "a peer").await;
}

pub async fn peer_named(router: &Socket, id: &[u8]) {
    // A peer that is leaving is still listed for a moment.
    sleep(LOOK_INTERVAL).await;
    let is_there = || router.peers().iter().any(|peer| peer.routing_id() == Some(id));
    until(is_there, &format!("a peer with the routing id {}", id.escape_ascii())).await;
}

async fn until(is_there: impl Fn() -> bool, whom: &str) {
    let (start, mut is_said) = (Instant::now(), false);
    while !is_there() {
        if !is_said && start.elapsed() >= NOTABLE_WAIT {
            console::say(format_args!("waiting for {whom}"));
            is_said = true;
        }
        sleep(LOOK_INTERVAL).await;
    }
}
