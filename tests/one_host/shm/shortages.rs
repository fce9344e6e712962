//! When the system will not pass a descriptor or map a segment, frames take the socket.

use std::fs::File;
use std::io::{IoSlice, Write};
use std::iter;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use zestmq::{Dealer, Options, Pub, Pull, Push, Sub};
use zestmq_tests::{Flavour, KIB, MIB, Place, both_flavours, isolated, until, wire};

use super::{dial, filled, home, join, pipeline};

both_flavours!(
    a_sender_whose_reader_is_paused_waits_for_no_answer,
    a_closing_sender_waits_for_no_answer,
);

/// Sends some frames during a shortage, and more after `relieve` has ended it.
async fn outlasts(push: &Push, pull: &Pull, relieve: impl FnOnce()) {
    let (mut events, mut received) = (push.events(), Vec::new());
    for number in 0..3 {
        push.send(filled(number, MIB)).await.unwrap();
        received.push(pull.recv().await.unwrap());
    }
    relieve();
    for (number, message) in received.iter().enumerate() {
        assert!(message[0] == filled(number, MIB) && home(&message[0]).is_none());
    }
    loop {
        push.send(filled(9, MIB)).await.unwrap();
        if home(&pull.recv().await.unwrap()[0]).is_some() {
            break;
        }
    }
    assert!(iter::from_fn(|| events.try_recv()).all(|event| event.cause().is_none()));
}

/// Puts descriptors in flight until the system refuses. They stay so until the result is dropped.
fn use_up_descriptors_in_flight() -> (UnixStream, UnixStream) {
    let ((sender, receiver), file) = (UnixStream::pair().unwrap(), tempfile::tempfile().unwrap());
    let mut attempts = (0..10).map(|_| {
        let (mut space, files) = ([MaybeUninit::uninit(); 1024], [file.as_fd(); 100]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(&files)));
        sendmsg(&sender, &[IoSlice::new(b"x")], &mut control, SendFlags::empty())
    });
    assert_eq!(attempts.find_map(Result::err), Some(Errno::TOOMANYREFS));
    (sender, receiver)
}

/// The root of a user namespace is subject to that limit. It is one test because every process of the
/// user counts towards it.
#[test]
fn the_limit_on_descriptors_in_flight_costs_no_message() {
    if !isolated("ulimit -n 200") {
        return;
    }
    Flavour::CurrentThread.run(async || {
        let (publisher, healthy) = (Pub::new(), Sub::new());
        let place = join(&publisher, &healthy).await;
        healthy.subscribe("").unwrap();
        let mut frozen = Vec::from_iter((0..40).map(|_| dial(&place, "SUB", b"2")));
        for stream in &mut frozen {
            stream.write_all(&wire::command("SUBSCRIBE", b"")).unwrap();
        }
        publisher.wait_for_subscribers("", 41).await.unwrap();
        for number in 0..12 {
            publisher.send(filled(number, 3 * MIB)).await.unwrap();
            let message = healthy.recv().await.unwrap();
            assert!(message[0] == filled(number, 3 * MIB) && home(&message[0]).is_some());
        }
        assert_eq!(publisher.peers().len(), 41);

        let (push, pull, _place) = pipeline(Options::default()).await;
        let in_flight = use_up_descriptors_in_flight();
        outlasts(&push, &pull, || drop(in_flight)).await;
    });
}

#[test]
fn a_receiver_with_no_descriptor_to_spare_loses_nothing() {
    if isolated("ulimit -n 200") {
        Flavour::CurrentThread.run(async || {
            let (push, pull, _place) = pipeline(Options::default()).await;
            assert!(home(&push.loan(MIB)).is_some());
            let files = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
            outlasts(&push, &pull, || drop(files)).await;
        });
    }
}

#[test]
fn a_receiver_with_no_addresses_to_spare_loses_nothing() {
    if isolated("export MALLOC_ARENA_MAX=1") {
        Flavour::CurrentThread.run(async || {
            // So large a pool has segments of 64 MiB.
            let (push, pull, _place) = pipeline(Options::default().max_shared_memory(0)).await;
            assert!(home(&push.loan(MIB)).is_some());
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let kib = status.split("VmSize:").nth(1).unwrap().split_whitespace().next().unwrap();
            let most = kib.parse::<usize>().unwrap() * KIB + 40 * MIB;
            let before = getrlimit(Resource::As);
            setrlimit(Resource::As, Rlimit { current: Some(most as u64), ..before }).unwrap();
            outlasts(&push, &pull, || setrlimit(Resource::As, before).unwrap()).await;
        });
    }
}

async fn a_sender_whose_reader_is_paused_waits_for_no_answer() {
    let (full, other) = (Dealer::with_options(Options::default().recv_hwm(1)), Dealer::new());
    let _place = join(&full, &other).await;
    other.send("unread").await.unwrap();
    until(|| full.stats().received().messages() == 1).await;
    full.send(filled(1, MIB)).await.unwrap();
    assert!(other.recv().await.unwrap()[0] == filled(1, MIB));
}

/// The kernel has room for the frame, so over `ipc://` it would be sent.
async fn a_closing_sender_waits_for_no_answer() {
    let (push, place) = (Push::new(), Place::shm());
    push.bind(&place).await.unwrap();
    let _frozen = dial(&place, "PULL", b"2");
    push.wait_for_peers(1).await.unwrap();
    push.send(filled(1, 64 * KIB)).await.unwrap();
    tokio::task::yield_now().await;
    assert_eq!(push.close().await.unsent(), 0);
}
