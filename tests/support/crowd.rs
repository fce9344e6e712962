//! Very many connections to one socket, and very many topics.

use std::time::Duration;

use zestmq::kind::Kind;
use zestmq::{Options, Socket};

use crate::ANY_PORT;
use crate::libzmq::{self, Libzmq};
use crate::wire::command;

/// Raises this process's limit on descriptors as far as it goes. Later children inherit that.
pub fn allow_many_descriptors() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    }
}

/// Options for the socket that the crowd connects to.
pub fn options() -> Options {
    Options::default().listen_backlog(4096).linger(Duration::ZERO)
}

/// A libzmq socket that takes all that it is sent without being read.
pub async fn unlimited(socket_type: &str) -> libzmq::Socket {
    let socket = Libzmq::start().socket(socket_type).await;
    socket.set("RCVHWM", 0).await;
    socket
}

/// Has `crowd` open that many connections. Returns the endpoint.
pub async fn gather(hub: &Socket<impl Kind>, crowd: &libzmq::Socket, peers: usize) -> String {
    let endpoint = hub.bind(ANY_PORT).await.unwrap().to_string();
    for _ in 0..peers {
        crowd.connect(&endpoint).await;
    }
    while hub.peers().len() < peers {
        // Listing them all is too slow to do often.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    endpoint
}

/// One of ten million topics of 13 bytes.
pub fn topic(number: usize) -> String {
    format!("topic.{number:07}")
}

/// The bytes with which a raw peer subscribes to the first `count` of those.
pub fn subscriptions(count: usize) -> Vec<u8> {
    (0..count).flat_map(|number| command("SUBSCRIBE", topic(number).as_bytes())).collect()
}
