//! Making sockets, and joining them.

use std::fmt::Display;

use zestmq::kind::Kind;
use zestmq::{Events, Options, Pull, Push, Socket, Sub};

use crate::events::ready;
use crate::libzmq::{self, Libzmq};
use crate::{ANY_PORT, Place, until};

/// A socket that has bound `place`.
pub async fn bound<K: Kind>(place: &Place, options: Options) -> Socket<K> {
    let socket = Socket::with_options(options);
    socket.bind(place).await.unwrap();
    socket
}

/// A socket that listens on loopback, its endpoint, and its events from then on.
pub async fn listening<K: Kind>(options: Options) -> (Socket<K>, String, Events) {
    let socket = Socket::with_options(options);
    let endpoint = socket.bind(ANY_PORT).await.unwrap().to_string();
    let events = socket.events();
    (socket, endpoint, events)
}

/// A socket that has begun to connect.
pub fn dialling<K: Kind>(endpoint: impl Display, options: Options) -> Socket<K> {
    let socket = Socket::with_options(options);
    socket.connect(endpoint).unwrap();
    socket
}

/// A SUB that has begun to connect, and wants `topic`.
pub fn subscriber(place: &Place, options: Options, topic: &str) -> Sub {
    let subscriber: Sub = dialling(place, options);
    subscriber.subscribe(topic).unwrap();
    subscriber
}

/// Returns once both ends are ready.
pub async fn join(binder: &Socket<impl Kind>, dialler: &Socket<impl Kind>, place: &Place) {
    let mut events = [binder.events(), dialler.events()];
    dialler.connect(binder.bind(place).await.unwrap()).unwrap();
    for events in &mut events {
        ready(events).await;
    }
}

/// A PUSH that has joined a PULL at `place`.
pub async fn pipeline(options: Options, place: &Place) -> (Push, Pull) {
    let (push, pull) = (Push::with_options(options.clone()), Pull::with_options(options));
    join(&pull, &push, place).await;
    (push, pull)
}

/// Has `theirs` connect to a new endpoint of `ours`, and waits until both are ready.
pub async fn join_libzmq<K: Kind>(ours: &Socket<K>, theirs: &libzmq::Socket) {
    let mut events = ours.events();
    theirs.connect(ours.bind(ANY_PORT).await.unwrap()).await;
    theirs.wait_for("HANDSHAKE_SUCCEEDED").await;
    ready(&mut events).await;
}

/// A new libzmq socket that has completed its handshake with `ours`.
pub async fn peer_of<K: Kind>(
    ours: &Socket<K>,
    libzmq: &Libzmq,
    socket_type: &str,
) -> libzmq::Socket {
    let theirs = libzmq.socket(socket_type).await;
    join_libzmq(ours, &theirs).await;
    theirs
}

/// Waits until exactly `count` peers are connected.
pub async fn until_connected(socket: &Socket<impl Kind>, count: usize) {
    until(|| socket.peers().iter().filter(|peer| peer.is_connected()).count() == count).await;
}
