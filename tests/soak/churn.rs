//! Peers connect and leave, over and over, while the application never touches its sockets.

use futures::future::join_all;
use zestmq::kind::Kind;
use zestmq::{Dealer, Pair, Pub, Pull, Push, Rep, Req, Router, Socket, Sub};
use zestmq_tests::Place;
use zestmq_tests::wire::{Wire, command, greeting, properties};

use crate::usage::Usage;

/// What a socket's tables and the runtime's may keep.
const HEAP_SLACK: usize = 64 * 1024;

/// Panics unless heap, tasks and descriptors return to where they were.
pub async fn run(cycles: usize) {
    let sockets = (Pub::new(), Sub::new(), Push::new(), Pull::new());
    let more = (Req::new(), Rep::new(), Dealer::new(), Router::new(), Pair::new());
    sockets.1.subscribe("topic").unwrap();
    let targets = [
        Target::bind(&sockets.0, "SUB").await,
        Target::bind(&sockets.1, "PUB").await,
        Target::bind(&sockets.2, "PULL").await,
        Target::bind(&sockets.3, "PUSH").await,
        Target::bind(&more.0, "REP").await,
        Target::bind(&more.1, "REQ").await,
        Target::bind(&more.2, "DEALER").await,
        Target::bind(&more.3, "DEALER").await,
        Target::bind(&more.4, "PAIR").await,
    ];
    let start = Usage::now().await;
    println!("start: {start}");
    let each = cycles.div_ceil(targets.len());
    join_all(targets.iter().map(async |target| {
        for cycle in 0..each {
            target.visit(cycle).await;
        }
    }))
    .await;
    println!("after {} connections: {}", each * targets.len(), start.regained(HEAP_SLACK).await);
}

struct Target {
    places: [Place; 2],
    peer_type: &'static str,
}

impl Target {
    async fn bind(socket: &Socket<impl Kind>, peer_type: &'static str) -> Self {
        let places = Place::tcp_and_ipc();
        for place in &places {
            socket.bind(place).await.unwrap();
        }
        Self { places, peer_type }
    }

    /// Leaves at a different stage each time, but never after a whole message, which would stay.
    async fn visit(&self, cycle: usize) {
        let mut wire = Wire::connect(&self.places[cycle % 2]).await;
        let name = cycle.to_string();
        let ready = [("Socket-Type", self.peer_type.as_bytes()), ("Identity", name.as_bytes())];
        let stage = cycle / 2 % 5;
        if stage == 1 {
            wire.write(&greeting([3, 1], "NULL")).await;
        } else if stage > 1 {
            wire = wire.handshake_with([3, 1], &command("READY", &properties(&ready))).await;
            wire.write(&command("SUBSCRIBE", name.as_bytes())).await;
        }
        if stage == 3 {
            wire.write(&command("PING", &[1, 0])).await;
        } else if stage == 4 {
            wire.write(b"\x01\x04half").await;
        }
        // A PAIR would turn the next visit away if it had not seen this one end.
        wire.shutdown().await;
        wire.closed().await;
    }
}
