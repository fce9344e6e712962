//! zestmq against the real libzmq, and against raw peers for what libzmq cannot be made to say.

mod adapters;
mod blocking;
mod endpoints;
mod envelopes;
mod heartbeats;
mod pairings;
mod routing;
mod subscriptions;
mod versions;

use zestmq::Socket;
use zestmq::kind::Kind;
use zestmq_tests::events::ready;
use zestmq_tests::libzmq::{self, Libzmq};

const ANY_PORT: &str = "tcp://127.0.0.1:0";

/// A new libzmq socket that has completed its handshake with `ours`.
async fn peer_of<K: Kind>(ours: &Socket<K>, libzmq: &Libzmq, socket_type: &str) -> libzmq::Socket {
    let theirs = libzmq.socket(socket_type).await;
    join(ours, &theirs).await;
    theirs
}

/// Has `theirs` connect to a new endpoint of `ours`, and waits until both are ready.
async fn join<K: Kind>(ours: &Socket<K>, theirs: &libzmq::Socket) {
    let mut events = ours.events();
    theirs.connect(ours.bind(ANY_PORT).await.unwrap()).await;
    theirs.wait_for("HANDSHAKE_SUCCEEDED").await;
    ready(&mut events).await;
}
