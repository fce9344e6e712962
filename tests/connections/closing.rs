//! What becomes of messages when a socket or a connection ends.

use std::time::Duration;

use tokio::net::TcpStream;
use zestmq::{Dealer, DropReason, Options, Pull, Push, StreamSocket};
use zestmq_tests::any::Library;
use zestmq_tests::events::{disconnected, ready};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::{cramped, eager};
use zestmq_tests::wire::{self, Wire, WireListener};
use zestmq_tests::{
    ANY_PORT, Flavour, Frames, Place, both_flavours, frames, number, numbered, payload, recv, until,
};

both_flavours!(
    connect_send_close_always_delivers,
    connect_send_drop_always_delivers,
    closing_goes_on_dialling_a_late_peer,
    a_slow_receiver_gets_all_from_a_sender_that_left,
    unread_input_does_not_cost_the_tail,
    dropping_hands_the_queue_to_the_kernel,
    dropping_never_waits,
    close_counts_what_had_no_peer,
    close_counts_what_a_stalled_peer_did_not_take,
    a_message_cut_at_any_byte_is_never_received,
    a_partly_written_message_is_not_resumed,
    a_stream_that_hangs_up_lingers_no_longer_than_any_close,
);

/// No deadline, so that a loaded machine cannot cost a message.
fn patient() -> Options {
    eager().linger(None)
}

async fn connect_send_close_always_delivers() {
    let [zestmq, libzmq] = Library::both();
    for (place, library) in [Place::tcp(), Place::ipc_of_libzmq(), Place::inproc()]
        .iter()
        .zip([&libzmq, &libzmq, &zestmq])
    {
        let pull = library.open("PULL").await;
        pull.bind(place).await;
        for message in numbered(0..100) {
            let push = Push::with_options(patient());
            push.connect(place).unwrap();
            push.send(message.clone()).await.unwrap();
            assert_eq!(push.close().await.unsent(), 0);
            assert_eq!(pull.recv().await, message);
        }
    }
}

async fn connect_send_drop_always_delivers() {
    for place in Place::all() {
        let pull = Pull::new();
        pull.bind(&place).await.unwrap();
        for message in numbered(0..100) {
            let push = Push::with_options(patient());
            push.connect(&place).unwrap();
            push.try_send(message.clone()).unwrap();
            drop(push);
            assert_eq!(recv(&pull).await, message);
        }
    }
}

async fn closing_goes_on_dialling_a_late_peer() {
    for place in Place::all() {
        let (push, pull) = (Push::with_options(patient()), Pull::new());
        push.connect(&place).unwrap();
        push.send("last words").await.unwrap();
        let (report, bound) = tokio::join!(biased; push.close(), pull.bind(&place));
        bound.unwrap();
        assert_eq!((report.unsent(), recv(&pull).await), (0, frames(["last words"])));
    }
}

/// Few enough bytes for the kernel to hold them all.
fn last_words() -> Vec<Frames> {
    (0..500).map(|number| vec![number.to_string().into(), payload(60)]).collect()
}

async fn a_slow_receiver_gets_all_from_a_sender_that_left() {
    for sender_is_libzmq in [true, false] {
        for place in if sender_is_libzmq { Place::of_libzmq() } else { Place::tcp_and_ipc() } {
            let pull = Pull::with_options(cramped());
            let (first, rest) = (frames(["fills the queue"]), last_words());
            if sender_is_libzmq {
                let libzmq = Libzmq::start();
                let push = libzmq.socket("PUSH").await;
                push.connect(&place).await;
                push.send(&first).await;
                push.send_all(rest.clone()).await;
                // Queued first, so that they leave in a few writes. A Unix socket holds only about
                // a hundred, however small, and libzmq would wait for ever to make the rest.
                pull.bind(&place).await.unwrap();
                drop(push);
                libzmq.terminate().await;
            } else {
                pull.bind(&place).await.unwrap();
                let push = Push::with_options(eager().linger(Duration::from_millis(100)));
                push.connect(&place).unwrap();
                push.send(first.clone()).await.unwrap();
                until(|| pull.stats().unread().messages() == 1).await;
                rest.iter().for_each(|message| push.try_send(message.clone()).unwrap());
                push.flush().await.unwrap();
                assert_eq!(push.close().await.unsent(), 0);
            }
            for message in [first].into_iter().chain(rest) {
                assert_eq!(recv(&pull).await, message);
            }
        }
    }
}

async fn unread_input_does_not_cost_the_tail() {
    // Closing a TCP socket that has unread input resets it, which discards what it has not sent.
    let listener = WireListener::bind(ANY_PORT).await;
    let dealer = Dealer::with_options(patient().recv_hwm(1));
    dealer.connect(listener.endpoint()).unwrap();
    let mut peer = listener.accept().await.handshake("DEALER").await;
    peer.write(&wire::message(["fills the queue"])).await;
    until(|| dealer.stats().unread().messages() == 1).await;
    peer.write(&wire::message(["never read"])).await;
    let tail = payload(8 << 20);
    dealer.send(&tail).await.unwrap();
    let reading = async move {
        assert!(peer.recv().await == [tail]);
    };
    assert_eq!(tokio::join!(biased; dealer.close(), reading).0.unsent(), 0);
}

async fn dropping_hands_the_queue_to_the_kernel() {
    let pull = Libzmq::start().socket("PULL").await;
    for place in (0..10).flat_map(|_| Place::of_libzmq()) {
        let endpoint = pull.bind(&place).await;
        // A program whose runtime ends right after the drop, as when `main` returns.
        Flavour::current().run(|| async {
            let push = Push::new();
            let mut events = push.events();
            push.connect(endpoint).unwrap();
            ready(&mut events).await;
            numbered(0..100).into_iter().for_each(|message| push.try_send(message).unwrap());
        });
        assert_eq!(pull.recv_many(100).await, numbered(0..100));
    }
}

/// A PUSH whose peer reads nothing, with more queued than the kernel takes.
async fn stalled_push(place: &Place, options: Options) -> (Push, Wire) {
    let listener = WireListener::bind(place).await;
    let push = Push::with_options(options.send_buffer(128 << 10));
    let mut events = push.events();
    push.connect(place).unwrap();
    let peer = listener.accept().await.handshake("PULL").await;
    ready(&mut events).await;
    for _ in 0..STALLED {
        push.send(payload(50_000)).await.unwrap();
    }
    (push, peer)
}

const STALLED: u64 = 200;

async fn dropping_never_waits() {
    for place in Place::tcp_and_ipc() {
        let (push, mut peer) = stalled_push(&place, patient()).await;
        drop(push);
        for _ in 0..STALLED {
            assert!(peer.recv().await == [payload(50_000)]);
        }
    }
}

async fn close_counts_what_had_no_peer() {
    for linger in [Duration::ZERO, Duration::from_millis(20)] {
        for place in Place::all() {
            let push = Push::with_options(eager().linger(linger));
            push.connect(&place).unwrap();
            numbered(0..7).into_iter().for_each(|message| push.try_send(message).unwrap());
            assert_eq!(push.close().await.unsent(), 7);
        }
    }
}

async fn close_counts_what_a_stalled_peer_did_not_take() {
    for place in Place::tcp_and_ipc() {
        let (push, mut peer) =
            stalled_push(&place, eager().linger(Duration::from_millis(20))).await;
        let unsent = push.close().await.unsent();
        let whole = peer.closed().await.len() / wire::message([payload(50_000)]).len();
        assert!(unsent > 0);
        assert_eq!(whole as u64 + unsent, STALLED);
    }
}

async fn a_message_cut_at_any_byte_is_never_received() {
    let cut = wire::message([&b"hop"[..], b"", &payload(256), b"tail"]);
    let zestmq = Library::zestmq(eager());
    for (receiver_type, sender_type) in [("PULL", "PUSH"), ("SUB", "PUB"), ("ROUTER", "DEALER")] {
        // A `connect` keeps its queue from one connection to the next, where a remnant could join on.
        for (place, receiver_binds) in Place::tcp_and_ipc().iter().zip([true, false]) {
            let receiver = zestmq.open(receiver_type).await;
            let mut events = receiver.events();
            let listener = if receiver_binds {
                receiver.bind(place).await;
                None
            } else {
                receiver.connect(place).await;
                Some(WireListener::bind(place).await)
            };
            for (offset, whole) in numbered(0..=cut.len()).iter().enumerate() {
                let sender = match &listener {
                    Some(listener) => listener.accept().await,
                    None => Wire::connect(place).await,
                };
                let mut sender = sender.handshake(sender_type).await;
                sender.write(&[&wire::message(whole), &cut[..offset]].concat()).await;
                sender.shutdown().await;
                disconnected(&mut events).await;
                let envelope = usize::from(receiver_type == "ROUTER");
                assert_eq!(receiver.recv().await[envelope..], *whole);
            }
            assert!(receiver.recv().await.ends_with(&[payload(256), b"tail".to_vec()]));
        }
    }
}

async fn a_partly_written_message_is_not_resumed() {
    for place in Place::tcp_and_ipc() {
        let listener = WireListener::bind(&place).await;
        let push = Push::with_options(eager().send_buffer(128 << 10).linger(Duration::ZERO));
        push.connect(&place).unwrap();
        let message =
            |number: usize| vec![number.to_string().into(), payload(300), payload(100_000)];
        (0..200).for_each(|number| push.try_send(message(number)).unwrap());
        let mut last = None;
        for offset in [0, 1, 3, 12, 312, 321, 50_000] {
            let mut peer = listener.accept().await.handshake("PULL").await;
            let first = peer.recv().await;
            let number = number(&first[0]);
            assert!(first == message(number) && last.replace(number) < Some(number));
            peer.read(offset).await;
        }
    }
}

async fn a_stream_that_hangs_up_lingers_no_longer_than_any_close() {
    let stream = StreamSocket::with_options(Options::default().linger(Duration::from_millis(50)));
    let port = stream.bind("tcp://127.0.0.1:0").await.unwrap().port().unwrap();
    let _never_reads = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let id = stream.recv().await.unwrap()[0].to_vec();
    stream.send((&id, vec![0; 32 << 20])).await.unwrap();
    stream.send((&id, "")).await.unwrap();
    until(|| stream.stats().dropped_for(DropReason::Linger).messages() == 1).await;
}
