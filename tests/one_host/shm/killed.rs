//! `kill -9` on either side.

use std::env;
use std::process::{Child, Command, Stdio};

use zestmq::blocking::Dealer;
use zestmq::{Message, Options};
use zestmq_tests::{MIB, Place, within_deadline};

use super::{filled, home};

const ENDPOINT: &str = "ZESTMQ_TEST_PEER";

struct Peer(Child);

impl Drop for Peer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Keeps all that it gets, and sends a copy back.
fn play_peer(endpoint: String) -> ! {
    let (socket, mut kept) = (Dealer::new(), Vec::new());
    socket.connect(endpoint).unwrap();
    loop {
        kept.push(socket.recv().unwrap());
        socket.send(kept.last().unwrap()).unwrap();
    }
}

fn start_peer(place: &Place) -> Peer {
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(ENDPOINT, place.endpoint());
    Peer(command.stdout(Stdio::null()).spawn().unwrap())
}

/// The peer dies as a receiver that holds the whole pool, and as the sender of frames that are kept.
#[test]
fn a_killed_peer_leaves_its_frames_readable_and_gives_ours_back() {
    if let Ok(endpoint) = env::var(ENDPOINT) {
        play_peer(endpoint);
    }
    within_deadline(|| {
        let options = Options::default().max_shared_memory(4 * MIB);
        let (socket, place) = (Dealer::with_options(options), Place::shm());
        let (mut events, mut kept) = (socket.events(), Vec::<Message>::new());
        socket.bind(&place).unwrap();
        for _ in 0..3 {
            let peer = start_peer(&place);
            socket.wait_for_peers(1).unwrap();
            for _ in 0..4 {
                let mut loan = socket.loan(MIB);
                assert!(home(&loan).is_some());
                loan.copy_from_slice(&filled(kept.len(), MIB));
                socket.send(loan).unwrap();
                kept.push(socket.recv().unwrap());
            }
            assert_eq!(home(&socket.loan(MIB)), None);
            drop(peer);
            events.find(|event| event.cause().is_some()).unwrap();
        }
        for (number, message) in kept.drain(..).enumerate() {
            assert!(message[0] == filled(number, MIB) && home(&message[0]).is_some());
        }
    });
}
