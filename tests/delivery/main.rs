//! What becomes of a message that was sent. Between two zestmq ends, a cut or a deploy loses none.

mod confirming;
mod cuts;
mod deploys;
mod false_peers;
mod feeds;
mod limits;
mod outcomes;
mod plain_peers;
#[cfg(target_os = "linux")]
mod two_hosts;

use std::ops::Range;
use std::time::Duration;

use zestmq::kind::{Kind, Receives, Sends};
use zestmq::{EventKind, Events, Options, Socket};
use zestmq_tests::events::wait_for;
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::sockets::{bound, dialling};
use zestmq_tests::traffic::numbered;
use zestmq_tests::{KIB, Place, number, payload, until};

/// Redials at once, and waits for a peer for as long as a loaded machine may need.
fn patient() -> Options {
    let redial = Duration::from_millis(5);
    Options::default().redial_interval(redial).redial_max(redial).session_timeout(Duration::MAX)
}

/// Gives up on a peer that is away.
fn impatient() -> Options {
    patient().session_timeout(Duration::from_millis(50))
}

async fn send_all(socket: &Socket<impl Sends>, numbers: Range<usize>, size: usize) {
    for number in numbers {
        socket.send(numbered(number, size)).await.unwrap();
    }
}

/// The number of the next message, whatever its envelope.
async fn next(socket: &Socket<impl Receives>) -> usize {
    let message = socket.recv().await.unwrap();
    let [label, body] = [2, 1].map(|back| &message[message.len() - back]);
    assert!(body == payload(body.len()), "a message is damaged");
    number(label)
}

async fn expect(socket: &Socket<impl Receives>, numbers: Range<usize>) {
    for number in numbers {
        assert_eq!(next(socket).await, number);
    }
}

/// Joins two sockets through a relay.
async fn relayed(dialler: &Socket<impl Kind>, binder: &Socket<impl Kind>) -> Relay {
    let relay = Relay::to(binder.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    dialler.connect(relay.endpoint()).unwrap();
    dialler.wait_for_peers(1).await.unwrap();
    binder.wait_for_peers(1).await.unwrap();
    relay
}

/// Cuts the link, and keeps it down until the relay is told otherwise.
async fn sever(relay: &Relay, socket: &Socket<impl Kind>) {
    relay.set_both(Fault::Stall);
    relay.cut();
    until(|| socket.stats().absent_peers() == 1).await;
}

async fn unconfirmed(events: &mut Events) -> u64 {
    match wait_for(events, |kind| matches!(kind, EventKind::Unconfirmed(_))).await.kind() {
        EventKind::Unconfirmed(count) => *count,
        _ => unreachable!(),
    }
}
