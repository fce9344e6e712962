//! Peers that announce the extension, and then break its rules. These also pin its bytes.

use zestmq::rpc::{CallErrorKind, Failure};
use zestmq::{Cause, ProtocolError};
use zestmq_tests::events::disconnected;
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{Frames, both_flavours, frames, payload, until};

use crate::*;

both_flavours!(
    a_server_speaks_the_documented_bytes,
    a_bad_client_ends_only_its_connection,
    a_bad_server_ends_only_its_connection,
    a_client_that_never_reads_gets_no_more_credit,
);

fn head(kind: u8, short: u32, long: u64) -> Vec<u8> {
    [&[kind][..], &short.to_be_bytes(), &long.to_be_bytes()[1..]].concat()
}

fn with_body(head: Vec<u8>, body: impl AsRef<[u8]>) -> Frames {
    vec![head, vec![], body.as_ref().to_vec()]
}

async fn announced(place: &Place, socket_type: &str) -> Wire {
    let properties = [("Socket-Type", socket_type.as_bytes()), ("X-Zestmq-Calls", b"1")];
    let ready = wire::command("READY", &wire::properties(&properties));
    Wire::connect(place).await.handshake_with([3, 1], &ready).await
}

fn is_malformed(cause: &Cause) -> bool {
    use ProtocolError::{Malformed, Unexpected};
    matches!(cause, Cause::Protocol(Malformed(_) | Unexpected(_)) | Cause::MissingEnvelope)
}

async fn a_server_speaks_the_documented_bytes() {
    let (server, place) = (Server::new(), Place::tcp());
    server.bind(&place).await.unwrap();
    let mut peer = announced(&place, "DEALER").await;
    let said = [
        with_body(head(2, 70, 3_600_000_000), "1"),
        with_body(head(1, 71, 0), "2"),
        with_body(head(1, 72, 0), "3"),
        with_body(head(1, 73, 0), "4"),
        with_body(head(1, 74, 0), "5"),
        vec![head(3, 0, 2)],
    ];
    peer.write(&said.map(wire::message).concat()).await;
    assert_eq!(peer.recv().await, [head(19, 71, 2)]);
    let [stream, failed, answered] = take_all(&server, [1, 3, 4]).await.try_into().unwrap();
    assert!((3000..=3600).contains(&stream.time_left().unwrap().as_secs()));
    stream.send("part").await.unwrap();
    stream.end().await.unwrap();
    failed.fail(Failure::new(258, "no")).await.unwrap();
    echo(answered).await;
    tokio::spawn(async move { server.drain(LONG).await });
    assert_eq!(peer.recv().await, with_body(head(17, 70, 1), "part"));
    assert_eq!(peer.recv().await, [head(18, 70, 1)]);
    assert_eq!(peer.recv().await, with_body(head(20, 72, 3), b"\x01\0\0\x01\x02no"));
    assert_eq!(peer.recv().await, with_body(head(16, 73, 4), "4"));
    assert_eq!(peer.recv().await, [head(22, 0, 4)]);
}

async fn a_bad_client_ends_only_its_connection() {
    let place = Place::tcp();
    let (client, server) = pair(&place).await;
    let (call, request) = (start(&client, 1).await, take(&server, 1).await);
    let mut events = server.events();
    let lies = [
        wire::message([head(1, 0, 0)]),
        wire::message([head(9, 0, 0)]),
        wire::message([head(1, 0, 0), vec![]]),
        wire::message(with_body(head(16, 0, 1), "a reply")),
        wire::message(with_body(head(3, 0, 1), payload(1 << 20))),
        wire::message([payload(1 << 20)]),
        wire::message(frames(["", "plain"])),
        wire::message(with_body(head(1, 0, 0), "flood")).repeat(1100),
    ];
    for lie in lies {
        let mut liar = announced(&place, "DEALER").await;
        _ = liar.try_write(&lie).await;
        assert!(is_malformed(&disconnected(&mut events).await));
    }
    assert!(!request.is_cancelled() && server.stats().unread() == Default::default());
    echo(request).await;
    assert_eq!(answer_of(call).await, 1);
}

async fn a_bad_server_ends_only_its_connection() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
    let honest = worker(&client, &place).await;
    let (call, request) = (start(&client, 1).await, take(&honest, 1).await);
    let failure = |frame: &[u8]| wire::message(with_body(head(20, 0, 1), frame));
    let item = wire::message(with_body(head(17, 0, 1), payload(300_000)));
    let lies = [
        (false, wire::message([head(16, 0, 1)])),
        (false, wire::message([head(18, 0, 1)])),
        (false, wire::message([head(99, 0, 1)])),
        (false, wire::message(with_body(head(21, 1, 1), payload(1 << 20)))),
        (false, wire::message([head(22, 0, 1)]).repeat(2)),
        (false, wire::message(["short"])),
        (false, failure(b"\x01")),
        (false, failure(b"\x09\0\0\0\0")),
        (false, failure(b"\x01\0\0\0\0\xff")),
        (false, failure(&[1; 16_390])),
        (false, item.clone()),
        (true, item.repeat(3)),
    ];
    for (is_stream, lie) in lies {
        let mut liar = announced(&place, "ROUTER").await;
        let call = client.call("2");
        let (stream, call) =
            if is_stream { (Some(call.stream()), None) } else { (None, Some(call.queued().await)) };
        assert_eq!(liar.recv().await, with_body(head(1 + u8::from(is_stream), 0, 0), "2"));
        _ = liar.try_write(&lie).await;
        liar.closed().await;
        let error = match (stream, call) {
            (Some(stream), _) => stream.collect::<Vec<_>>().await.pop().unwrap().unwrap_err(),
            (_, call) => call.unwrap().await.unwrap_err(),
        };
        assert!(
            error.kind() == CallErrorKind::Lost && is_malformed(error.cause().unwrap()),
            "{error}"
        );
    }
    echo(request).await;
    assert_eq!(answer_of(call).await, 1);
}

async fn a_client_that_never_reads_gets_no_more_credit() {
    let (server, place) = (Server::new(), Place::tcp());
    server.update_options(|options| options.send_hwm_bytes(1 << 20));
    server.bind(&place).await.unwrap();
    let mut liar = announced(&place, "DEALER").await;
    liar.write(&wire::message(with_body(head(2, 0, 0), "0"))).await;
    let request = take(&server, 0).await;
    tokio::spawn(async move { while request.send(payload(100_000)).await.is_ok() {} });
    for credits in 1..200 {
        liar.write(&wire::message([head(4, u32::MAX, 1)])).await;
        until(|| server.stats().received().messages() > credits).await;
    }
    assert!(server.stats().queued().bytes() < 2 << 20);
}
