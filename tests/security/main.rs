//! PLAIN, CURVE, authenticators and certificates, on real sockets.

mod authenticators;
mod certificates;
mod interop;
mod key_folder;
mod late_guards;
mod refusals;

use zestmq::kind::Kind;
use zestmq::security::{SecretKey, Security};
use zestmq::{Cause, Endpoint, EventKind, Events, Message, Options, Pull, Push, Socket};
use zestmq_tests::ANY_PORT;
use zestmq_tests::events::wait_for;
use zestmq_tests::libzmq::{self, Libzmq};

const USER: &str = "admin";
const PASSWORD: &str = "open sesame";

fn server_key() -> SecretKey {
    SecretKey::from(&[1; 32])
}

fn client_key() -> SecretKey {
    SecretKey::from(&[2; 32])
}

fn curve_client(secret_key: SecretKey) -> Security {
    Security::curve_client(server_key().public_key(), secret_key)
}

fn plain_client(username: &str, password: &str) -> Security {
    Security::plain_client(username, password).unwrap()
}

fn secured<K: Kind>(security: Security) -> Socket<K> {
    Socket::with_options(Options::default().security(security))
}

/// What a libzmq socket is to present.
#[derive(Clone, Debug)]
enum Theirs {
    Null,
    PlainClient(&'static str),
    PlainServer,
    CurveClient(SecretKey),
    CurveServer(SecretKey),
}

impl Theirs {
    async fn open(&self, libzmq: &Libzmq, socket_type: &str) -> libzmq::Socket {
        let socket = libzmq.socket(socket_type).await;
        match self {
            Self::Null => {}
            Self::PlainClient(password) => {
                socket.set("PLAIN_USERNAME", USER).await;
                socket.set("PLAIN_PASSWORD", *password).await;
            }
            Self::PlainServer => socket.set("PLAIN_SERVER", 1).await,
            Self::CurveClient(key) => {
                socket.set("CURVE_SERVERKEY", server_key().public_key().as_bytes()).await;
                socket.set("CURVE_PUBLICKEY", key.public_key().as_bytes()).await;
                socket.set("CURVE_SECRETKEY", key.as_bytes()).await;
            }
            Self::CurveServer(key) => {
                socket.set("CURVE_SERVER", 1).await;
                socket.set("CURVE_SECRETKEY", key.as_bytes()).await;
            }
        }
        socket
    }
}

/// A bound PULL, and its events.
struct Server {
    pull: Pull,
    endpoint: Endpoint,
    events: Events,
}

impl Server {
    async fn start(security: Security) -> Self {
        Self::with_options(Options::default().security(security)).await
    }

    async fn with_options(options: Options) -> Self {
        let pull = Pull::with_options(options);
        let events = pull.events();
        let endpoint = pull.bind(ANY_PORT).await.unwrap();
        Self { pull, endpoint, events }
    }

    /// A PUSH that dials once, with `text` queued, and its events.
    async fn client(&self, security: Security, text: &str) -> (Push, Events) {
        let push = Push::with_options(Options::default().security(security).redial_interval(None));
        let events = push.events();
        push.connect(&self.endpoint).unwrap();
        // A refusal may come first, and then there is nowhere to queue it.
        let _ = push.try_send(text);
        (push, events)
    }

    /// Lets a client in, and checks that its message is the first to arrive.
    async fn admits(&self, security: Security) -> Message {
        let _client = self.client(security, "welcome").await;
        let message = self.pull.recv().await.unwrap();
        assert_eq!(&message[0], b"welcome");
        message
    }

    /// Has a client try, and returns why the handshake failed at the server and at the client.
    async fn refuses(&mut self, security: Security) -> [Cause; 2] {
        let (_push, mut events) = self.client(security, "unwelcome").await;
        let causes = [failure(&mut self.events).await, failure(&mut events).await];
        assert!(self.pull.try_recv().is_err());
        causes
    }
}

/// The cause of the next failed handshake, whose event must name the peer's address.
async fn failure(events: &mut Events) -> Cause {
    let event = wait_for(events, |kind| matches!(kind, EventKind::HandshakeFailed(_))).await;
    assert!(event.address().unwrap().ip().unwrap().is_loopback());
    event.cause().unwrap().clone()
}
