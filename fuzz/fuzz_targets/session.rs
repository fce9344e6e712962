//! A peer that resumes, acknowledges and sends as it likes, against a whole socket.
#![no_main]

use std::io::Write;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use zestmq::{Dealer, Options};
use zestmq_zmtp::{Ack, Header, Resume, SessionCommand};

const MOST_KEPT: usize = 4096;

#[derive(Arbitrary, Debug)]
enum Step {
    /// A new connection, which resumes a session that has sent no answer yet or begins one.
    Dial {
        attempt: u8,
        proposal: bool,
    },
    Ack {
        received: u8,
        taken: u8,
        flags: [bool; 4],
    },
    Command(Vec<u8>),
    Message,
    HangUp,
    Send(u16),
    Recv,
    Confirm(u8),
    Stop,
}

fn frame(command: bool, body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    Header { more: false, command, size: body.len() as u64 }.write(&mut wire);
    [&wire, body].concat()
}

fn opening(attempt: u8, proposal: bool) -> Vec<u8> {
    let mut greeting = b"\xFF\0\0\0\0\0\0\0\0\x7F\x03\x01NULL".to_vec();
    greeting.resize(64, 0);
    let ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER\x08X-Zestmq\0\0\0\x011";
    let resume = Resume {
        attempt: attempt.into(),
        proposal: proposal.into(),
        previous: None,
        received: None,
    };
    [greeting, frame(true, ready), frame(true, &resume.body())].concat()
}

fn round_trips(body: &[u8]) {
    match SessionCommand::parse(body) {
        Ok(Some(SessionCommand::Resume(it))) => assert_eq!(it.body(), body),
        Ok(Some(SessionCommand::Resumed(it))) => assert_eq!(it.body(), body),
        Ok(Some(SessionCommand::Ack(it))) => assert_eq!(it.body(), body),
        Ok(None) | Err(_) => {}
    }
}

async fn run(options: Options, steps: Vec<Step>) {
    let (dealer, name) = (Dealer::with_options(options), format!("fuzz-{}", std::process::id()));
    dealer.bind(format!("ipc://@{name}")).await.unwrap();
    let mut peers: Vec<UnixStream> = Vec::new();
    for step in steps.into_iter().take(64) {
        let mut bytes = Vec::new();
        match step {
            Step::Dial { attempt, proposal } => {
                let address = SocketAddr::from_abstract_name(&name).unwrap();
                peers.extend(UnixStream::connect_addr(&address));
                bytes = opening(attempt, proposal);
            }
            Step::Ack { received, taken, flags: [asks, has_stopped, is_final, has_finished] } => {
                let (received, taken) = (received.into(), taken.into());
                let ack = Ack { received, taken, asks, has_stopped, is_final, has_finished };
                bytes = frame(true, &ack.body());
            }
            Step::Command(body) => {
                round_trips(&body);
                bytes = frame(true, &body);
            }
            Step::Message => bytes = frame(false, b"message"),
            Step::HangUp => drop(peers.pop().map(|peer| peer.shutdown(Shutdown::Both))),
            Step::Send(size) => drop(dealer.try_send(vec![0u8; usize::from(size) / 8])),
            Step::Recv => drop(dealer.try_recv()),
            Step::Confirm(count) => dealer.confirm(count.into()),
            Step::Stop => dealer.stop_receiving(),
        }
        let _unless_refused = peers.last().map(|mut peer| peer.write_all(&bytes));
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
        let stats = dealer.stats();
        assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued());
        assert!(stats.pending() + stats.unconfirmed() <= stats.sent().messages());
        assert!(stats.kept_bytes() <= MOST_KEPT as u64);
    }
    let stats = dealer.close().await.stats().clone();
    assert_eq!((stats.queued().messages(), stats.pending(), stats.absent_bytes()), (0, 0, 0));
}

fuzz_target!(|input: ([bool; 2], Vec<Step>)| {
    let ([resends, confirms_later], steps) = input;
    let options = Options::default().max_unconfirmed(MOST_KEPT).max_absent(20_000).send_hwm(4);
    let options = options.linger(Duration::ZERO).linger_at_exit(false);
    let options = options.resend_unconfirmed(resends).confirm_later(confirms_later);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(run(options, steps));
});
