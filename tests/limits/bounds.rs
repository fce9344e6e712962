//! Each limit admits what reaches it, and closes only the peer that passes it.

use zestmq::kind::{self, Kind};
use zestmq::{
    Cause, EventKind, Events, Limit, Message, Options, Pub, Pull, Push, SendError, Socket,
};
use zestmq_tests::events::{self, assert_no_failure, next_failure};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{MORE, Wire, command, frame, greeting, message, properties};
use zestmq_tests::{KIB, MIB, Place, both_flavours, frames, millis, payload, until};

both_flavours!(
    message_size_counts_all_frames_together,
    message_size_guards_against_libzmq,
    frames_per_message,
    handshake_size,
    subscriptions_per_peer,
    topic_bytes_per_peer,
    peers_per_socket,
    zero_lifts_a_limit,
    a_send_over_a_limit_is_handed_back,
    a_send_queue_is_full_by_count_or_by_bytes,
    reading_pauses_by_count_or_by_bytes,
);

#[test]
fn the_defaults_are_those_in_the_manual() {
    let it = Options::default();
    assert_eq!((it.get_send_hwm(), it.get_send_hwm_bytes()), (1000, 64 * MIB));
    assert_eq!((it.get_recv_hwm(), it.get_recv_hwm_bytes()), (1000, 64 * MIB));
    assert_eq!((it.get_max_message_size(), it.get_max_handshake_size()), (1024 * MIB, 64 * KIB));
    assert_eq!(it.get_linger(), Some(millis(10_000)));
    let spelled_out = (it.clone().max_frames(100_000).handshake_timeout(millis(30_000)))
        .max_subscriptions(1_000_000)
        .max_subscription_bytes(64 * MIB)
        .max_peers(0)
        .max_backlog(64 * MIB);
    assert_eq!(format!("{it:?}"), format!("{spelled_out:?}"));
}

/// Waits for a failure, which must name `limit` and the peer's address.
async fn expect_limit(events: &mut Events, limit: Limit) -> EventKind {
    let (cause, event) = next_failure(events).await;
    assert!(matches!(cause, Cause::Limit(passed) if passed == limit), "{event}");
    assert!(event.to_string().contains(&limit.to_string()), "{event}");
    assert!(event.address().unwrap().ip().unwrap().is_loopback());
    event.kind().clone()
}

/// One peer sends `largest`, which arrives, and then `excess`. Another peer notices nothing.
async fn check_pull(options: Options, largest: &[&[u8]], excess: &[u8], limit: Limit) {
    let (pull, endpoint, mut events) = listening::<kind::Pull>(options).await;
    let mut bystander = Wire::connect(&endpoint).await.handshake("PUSH").await;
    let mut offender = Wire::connect(&endpoint).await.handshake("PUSH").await;
    offender.write(&[&message(largest)[..], excess].concat()).await;
    assert!(matches!(expect_limit(&mut events, limit).await, EventKind::Disconnected(_)));
    offender.closed().await;
    assert_eq!(frames(pull.recv().await.unwrap().frames()), frames(largest));

    bystander.write(&message(["unharmed"])).await;
    assert_eq!(pull.recv().await.unwrap(), "unharmed".into());
    assert_eq!(pull.stats().received().messages(), 2);
    assert_no_failure(&mut events);
}

async fn message_size_counts_all_frames_together() {
    let options = || Options::default().max_message_size(1000);
    let (limit, half, over) = (Limit::MessageSize(1000), payload(500), payload(1001));
    check_pull(options(), &[&payload(1000)], &message([&over]), limit).await;
    check_pull(options(), &[&half, &half], &message([&half[..], &half, b"!"]), limit).await;
    // The header is enough.
    check_pull(options(), &[b""], &frame(0, &over)[..9], limit).await;
    // A command between its frames does not start the count again.
    let interrupted = [frame(MORE, &half), command("PING", &[0, 0]), message([&half[..], b"!"])];
    check_pull(options(), &[b""], &interrupted.concat(), limit).await;
}

async fn message_size_guards_against_libzmq() {
    let options = Options::default().max_message_size(100 * KIB);
    let (pull, endpoint, mut events) = listening::<kind::Pull>(options).await;
    let push = Libzmq::start().socket("PUSH").await;
    push.connect(&endpoint).await;
    push.send([payload(100 * KIB + 1)]).await;
    expect_limit(&mut events, Limit::MessageSize(100 * 1024)).await;
    push.wait_for("DISCONNECTED").await;
    push.wait_for("HANDSHAKE_SUCCEEDED").await;
    push.send([payload(100 * KIB)]).await;
    assert_eq!(pull.recv().await.unwrap(), payload(100 * KIB).into());
}

async fn frames_per_message() {
    let options = Options::default().max_frames(3);
    check_pull(options, &[b"a", b"", b"c"], &message([""; 4]), Limit::Frames(3)).await;
}

async fn handshake_size() {
    let options = Options::default().max_handshake_size(200);
    let (pull, endpoint, mut events) = listening::<kind::Pull>(options).await;
    let ready_of = |size: usize| {
        let padding = vec![b'.'; size - 36];
        let ready = command("READY", &properties(&[("Socket-Type", b"PUSH"), ("X-Pad", &padding)]));
        assert_eq!(usize::from(ready[1]), size);
        ready
    };
    let mut fitting = Wire::connect(&endpoint).await.handshake_with([3, 1], &ready_of(200)).await;
    let mut offender = Wire::connect(&endpoint).await;
    offender.write(&[greeting([3, 1], "NULL"), ready_of(201)].concat()).await;
    let kind = expect_limit(&mut events, Limit::HandshakeSize(200)).await;
    assert!(matches!(kind, EventKind::HandshakeFailed(_)));
    offender.closed().await;

    fitting.write(&message([payload(KIB)])).await;
    assert_eq!(pull.recv().await.unwrap(), payload(KIB).into());
}

/// Two peers each subscribe to "one" and "two", which is all that `options` allow.
async fn check_publisher(options: Options, limit: Limit) {
    let (publisher, endpoint, mut events): (Pub, _, _) = listening(options).await;
    let subscribe = |topic: &str| command("SUBSCRIBE", topic.as_bytes());
    // Neither a repeated topic nor a cancelled one counts.
    let requests = [
        subscribe("old"),
        subscribe("one"),
        command("CANCEL", b"old"),
        subscribe("one"),
        subscribe("two"),
    ];
    let mut bystander = Wire::connect(&endpoint).await.handshake("SUB").await;
    let mut offender = Wire::connect(&endpoint).await.handshake("SUB").await;
    bystander.write(&requests.concat()).await;
    offender.write(&requests.concat()).await;
    publisher.wait_for_subscribers("two", 2).await.unwrap();

    offender.write(&message([b"\x013"])).await;
    expect_limit(&mut events, limit).await;
    offender.closed().await;
    assert_eq!(publisher.topic_count(), 2);
    assert_eq!(publisher.send("one").await.unwrap().taken(), 1);
    assert_eq!(bystander.recv().await, frames(["one"]));
    assert_no_failure(&mut events);
}

async fn subscriptions_per_peer() {
    check_publisher(Options::default().max_subscriptions(2), Limit::Subscriptions(2)).await;
}

async fn topic_bytes_per_peer() {
    let options = Options::default().max_subscription_bytes(6);
    check_publisher(options, Limit::SubscriptionBytes(6)).await;
}

async fn peers_per_socket() {
    let (pull, endpoint, mut events): (Pull, _, _) =
        listening(Options::default().max_peers(1)).await;
    let mut first = Wire::connect(&endpoint).await.handshake("PUSH").await;
    events::ready(&mut events).await;
    let second = Push::new();
    second.connect(&endpoint).unwrap();
    second.send("second").await.unwrap();
    expect_limit(&mut events, Limit::Peers(1)).await;

    first.write(&message(["first"])).await;
    assert_eq!(pull.recv().await.unwrap(), "first".into());
    drop(first);
    assert_eq!(pull.recv().await.unwrap(), "second".into());
}

async fn zero_lifts_a_limit() {
    let options = Options::default().max_frames(0).max_handshake_size(0);
    let (pull, endpoint, _): (Pull, _, _) = listening(options.clone()).await;
    let mut metadata = zestmq::Metadata::default();
    metadata.insert("X-Large", &payload(100 * KIB));
    let push = Push::with_options(options.metadata(metadata));
    push.connect(&endpoint).unwrap();
    push.send(vec![""; 100_001]).await.unwrap();
    let message = pull.recv().await.unwrap();
    assert_eq!((message.len(), message.property("X-Large").unwrap().len()), (100_001, 100 * KIB));
}

async fn a_send_over_a_limit_is_handed_back() {
    for place in Place::all() {
        let pull = Pull::new();
        pull.bind(&place).await.unwrap();
        let push = Push::with_options(Options::default().max_message_size(10).max_frames(2));
        push.connect(&place).unwrap();
        let excesses = [
            (Message::from(["123456", "78901"]), Limit::MessageSize(10)),
            (Message::from(["", "", ""]), Limit::Frames(2)),
        ];
        for (message, limit) in excesses {
            let refusal = Err(SendError::TooLarge(message.clone(), limit));
            assert_eq!(push.try_send(message.clone()), refusal);
            assert_eq!(push.send(message).await, refusal);
        }
        push.send(["12345", "67890"]).await.unwrap();
        assert_eq!(pull.recv().await.unwrap(), ["12345", "67890"].into());
        assert_eq!(push.stats().accepted().messages(), 1);
    }
}

async fn a_send_queue_is_full_by_count_or_by_bytes() {
    let nobody = Place::tcp();
    let capacity = |options: Options, size: usize| {
        let push = Push::with_options(options.linger(millis(0)));
        push.connect(&nobody).unwrap();
        (0..).take_while(|_| push.try_send(payload(size)).is_ok()).take(5000).count()
    };
    assert_eq!(capacity(Options::default(), 98), 1000);
    assert_eq!(capacity(Options::default().send_hwm(7), 98), 7);
    // A small frame has a header of two bytes.
    assert_eq!(capacity(Options::default().send_hwm_bytes(500), 98), 5);
    assert_eq!(capacity(Options::default().send_hwm_bytes(500), 0), 250);
    assert_eq!(capacity(Options::default().send_hwm_bytes(500), MIB), 1);
}

async fn reading_pauses_by_count_or_by_bytes() {
    const SIZE: usize = 10_000;
    const SENT: u64 = 100;
    let options = Options::default;
    for options in [options().recv_hwm(5), options().recv_hwm_bytes(5 * SIZE)] {
        let (pull, endpoint, _): (Pull, _, _) = listening(options).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
        let write = async { peer.write(&message([payload(SIZE)]).repeat(SENT as usize)).await };
        let read = async {
            for left in (1..=SENT).rev() {
                // Reading resumes at half the mark.
                until(|| unread(&pull) >= left.min(3)).await;
                assert!(unread(&pull) <= 10, "{} unread", unread(&pull));
                assert_eq!(pull.recv().await.unwrap().byte_len(), SIZE);
            }
        };
        tokio::join!(write, read);
    }
}

fn unread(socket: &Socket<impl Kind>) -> u64 {
    socket.stats().unread().messages()
}
