//! Peers that announce sessions, and then lie. These also pin the commands' bytes.

use zestmq::security::{AllowAny, Security};
use zestmq::{Cause, Pair, ProtocolError, Pull, Push};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{both_flavours, frames, until};

use crate::*;

both_flavours!(
    a_false_count_ends_only_that_session,
    claiming_what_was_never_written_repeats_nothing,
    only_the_same_user_can_resume_a_session,
    a_late_attempt_does_not_displace_a_newer_one,
    a_peer_must_greet_before_it_sends,
    a_full_socket_gives_a_plain_peer_no_ready,
);

const ID: [u8; 16] = *b"sixteen bytes id";

fn announcement(socket_type: &str) -> Vec<u8> {
    wire::properties(&[("Socket-Type", socket_type.as_bytes()), ("X-Zestmq", b"1")])
}

async fn announced(place: &Place, socket_type: &str) -> Wire {
    let ready = wire::command("READY", &announcement(socket_type));
    Wire::connect(place).await.handshake_with([3, 1], &ready).await
}

/// `previous` is a session's name, and the count of what was received in it.
async fn ask(peer: &mut Wire, attempt: u64, proposal: [u8; 16], previous: Option<(&[u8], u64)>) {
    let previous = previous.map(|(name, received)| [name, &received.to_be_bytes()].concat());
    let data = [&attempt.to_be_bytes()[..], &proposal, &previous.unwrap_or_default()].concat();
    peer.write(&wire::command("RESUME", &data)).await;
}

/// The name of the session that the socket answers with.
async fn answer(peer: &mut Wire) -> Vec<u8> {
    peer.read_frame().await.data_of("RESUMED").expect("RESUMED")[..24].to_vec()
}

fn ack(received: u64, taken: u64) -> Vec<u8> {
    wire::command("ACK", &[&received.to_be_bytes()[..], &taken.to_be_bytes(), &[0]].concat())
}

async fn a_false_count_ends_only_that_session() {
    let place = Place::tcp();
    let push: Push = bound(&place, patient()).await;
    let mut events = push.events();
    let lies = [ack(4, 0), ack(2, 3), ack(u64::MAX, u64::MAX), ack(1, 0)];
    for (lie, proposal) in lies.iter().zip(0..) {
        let mut liar = announced(&place, "PULL").await;
        ask(&mut liar, 1, [proposal; 16], None).await;
        answer(&mut liar).await;
        send_all(&push, 0..3, 0).await;
        push.flush().await.unwrap();
        liar.write(&ack(2, 1)).await;
        until(|| push.stats().pending() == 2).await;
        liar.write(lie).await;
        assert_eq!(unconfirmed(&mut events).await, 2);
        assert!(matches!(disconnected(&mut events).await, Cause::FalseCount));
    }
    let honest: Pull = dialling(&place, patient());
    tokio::join!(send_all(&push, 0..3, 0), expect(&honest, 0..3));
    assert_eq!(push.stats().absent_peers(), 0);
}

async fn claiming_what_was_never_written_repeats_nothing() {
    let place = Place::tcp();
    let push: Push = bound(&place, patient().send_buffer(4 * KIB)).await;
    let (mut events, mut liar) = (push.events(), announced(&place, "PULL").await);
    ask(&mut liar, 1, ID, None).await;
    answer(&mut liar).await;
    send_all(&push, 0..3, 4096 * KIB).await;
    // The second is in the writer's hands, once the first has been read.
    liar.recv().await;
    liar.read(1).await;
    let final_count = [&3u64.to_be_bytes()[..], &0u64.to_be_bytes(), &[2 | 4 | 8]].concat();
    liar.write(&wire::command("ACK", &final_count)).await;
    liar.shutdown().await;
    let cause = disconnected(&mut events).await;
    // The writer may not have taken the third yet.
    let first = if matches!(cause, Cause::FalseCount) { 2 } else { 0 };
    let honest: Pull = dialling(&place, patient());
    expect(&honest, first..3).await;
    until(|| push.stats().pending() == 0).await;
    assert_eq!((push.stats().sent().messages(), push.stats().queued().messages()), (3, 0));
}

async fn logged_in(place: &Place, user: &str) -> Wire {
    let mut peer = Wire::connect(place).await;
    peer.write(&wire::greeting([3, 1], "PLAIN")).await;
    peer.read(64).await;
    peer.write(&wire::command("HELLO", &[&[user.len() as u8], user.as_bytes(), &[0]].concat()))
        .await;
    peer.read_frame().await;
    peer.write(&wire::command("INITIATE", &announcement("PULL"))).await;
    peer.read_frame().await;
    peer
}

async fn only_the_same_user_can_resume_a_session() {
    let place = Place::tcp();
    let push: Push = bound(&place, patient().security(Security::plain_server(AllowAny))).await;
    let mut owner = logged_in(&place, "owner").await;
    ask(&mut owner, 1, ID, None).await;
    let name = answer(&mut owner).await;
    push.send("private").await.unwrap();
    assert_eq!(owner.recv().await, frames(["private"]));

    let mut thief = logged_in(&place, "thief").await;
    ask(&mut thief, 9, ID, Some((&name, 0))).await;
    assert_eq!(thief.closed().await, b"");
    let mut thief = logged_in(&place, "thief").await;
    ask(&mut thief, 9, [1; 16], Some((&name, 0))).await;
    assert_eq!(answer(&mut thief).await[..16], [1; 16], "it gets a session of its own");

    let mut returning = logged_in(&place, "owner").await;
    ask(&mut returning, 2, [2; 16], Some((&name, 0))).await;
    assert_eq!(answer(&mut returning).await, name);
    assert!(returning.read_frame().await.data_of("ACK").is_some());
    assert_eq!(returning.recv().await, frames(["private"]));
    assert_eq!(owner.closed().await, b"");
}

async fn a_late_attempt_does_not_displace_a_newer_one() {
    let place = Place::tcp();
    // With its one place taken, it must still let in the connection that resumes.
    let pair: Pair = bound(&place, patient()).await;
    let mut events = pair.events();
    let mut first = announced(&place, "PAIR").await;
    ask(&mut first, 1, ID, None).await;
    let name = answer(&mut first).await;
    let mut newer = announced(&place, "PAIR").await;
    ask(&mut newer, 3, [1; 16], Some((&name, 0))).await;
    assert_eq!(answer(&mut newer).await, name);
    assert!(matches!(disconnected(&mut events).await, Cause::Superseded));

    let mut late = announced(&place, "PAIR").await;
    ask(&mut late, 2, [1; 16], Some((&name, 0))).await;
    assert!(matches!(handshake_failed(&mut events).await, Cause::Superseded));
    newer.write(&wire::message(["still here"])).await;
    assert_eq!(&pair.recv().await.unwrap()[0], b"still here");
}

async fn a_peer_must_greet_before_it_sends() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient()).await;
    let mut events = pull.events();
    let cases = [
        (wire::message(["early"]), ProtocolError::Unexpected("RESUME")),
        (ack(0, 0), ProtocolError::Unexpected("RESUME")),
        (wire::command("RESUMED", &[0; 32]), ProtocolError::Unexpected("RESUME")),
        (wire::frame(0, &[0; 1 << 20])[..100].to_vec(), ProtocolError::Unexpected("RESUME")),
        (wire::command("RESUME", &[0; 25]), ProtocolError::Malformed("RESUME")),
    ];
    for (bytes, error) in cases {
        let mut peer = announced(&place, "PUSH").await;
        peer.write(&bytes).await;
        let cause = handshake_failed(&mut events).await;
        assert!(matches!(&cause, Cause::Protocol(it) if *it == error), "{cause}");
    }
    assert_eq!(pull.stats().received().messages(), 0);
}

async fn a_full_socket_gives_a_plain_peer_no_ready() {
    let place = Place::tcp();
    let pair: Pair = bound(&place, patient()).await;
    let _partner: Pair = dialling(&place, patient());
    pair.wait_for_peers(1).await.unwrap();
    let (mut events, mut second) = (pair.events(), Wire::connect(&place).await);
    second.write(&wire::greeting([3, 1], "NULL")).await;
    second.read(64).await;
    second.write(&wire::ready("PAIR")).await;
    assert_eq!(second.closed().await, b"");
    assert!(matches!(handshake_failed(&mut events).await, Cause::AlreadyPaired));
}
