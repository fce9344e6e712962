//! Under CURVE, nobody on the path can see or forge a WebSocket's heartbeats.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::both_flavours;
use zestmq_tests::events::disconnected;
use zestmq_tests::options::curve_pair;

both_flavours!(clear_pings_are_answered_and_prove_nothing);

const BINARY: u8 = 0x82;
const PING: u8 = 0x89;
const PONG: u8 = 0x8a;

/// The first byte and the length of a short frame from a server.
async fn next_frame(server: &mut TcpStream) -> Option<(u8, u8)> {
    let (first, length) = (server.read_u8().await.ok()?, server.read_u8().await.ok()?);
    server.read_exact(&mut vec![0; length.into()]).await.ok()?;
    Some((first, length))
}

async fn clear_pings_are_answered_and_prove_nothing() {
    let [server, client] = curve_pair();
    let push = Push::with_options(Options::default().security(client));
    let server = Options::default().security(server);
    let second = Duration::from_secs(1);
    let pull = Pull::with_options(server.heartbeat_interval(second).heartbeat_timeout(second));
    let (mut events, bound) = (pull.events(), pull.bind("ws://127.0.0.1:0").await.unwrap());

    let path = TcpListener::bind("127.0.0.1:0").await.unwrap();
    push.connect(format!("ws://{}", path.local_addr().unwrap())).unwrap();
    let mut near = path.accept().await.unwrap().0;
    let mut far = TcpStream::connect(("127.0.0.1", bound.port().unwrap())).await.unwrap();
    push.send("hello").await.unwrap();
    tokio::select! {
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => panic!("the connection ended"),
        _ = pull.recv() => {}
    }

    // From here the client is cut off, and the path stands in for it.
    let mut seen = Vec::new();
    while far.write_all(&[PING, 0x81, 0, 0, 0, 0, 7, PONG, 0x80, 0, 0, 0, 0]).await.is_ok()
        && let Some(frame) = next_frame(&mut far).await
    {
        seen.push(frame);
    }
    assert!(matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout));
    assert!(seen.contains(&(PONG, 1)) && seen.iter().any(|&(first, _)| first == BINARY));
    assert!(seen.iter().all(|&(first, _)| first != PING));
}
