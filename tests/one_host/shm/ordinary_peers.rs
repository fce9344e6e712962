//! Those who cannot share memory get the same frames through the socket.

use std::io::{Read, Write};

use zestmq::{Dealer, Options, Pub, Pull, Push, Sub, blocking};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::curve_pair;
use zestmq_tests::{MIB, Place, both_flavours, wire, within_deadline};

use super::{dial, filled, home, join};

both_flavours!(
    one_publisher_serves_libzmq_ipc_and_shm,
    an_shm_dialler_reaches_libzmq,
    sealed_frames_take_the_socket,
);

fn as_ipc(place: &Place) -> String {
    place.endpoint().replace("shm://", "ipc://")
}

async fn one_publisher_serves_libzmq_ipc_and_shm() {
    let (publisher, sharing, plain, place) = (Pub::new(), Sub::new(), Sub::new(), Place::shm());
    publisher.bind(&place).await.unwrap();
    let theirs = Libzmq::start().socket("SUB").await;
    theirs.set("SUBSCRIBE", "").await;
    theirs.connect(as_ipc(&place)).await;
    for (subscriber, endpoint) in [(&sharing, place.to_string()), (&plain, as_ipc(&place))] {
        subscriber.subscribe("").unwrap();
        subscriber.connect(endpoint).unwrap();
    }
    publisher.wait_for_subscribers("", 3).await.unwrap();
    for number in 0..5 {
        let body = filled(number, MIB);
        publisher.send(&body).await.unwrap();
        assert!(theirs.recv().await == [&body[..]]);
        for (subscriber, shares) in [(&sharing, true), (&plain, false)] {
            let message = subscriber.recv().await.unwrap();
            assert!(message[0] == body && home(&message[0]).is_some() == shares);
        }
    }
}

async fn an_shm_dialler_reaches_libzmq() {
    let (ours, theirs, place) =
        (Dealer::new(), Libzmq::start().socket("DEALER").await, Place::shm());
    theirs.bind(as_ipc(&place)).await;
    ours.connect(&place).unwrap();
    ours.wait_for_peers(1).await.unwrap();
    ours.send(filled(1, MIB)).await.unwrap();
    theirs.send(theirs.recv().await).await;
    assert!(ours.recv().await.unwrap()[0] == filled(1, MIB));
}

#[test]
fn a_peer_with_another_version_of_the_commands_is_sent_none() {
    within_deadline(|| {
        let (ours, place) = (blocking::Dealer::new(), Place::shm());
        ours.bind(&place).unwrap();
        let (mut theirs, message) = (dial(&place, "DEALER", b"1"), wire::message([filled(1, MIB)]));
        theirs.write_all(&message).unwrap();
        ours.send(ours.recv().unwrap()).unwrap();
        assert_eq!(home(&ours.loan(MIB)), None);
        let mut received = Vec::new();
        while !received.ends_with(&message) {
            let mut piece = [0; 4096];
            let length = theirs.read(&mut piece).unwrap();
            assert!(length > 0);
            received.extend(&piece[..length]);
        }
    });
}

async fn sealed_frames_take_the_socket() {
    let [server, client] = curve_pair();
    let push = Push::with_options(Options::default().security(client));
    let pull = Pull::with_options(Options::default().security(server));
    let _place = join(&pull, &push).await;
    assert_eq!(home(&push.loan(MIB)), None);
    push.send(filled(1, MIB)).await.unwrap();
    let message = pull.recv().await.unwrap();
    assert!(message[0] == filled(1, MIB) && home(&message[0]).is_none());
}
