//! What departed peers leave behind is bounded, however often they come back.

use zestmq::kind::{self, Receives};
use zestmq::{Cause, EventKind, Events, Limit, Options, Pull, Socket, XPub};
use zestmq_tests::events::next_failure;
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{Wire, WireListener, command, message, properties, ready};
use zestmq_tests::{KIB, Place, both_flavours, payload};

both_flavours!(
    a_peer_that_leaves_a_full_queue_behind_gives_up_its_place,
    unread_messages_of_departed_peers_pause_accepting,
    the_properties_of_departed_peers_count_too,
    unread_subscriptions_of_departed_peers_pause_accepting,
    unread_subscriptions_of_departed_peers_pause_dialling,
    unread_messages_of_earlier_connections_pause_dialling,
);

const BUDGET: usize = 100 * KIB;
/// Each visit leaves this much behind, so the third passes the budget.
const LEFT: usize = 40 * KIB;

fn options() -> Options {
    Options::default().max_backlog(BUDGET)
}

/// Makes visits, each of which leaves `last_words` behind, until the socket reports its backlog.
/// Returns how many it made.
async fn visit_until_paused(
    events: &mut Events,
    visit: impl AsyncFn() -> Wire,
    last_words: impl Fn(u8) -> Vec<u8>,
) -> u8 {
    for visits in 0..10 {
        // The pause may be reported at any point of a visit that then never begins.
        let leave = async {
            let mut peer = visit().await;
            peer.write(&last_words(visits)).await;
            drop(peer);
            std::future::pending().await
        };
        let (cause, event) = tokio::select! {
            failure = next_failure(events) => failure,
            never = leave => never,
        };
        if !matches!(event.kind(), EventKind::Disconnected(_)) {
            assert!(matches!(cause, Cause::Limit(Limit::Backlog(BUDGET))), "{event}");
            return visits;
        }
    }
    panic!("the backlog has no bound");
}

/// Reads all that has arrived, after which a peer must get through again.
async fn check_recovery(
    socket: &Socket<impl Receives>,
    visit: impl AsyncFn() -> Wire,
    word: &[u8],
) {
    while socket.try_recv().is_ok() {}
    let mut peer = visit().await;
    peer.write(&message([word])).await;
    while socket.recv().await.unwrap()[0] != *word {}
}

async fn check_accepting<K: Receives>(ready: &[u8], last_words: impl Fn(u8) -> Vec<u8>) {
    let (socket, endpoint, mut events) = listening::<K>(options()).await;
    let visit = async || Wire::connect(&endpoint).await.handshake_with([3, 1], ready).await;
    let visits = visit_until_paused(&mut events, visit, last_words).await;
    // The listener may have taken one more before the last departure was counted.
    assert!((3..=4).contains(&visits), "{visits}");
    check_recovery(&socket, visit, b"\x01welcome back").await;
}

async fn a_peer_that_leaves_a_full_queue_behind_gives_up_its_place() {
    let (pull, endpoint, mut events): (Pull, _, _) =
        listening(Options::default().recv_hwm(1)).await;
    let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
    peer.write(&message([payload(KIB)]).repeat(20)).await;
    drop(peer);
    assert!(matches!(next_failure(&mut events).await.0, Cause::ClosedByPeer));
    assert_eq!((pull.peers().len(), pull.stats().unread().messages()), (0, 20));
}

async fn unread_messages_of_departed_peers_pause_accepting() {
    check_accepting::<kind::Pull>(&ready("PUSH"), |_| message([payload(LEFT)])).await;
}

async fn the_properties_of_departed_peers_count_too() {
    let bulky = properties(&[("Socket-Type", b"PUSH"), ("X-Bulk", &payload(LEFT))]);
    check_accepting::<kind::Pull>(&command("READY", &bulky), |_| message([""])).await;
}

/// The topic comes back as a subscription and as a cancellation.
fn subscription(visit: u8) -> Vec<u8> {
    command("SUBSCRIBE", &[visit; LEFT / 2])
}

async fn unread_subscriptions_of_departed_peers_pause_accepting() {
    check_accepting::<kind::XPub>(&ready("SUB"), subscription).await;
}

async fn unread_subscriptions_of_departed_peers_pause_dialling() {
    let listener = WireListener::bind(Place::tcp()).await;
    let publisher = XPub::with_options(options());
    let mut events = publisher.events();
    publisher.connect(listener.endpoint()).unwrap();
    let visit = async || listener.accept().await.handshake("SUB").await;
    assert_eq!(visit_until_paused(&mut events, visit, subscription).await, 3);
    check_recovery(&publisher, visit, b"\x01welcome back").await;
}

async fn unread_messages_of_earlier_connections_pause_dialling() {
    let listener = WireListener::bind(Place::tcp()).await;
    let pull = Pull::with_options(options());
    let mut events = pull.events();
    pull.connect(listener.endpoint()).unwrap();
    let visit = async || listener.accept().await.handshake("PUSH").await;
    assert_eq!(visit_until_paused(&mut events, visit, |_| message([payload(LEFT)])).await, 3);
    check_recovery(&pull, visit, b"welcome back").await;
}
