//! A certificate that expires between two connections. The peer is rustls alone, which resumes if it may.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::task::spawn_blocking;
use zestmq::rustls::pki_types::UnixTime;
use zestmq::rustls::time_provider::TimeProvider;
use zestmq::rustls::{self, ClientConnection, ServerConnection, StreamOwned};
use zestmq::{Options, Pull, Push};
use zestmq_tests::both_flavours;
use zestmq_tests::events::handshake_failed;
use zestmq_tests::tls::Authority;

both_flavours!(a_servers_certificate_is_checked_again, a_clients_certificate_is_checked_again);

const LAST_YEAR: i32 = 2100;
const END: u64 = 4_102_444_800;

/// It moves by seconds, so that no session grows too old to resume.
#[derive(Debug)]
struct Clock(AtomicU64);

impl Clock {
    fn before_the_end() -> Arc<Self> {
        Arc::new(Self((END - 5).into()))
    }

    fn pass_the_end(&self) {
        self.0.store(END + 5, Ordering::SeqCst);
    }
}

impl TimeProvider for Clock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(self.0.load(Ordering::SeqCst))))
    }
}

/// Whether the socket's greeting came. By then the client has any tickets.
fn is_greeted(mut peer: impl Read + Write) -> bool {
    peer.read_exact(&mut [0; 10]).is_ok()
}

async fn a_servers_certificate_is_checked_again() {
    let (authority, clock) = (Authority::named("trusted"), Clock::before_the_end());
    let server = authority.issue_until("127.0.0.1", LAST_YEAR).server(None);
    let mut client = authority.client(None);
    Arc::make_mut(&mut client).time_provider = clock.clone();
    let (push, listener) = (
        Push::with_options(Options::default().tls_client(client)),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let mut events = push.events();
    push.connect(format!("tls://{}", listener.local_addr().unwrap())).unwrap();
    let greetings = spawn_blocking(move || {
        [(); 2].map(|()| {
            let session = ServerConnection::new(server.clone()).unwrap();
            let mut peer = StreamOwned::new(session, listener.accept().unwrap().0);
            let is_greeted = is_greeted(&mut peer);
            clock.pass_the_end();
            // An orderly end lets the client read its tickets first.
            let _ = peer.sock.shutdown(std::net::Shutdown::Write);
            let _ = peer.sock.read_to_end(&mut Vec::new());
            is_greeted
        })
    });
    assert_eq!(greetings.await.unwrap(), [true, false]);
    while !handshake_failed(&mut events).await.to_string().contains("certificate expired") {}
}

async fn a_clients_certificate_is_checked_again() {
    for has_ticketer in [false, true] {
        let (authority, clock) = (Authority::named("trusted"), Clock::before_the_end());
        let client = authority.client(Some(&authority.issue_until("client", LAST_YEAR)));
        let mut server = authority.issue("127.0.0.1").server(Some(&authority));
        Arc::make_mut(&mut server).time_provider = clock.clone();
        if has_ticketer {
            Arc::make_mut(&mut server).ticketer = rustls::crypto::ring::Ticketer::new().unwrap();
        }
        let pull = Pull::with_options(Options::default().tls_server(server));
        let port = pull.bind("tls://127.0.0.1:0").await.unwrap().port().unwrap();
        let greetings = spawn_blocking(move || {
            [(); 2].map(|()| {
                let session =
                    ClientConnection::new(client.clone(), "127.0.0.1".try_into().unwrap());
                let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
                let is_greeted = is_greeted(StreamOwned::new(session.unwrap(), stream));
                clock.pass_the_end();
                is_greeted
            })
        });
        assert_eq!(greetings.await.unwrap(), [true, false]);
    }
}
