//! Every pairing of socket types, in every arrangement.

use zestmq::{Cause, Options, ProtocolError};
use zestmq_tests::any::{Library, PAIRINGS};
use zestmq_tests::events::handshake_failed;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{ANY_PORT, Flavour, Frames, Place, both_flavours, payload};

both_flavours!(
    zestmq_speaks_first_over_tcp,
    #[cfg_attr(windows, ignore = "libzmq has no named pipes")]
    zestmq_speaks_first_over_ipc,
    libzmq_speaks_first_over_tcp,
    #[cfg_attr(windows, ignore = "libzmq has no named pipes")]
    libzmq_speaks_first_over_ipc,
    zestmq_speaks_to_itself_over_inproc,
    every_other_pairing_is_refused,
);

/// Each size alone, then several together, then many empty frames.
fn ordinary_messages() -> Vec<Frames> {
    let mut messages = Vec::from([0, 1, 255, 256, 64 << 10].map(|size| vec![payload(size)]));
    messages.push([1, 0, 255, 64 << 10, 256, 0].map(payload).into());
    messages.push(vec![Vec::new(); 300]);
    messages
}

async fn every_pairing_converses(first: &Library, second: &Library, new_place: fn() -> Place) {
    let (ordinary, huge) = (ordinary_messages(), vec![payload(16 << 20)]);
    for (first_type, second_type) in PAIRINGS {
        for first_binds in [true, false] {
            let (first, second) = (first.open(first_type).await, second.open(second_type).await);
            let (bound, connecting) =
                if first_binds { (&first, &second) } else { (&second, &first) };
            let place = new_place();
            bound.bind(&place).await;
            connecting.connect(&place).await;
            first.wait_for_peer().await;
            // The huge one is most of the cost, so the flavours take one bind direction each.
            let takes_huge = first_binds == (Flavour::current() == Flavour::CurrentThread);
            for message in takes_huge.then_some(&huge).into_iter().chain(&ordinary) {
                first.converse(&second, message).await;
            }
        }
    }
}

async fn zestmq_speaks_first_over_tcp() {
    let [zestmq, libzmq] = Library::both();
    every_pairing_converses(&zestmq, &libzmq, Place::tcp).await;
}

async fn zestmq_speaks_first_over_ipc() {
    let [zestmq, libzmq] = Library::both();
    every_pairing_converses(&zestmq, &libzmq, Place::ipc).await;
}

async fn libzmq_speaks_first_over_tcp() {
    let [zestmq, libzmq] = Library::both();
    every_pairing_converses(&libzmq, &zestmq, Place::tcp).await;
}

async fn libzmq_speaks_first_over_ipc() {
    let [zestmq, libzmq] = Library::both();
    every_pairing_converses(&libzmq, &zestmq, Place::ipc).await;
}

async fn zestmq_speaks_to_itself_over_inproc() {
    let zestmq = Library::zestmq(Options::default());
    every_pairing_converses(&zestmq, &zestmq, Place::inproc).await;
}

async fn every_other_pairing_is_refused() {
    let mut types: Vec<&str> =
        PAIRINGS.iter().flat_map(|&(first, second)| [first, second]).collect();
    types.sort_unstable();
    types.dedup();
    // libzmq may hang up before it has named its own type, so the reason can take another attempt.
    let zestmq = Library::zestmq(Options::default().redial_max(std::time::Duration::ZERO));
    let libzmq = Libzmq::start();
    for &their_type in &types {
        let theirs = libzmq.socket(their_type).await;
        let endpoint = theirs.bind(ANY_PORT).await;
        for &our_type in &types {
            if PAIRINGS.contains(&(our_type, their_type))
                || PAIRINGS.contains(&(their_type, our_type))
            {
                continue;
            }
            let ours = zestmq.open(our_type).await;
            let mut events = ours.events();
            ours.connect(&endpoint).await;
            let cause = loop {
                if let Cause::Protocol(cause) = handshake_failed(&mut events).await {
                    break cause;
                }
            };
            let ProtocolError::IncompatibleSocket { theirs: named, .. } = cause else {
                panic!("{our_type} with {their_type}: {cause}");
            };
            assert_eq!(named, their_type);
        }
        assert!(!theirs.events_so_far().await.contains(&"HANDSHAKE_SUCCEEDED".to_owned()));
    }
}
