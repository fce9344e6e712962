//! Peers that keep no sessions.

use zestmq::{Pub, Pull, Push, RecvError};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{both_flavours, isolated, until};

use crate::*;

both_flavours!(
    a_plain_peer_sees_one_property_and_no_command,
    a_receiver_that_stops_reads_all_that_a_plain_sender_wrote,
    a_receiver_that_stops_loses_nothing_of_an_idle_libzmq,
    a_plain_sender_that_never_leaves_is_dropped,
    #[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
    acknowledgements_do_not_destroy_what_a_sender_has_left_in_its_kernel,
);

/// The properties in the READY of a bound socket.
async fn announcement(place: &Place, peer_type: &str) -> (Wire, Vec<u8>) {
    let mut peer = Wire::connect(place).await;
    peer.write(&[wire::greeting([3, 1], "NULL"), wire::ready(peer_type)].concat()).await;
    peer.read(64).await;
    let properties = peer.read_frame().await.data_of("READY").unwrap().to_vec();
    (peer, properties)
}

async fn a_plain_peer_sees_one_property_and_no_command() {
    let place = Place::tcp();
    let push: Push = bound(&place, patient()).await;
    let (mut peer, properties) = announcement(&place, "PULL").await;
    assert_eq!(properties, wire::properties(&[("X-Zestmq", b"1"), ("Socket-Type", b"PUSH")]));
    push.send("job").await.unwrap();
    push.confirmed().await.unwrap();
    drop(push);
    assert_eq!(peer.closed().await, wire::message(["job"]));

    let _publisher: Pub = bound(&place, patient().extensions(false)).await;
    assert_eq!(announcement(&place, "SUB").await.1, wire::properties(&[("Socket-Type", b"PUB")]));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn the_environment_turns_extensions_off() {
    if isolated("export ZESTMQ_EXTENSIONS=off") {
        zestmq_tests::Flavour::CurrentThread.run(|| async {
            let place = Place::tcp();
            let _publisher: Pub = bound(&place, patient().extensions(true)).await;
            let properties = announcement(&place, "SUB").await.1;
            assert_eq!(properties, wire::properties(&[("Socket-Type", b"PUB")]));
        });
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_misspelt_value_in_the_environment_is_refused() {
    if isolated("export ZESTMQ_EXTENSIONS=of") {
        let error = zestmq::blocking::Pull::new().bind("tcp://127.0.0.1:0").unwrap_err();
        assert!(error.to_string().contains("ZESTMQ_EXTENSIONS must be on or off"), "{error}");
    }
}

/// Stops, and checks that the numbers from `first` on arrive. Returns the one after them.
async fn stop(pull: Pull, first: usize) -> usize {
    pull.stop_receiving();
    let mut due = first;
    while let Ok(message) = pull.recv().await {
        assert_eq!(number(&message[0]), due);
        due += 1;
    }
    assert_eq!(pull.try_recv(), Err(RecvError::Closed));
    assert_eq!(pull.close().await.stats().discarded().messages(), 0);
    due
}

async fn a_receiver_that_stops_reads_all_that_a_plain_sender_wrote() {
    for place in [Place::tcp(), Place::ipc(), Place::over_tcp("ws"), Place::inproc()] {
        let pull: Pull = bound(&place, patient().recv_hwm(10)).await;
        let push: Push = dialling(&place, patient().extensions(false).send_hwm(0));
        send_all(&push, 0..2000, 5 * KIB).await;
        expect(&pull, 0..5).await;
        let due = stop(pull, 5).await;
        until(|| !push.peers()[0].is_connected()).await;
        let (stats, successor) =
            (push.stats(), bound::<zestmq::kind::Pull>(&place, patient()).await);
        assert_eq!(stats.sent().messages(), due as u64, "over {place}");
        // The sender may have had to drop one that it had written in part.
        expect(&successor, due + stats.dropped().messages() as usize..2000).await;
    }
}

async fn a_receiver_that_stops_loses_nothing_of_an_idle_libzmq() {
    let place = Place::tcp();
    let (pull, push) = (
        bound::<zestmq::kind::Pull>(&place, patient().recv_hwm(1)).await,
        Libzmq::start().socket("PUSH").await,
    );
    push.connect(&place).await;
    push.send_all(zestmq_tests::numbered(0..3000)).await;
    assert_eq!(number(&pull.recv().await.unwrap()[0]), 0);
    let (due, successor) =
        (stop(pull, 1).await, bound::<zestmq::kind::Pull>(&place, patient()).await);
    for due in due..3000 {
        assert_eq!(number(&successor.recv().await.unwrap()[0]), due);
    }
}

async fn a_plain_sender_that_never_leaves_is_dropped() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient().linger(Duration::from_millis(100))).await;
    let mut peer = Wire::connect(&place).await.handshake("PUSH").await;
    peer.write(&wire::message(["0"])).await;
    until(|| pull.stats().unread().messages() == 1).await;
    assert_eq!(stop(pull, 0).await, 1);
}

async fn acknowledgements_do_not_destroy_what_a_sender_has_left_in_its_kernel() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient().recv_hwm(1).recv_buffer(64 * KIB)).await;
    let push: Push = dialling(&place, patient().linger_until_read(false).send_buffer(200 * KIB));
    send_all(&push, 0..25, 10 * KIB).await;
    assert_eq!(push.close().await.unsent(), 0);
    for number in 0..25 {
        expect(&pull, number..number + 1).await;
        // Each pause is long enough for an acknowledgement.
        tokio::time::sleep(Duration::from_millis(if number < 3 { 60 } else { 0 })).await;
    }
}
