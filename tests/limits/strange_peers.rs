//! Whatever a peer sends costs that peer its connection, and nobody else anything.

use futures::future::join_all;
use zestmq::{Cause, Limit, Options, ProtocolError, Pub, Pull, RecvError};
use zestmq_tests::events::{assert_no_failure, next_failure};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{
    COMMAND, MORE, Wire, command, frame, greeting, header, message, properties, ready,
};
use zestmq_tests::{KIB, MIB, Place, both_flavours, frames, isolated, millis, payload};

use crate::peak_heap;

both_flavours!(
    nonsense_closes_that_connection_only,
    random_bytes_after_a_handshake_harm_nobody,
    memory_follows_what_arrived_and_not_what_was_claimed,
    endless_frames_hit_a_limit,
    a_flood_of_pings_from_a_deaf_peer_costs_no_memory,
    a_flood_does_not_starve_other_peers,
    silent_connections_hold_nobody_up,
    silent_connections_are_closed_at_the_handshake_timeout,
);

async fn nonsense_closes_that_connection_only() {
    use ProtocolError::{Malformed, NotZmtp, Unexpected};
    let (pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut bystander = Wire::connect(&endpoint).await.handshake("PUSH").await;
    let greeted = |rest: &[u8]| [&greeting([3, 1], "NULL"), rest].concat();
    let admitted = |rest: &[u8]| greeted(&[&ready("PUSH"), rest].concat());
    let truncated = &properties(&[("Socket-Type", b"PUSH")])[..18];
    let cases = [
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec(), Cause::from(NotZmtp)),
        (greeted(&command("READY", truncated)), Malformed("property").into()),
        (greeted(&message(["too early"])), Unexpected("READY").into()),
        (greeted(&header(COMMAND, 1 << 63)), Cause::Limit(Limit::HandshakeSize(64 * KIB))),
        (admitted(&header(0, 1 << 63)), Cause::Limit(Limit::MessageSize(1 << 30))),
        (admitted(&header(COMMAND, u64::MAX)), Cause::Limit(Limit::MessageSize(1 << 30))),
        (admitted(&frame(COMMAND | MORE, b"\x04PING\0\0")), Malformed("command").into()),
        (admitted(&frame(COMMAND, b"\x09PING")), Malformed("command").into()),
    ];
    for (bytes, expected) in cases {
        let mut stranger = Wire::connect(&endpoint).await;
        stranger.write(&bytes).await;
        assert_eq!(next_failure(&mut events).await.0.to_string(), expected.to_string());
        stranger.closed().await;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let whole = admitted(&message(["never", "whole"]));
    let cut_short = (0..whole.len()).map(|length| whole[..length].to_vec());
    let noise = (0..50).map(|_| (0..200).map(|_| random.u8(..)).collect());
    for bytes in cut_short.chain(noise) {
        let mut stranger = Wire::connect(&endpoint).await;
        stranger.write(&bytes).await;
        drop(stranger);
        next_failure(&mut events).await;
    }
    assert_eq!(pull.try_recv(), Err(RecvError::Empty));
    bystander.write(&message(["unharmed"])).await;
    assert_eq!(pull.recv().await.unwrap(), "unharmed".into());
}

async fn random_bytes_after_a_handshake_harm_nobody() {
    // Without limits, absurd sizes reach the arithmetic behind them.
    let options = Options::default().max_message_size(0).max_frames(0);
    let (publisher, endpoint, mut events): (Pub, _, _) = listening(options).await;
    let mut bystander = Wire::connect(&endpoint).await.handshake("SUB").await;
    bystander.write(&command("SUBSCRIBE", b"news")).await;
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let mut bytes = Vec::new();
        for _ in 0..20 {
            let body: Vec<u8> = (0..random.usize(..6)).map(|_| random.u8(..3)).collect();
            bytes.extend(match random.u8(..40) {
                0 => header(random.u8(..8), u64::MAX - random.u64(..200)),
                1 => body,
                2..20 => frame(random.u8(..4), &body),
                _ => {
                    command(random.choice(["SUBSCRIBE", "CANCEL", "PONG", "READY"]).unwrap(), &body)
                }
            });
        }
        Wire::connect(&endpoint).await.handshake("SUB").await.write(&bytes).await;
        next_failure(&mut events).await;
    }
    publisher.wait_for_subscribers("news", 1).await.unwrap();
    assert_eq!(publisher.topic_count(), 1);
    publisher.send("news").await.unwrap();
    assert_eq!(bystander.recv().await, frames(["news"]));
}

async fn memory_follows_what_arrived_and_not_what_was_claimed() {
    if !isolated("") {
        return;
    }
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    for (arrived, most) in [(1, MIB), (100 * KIB, MIB), (5 * MIB, 16 * MIB)] {
        let bytes = [header(0, 1 << 30), payload(arrived)].concat();
        let peak = peak_heap(async {
            Wire::connect(&endpoint).await.handshake("PUSH").await.write(&bytes).await;
            assert!(matches!(next_failure(&mut events).await.0, Cause::ClosedByPeer));
        });
        let peak = peak.await;
        assert!(peak < most, "{arrived} bytes took {peak}");
    }
}

async fn endless_frames_hit_a_limit() {
    if !isolated("") {
        return;
    }
    let options = Options::default().max_message_size(2 * MIB);
    let (pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
    let cases = [
        (0, Limit::Frames(100_000), 2 * MIB),
        (1, Limit::Frames(100_000), 2 * MIB),
        (200, Limit::MessageSize(2 << 20), 4 * MIB),
    ];
    for (size, limit, most) in cases {
        let frames = frame(MORE, &payload(size)).repeat(1000);
        let peak = peak_heap(async {
            let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
            while peer.try_write(&frames).await.is_ok() {}
        });
        let peak = peak.await;
        assert!(matches!(next_failure(&mut events).await.0, Cause::Limit(it) if it == limit));
        assert!(peak < most, "frames of {size} bytes took {peak}");
    }
    assert_eq!(pull.stats().received().messages(), 0);
}

async fn a_flood_of_pings_from_a_deaf_peer_costs_no_memory() {
    if !isolated("") {
        return;
    }
    // A Unix socket holds little, so the pongs soon have nowhere to go.
    let (pull, place) = (Pull::with_options(Options::default().send_buffer(4 * KIB)), Place::ipc());
    pull.bind(&place).await.unwrap();
    let mut peer = Wire::connect(&place).await.handshake("PUSH").await;
    let pings = command("PING", &[0; 18]).repeat(1000);
    let peak = peak_heap(async {
        for _ in 0..200 {
            peer.write(&pings).await;
        }
        peer.write(&message(["done"])).await;
        assert_eq!(pull.recv().await.unwrap(), "done".into());
    });
    let peak = peak.await;
    assert!(peak < MIB, "{peak}");
}

async fn a_flood_does_not_starve_other_peers() {
    let (pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
    let mut flooder = Wire::connect(&endpoint).await.handshake("PUSH").await;
    let chatter = command("IGNORED", b"").repeat(50_000);
    flooder.write(&chatter).await;
    let flood = async {
        loop {
            flooder.write(&chatter).await;
        }
    };
    let converse = async {
        let mut other = Wire::connect(&endpoint).await.handshake("PUSH").await;
        for _ in 0..5 {
            other.write(&message(["heard"])).await;
            assert_eq!(pull.recv().await.unwrap(), "heard".into());
        }
        assert_no_failure(&mut events);
    };
    tokio::select! {
        () = flood => {}
        () = converse => {}
    }
}

async fn silent_connections_hold_nobody_up() {
    let (pull, endpoint, mut events): (Pull, _, _) =
        listening(Options::default().handshake_timeout(None).max_peers(1)).await;
    let _silent = join_all((0..200).map(|_| Wire::connect(&endpoint))).await;
    let push = Libzmq::start().socket("PUSH").await;
    push.connect(&endpoint).await;
    push.send(["served"]).await;
    assert_eq!(pull.recv().await.unwrap(), "served".into());
    assert_no_failure(&mut events);
}

async fn silent_connections_are_closed_at_the_handshake_timeout() {
    let options = Options::default().handshake_timeout(millis(200));
    let (_pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
    let start = std::time::Instant::now();
    let silent = join_all((0..200).map(|_| Wire::connect(&endpoint))).await;
    for mut connection in silent {
        assert!(matches!(next_failure(&mut events).await.0, Cause::HandshakeTimeout));
        assert!(start.elapsed() >= millis(200));
        connection.closed().await;
    }
    // The time is for the whole handshake, so dripping bytes earns no more of it.
    let mut dripping = Wire::connect(&endpoint).await;
    for byte in [greeting([3, 1], "NULL"), ready("PUSH")].concat() {
        if dripping.try_write(&[byte]).await.is_ok() {
            tokio::time::sleep(millis(100)).await;
        }
    }
    assert!(matches!(next_failure(&mut events).await.0, Cause::HandshakeTimeout));
}
