//! One host: the ring under `ipc://`, callers that read for themselves, their spinning, and `shm://`.

#![cfg(target_os = "linux")]

mod borrowing;
mod ring;
mod shm;
mod spinning;

use std::ops::Range;

use zestmq::kind::{Kind, Receives, Sends};
use zestmq::{Message, Options, Socket, blocking};
use zestmq_tests::traffic::numbered;
use zestmq_tests::{Place, number, payload};

/// Enough to make a connection busy, however slow the machine.
const BUSY: usize = 3000;

fn check(message: &Message, expected: usize) {
    assert_eq!(number(&message[0]), expected);
    assert!(message[1] == payload(message[1].len()), "a message is damaged");
}

async fn joined<A: Kind, B: Kind>(place: &Place, options: Options) -> (Socket<A>, Socket<B>) {
    let (binder, dialler) = (Socket::with_options(options.clone()), Socket::with_options(options));
    binder.bind(place).await.unwrap();
    dialler.connect(place).unwrap();
    dialler.wait_for_peers(1).await.unwrap();
    (binder, dialler)
}

async fn stream(
    sender: &Socket<impl Sends>,
    receiver: &Socket<impl Receives>,
    numbers: Range<usize>,
    size: impl Fn(usize) -> usize,
) {
    let send = async {
        for number in numbers.clone() {
            sender.send(numbered(number, size(number))).await.unwrap();
        }
    };
    let receive = async {
        for number in numbers.clone() {
            check(&receiver.recv().await.unwrap(), number);
        }
    };
    tokio::join!(send, receive);
}

/// Two blocking DEALERs, whose first has read for itself.
fn warmed(place: &Place, options: Options) -> [blocking::Dealer; 2] {
    let [near, far] = [(); 2].map(|()| blocking::Dealer::with_options(options.clone()));
    far.bind(place).unwrap();
    near.connect(place).unwrap();
    converse(&near, &far, BUSY);
    [near, far]
}

fn converse(near: &blocking::Dealer, far: &blocking::Dealer, count: usize) {
    std::thread::scope(|scope| {
        scope.spawn(|| (0..count).for_each(|_| far.send(far.recv().unwrap()).unwrap()));
        for number in 0..count {
            near.send(numbered(number, 10)).unwrap();
            check(&near.recv().unwrap(), number);
        }
    });
}

/// A field of the status of a thread of this process, unless it has ended. One may still be listed after its join.
fn status(thread: &std::path::Path, field: &str) -> Option<String> {
    let status = std::fs::read_to_string(thread.join("status")).ok()?;
    Some(status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned())
}
