//! When a connection gets a ring, and what a ring must survive.

use std::fs::{self, File};
use std::iter;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;
use zestmq::{Dealer, Event, EventKind, Pull, Push};
use zestmq_tests::{Flavour, KIB, both_flavours, isolated, until};

use crate::*;

/// Where each ring of this process is mapped, and how many KiB of it are resident.
fn rings() -> Vec<(u64, usize)> {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let (mut rings, mut lines) = (Vec::new(), maps.lines());
    while let Some(line) = lines.find(|line| line.contains("memfd:zestmq-ring")) {
        let resident = lines.find_map(|line| line.strip_prefix("Rss:")).unwrap();
        let address = u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
        rings.push((address, resident.trim_end_matches("kB").trim().parse().unwrap()));
    }
    rings
}

fn resident() -> usize {
    rings().iter().map(|ring| ring.1).sum()
}

fn alone(setup: &str, test: impl AsyncFnOnce() + Send + 'static) {
    if isolated(setup) {
        Flavour::MultiThread.run(|| test());
    }
}

/// Streams until both ends write to their ring.
async fn fill_ring(sender: &Socket<impl Sends>, receiver: &Socket<impl Receives>) {
    let before = resident();
    while resident() < before + 1024 {
        stream(sender, receiver, 0..500, |_| 8 * KIB).await;
    }
}

#[test]
fn only_a_busy_connection_has_one_and_an_idle_one_gives_its_memory_back() {
    alone("", async || {
        for (place, sender_binds) in
            [(Place::ipc(), true), (Place::ipc(), false), (Place::shm(), false)]
        {
            let (push, pull): (Push, Pull) = match sender_binds {
                true => joined(&place, Options::default()).await,
                false => swap(joined(&place, Options::default()).await),
            };
            stream(&push, &pull, 0..5, |_| 100).await;
            assert_eq!(rings(), []);
            fill_ring(&push, &pull).await;
            assert_eq!(rings().len(), 2);
            until(|| resident() <= 2 * 64).await;
            fill_ring(&push, &pull).await;
            assert_eq!(push.close().await.unsent(), 0);
            _ = pull.close().await;
            until(|| rings().is_empty()).await;
        }
    });
}

fn swap<A, B>((a, b): (A, B)) -> (B, A) {
    (b, a)
}

#[test]
fn the_socket_serves_where_there_can_be_no_ring() {
    streams_without_one("ulimit -f 100", Options::default());
}

#[test]
fn the_socket_serves_without_extensions() {
    streams_without_one("", Options::default().extensions(false));
}

fn streams_without_one(setup: &str, options: Options) {
    alone(setup, async || {
        let (pull, push): (Pull, Push) = joined(&Place::ipc(), options).await;
        stream(&push, &pull, 0..BUSY, |_| 8 * KIB).await;
        assert_eq!(rings(), []);
    });
}

#[test]
fn the_socket_serves_if_the_descriptor_is_lost_on_its_way() {
    alone("", async || {
        let (place, pull, push) = (Place::ipc(), Pull::new(), Push::new());
        pull.bind(&place).await.unwrap();
        let (front, path) =
            (Place::ipc(), |place: &Place| place.endpoint()["ipc://".len()..].to_owned());
        let (relay, target) = (UnixListener::bind(path(&front)).unwrap(), path(&place));
        tokio::spawn(async move {
            let (mut near, mut far) = (relay.accept().await?.0, UnixStream::connect(target).await?);
            tokio::io::copy_bidirectional(&mut near, &mut far).await
        });
        push.connect(&front).unwrap();
        while rings().is_empty() {
            stream(&push, &pull, 0..500, |_| 8 * KIB).await;
        }
        stream(&push, &pull, 0..BUSY, |_| 8 * KIB).await;
        assert!(rings().len() == 1 && resident() <= 64);
    });
}

#[test]
fn an_impossible_position_costs_a_connection_and_no_message() {
    alone("", async || {
        let place = Place::ipc();
        let (binder, dialler): (Dealer, Dealer) = joined(&place, Options::default()).await;
        let memory = File::options().write(true).open("/proc/self/mem").unwrap();
        fill_ring(&binder, &dialler).await;
        let (control, mut events) = (rings()[0].0, binder.events());
        let is_broken = |event: Event| matches!(event.kind(), EventKind::Disconnected(_));
        while !iter::from_fn(|| events.try_recv()).any(is_broken) {
            // The first word is how far the dialler has written. It fails once the ring is gone.
            _ = memory.write_at(&[0x77; 8], control);
            stream(&binder, &dialler, 0..100, |_| KIB).await;
        }
        stream(&dialler, &binder, 0..BUSY, |_| KIB).await;
        binder.confirmed().await.unwrap();
        assert_eq!(binder.stats().unconfirmed() + dialler.stats().unconfirmed(), 0);
    });
}

async fn messages_of_every_size_pass_both_ways_at_once() {
    for place in [Place::ipc(), Place::shm()] {
        let (near, far): (Dealer, Dealer) = joined(&place, Options::default()).await;
        let size = |number: usize| match number % 100 {
            0 => 700 * KIB + number,
            1..10 => 60 * KIB + number,
            _ => number % 777,
        };
        tokio::join!(stream(&near, &far, 0..BUSY, size), stream(&far, &near, 0..BUSY, size));
    }
}

/// The near end's wake-ups come through a socket that is full of messages which it does not read.
async fn an_end_that_does_not_read_can_still_send() {
    for near_binds in [true, false] {
        let options = Options::default().send_hwm(4).recv_hwm(4);
        let ends: (Dealer, Dealer) = joined(&Place::ipc(), options).await;
        let (near, far) = if near_binds { ends } else { swap(ends) };
        let mut sent = 0;
        while timeout(Duration::from_millis(50), far.send(numbered(sent, 4 * KIB))).await.is_ok() {
            sent += 1;
        }
        stream(&near, &far, 0..BUSY, |_| 4 * KIB).await;
        for number in 0..sent {
            check(&near.recv().await.unwrap(), number);
        }
    }
}

async fn what_is_in_the_ring_outlives_its_sender() {
    let (pull, push): (Pull, Push) = joined(&Place::ipc(), Options::default().recv_hwm(2)).await;
    stream(&push, &pull, 0..BUSY, |_| 4 * KIB).await;
    for number in 0..40 {
        push.send(numbered(number, 4 * KIB)).await.unwrap();
    }
    push.flush().await.unwrap();
    push.update_options(|options| options.linger(Duration::ZERO));
    _ = push.close().await;
    for number in 0..40 {
        check(&pull.recv().await.unwrap(), number);
    }
}

both_flavours!(
    messages_of_every_size_pass_both_ways_at_once,
    an_end_that_does_not_read_can_still_send,
    what_is_in_the_ring_outlives_its_sender,
);
