//! `shm://`: large frames in shared memory.

mod false_peers;
mod frames;
mod killed;
mod limits;
mod ordinary_peers;
mod pool;
mod shortages;

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::os::unix::net::UnixStream;

use zestmq::kind::Kind;
use zestmq::{Options, Pull, Push, Socket};
use zestmq_tests::{Place, wire};

/// This process's mappings of segments: the addresses, the offset in the memfd, and its inode.
fn mappings() -> Vec<(Range<usize>, usize, u64)> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let hex = |word| usize::from_str_radix(word, 16).unwrap();
    let parse = |line| {
        let fields = Vec::from_iter(str::split_whitespace(line));
        let (start, end) = fields[0].split_once('-').unwrap();
        (hex(start)..hex(end), hex(fields[2]), fields[4].parse().unwrap())
    };
    maps.lines().filter(|line| line.contains("memfd:zestmq ")).map(parse).collect()
}

/// The length of each segment that this process keeps alive, by inode.
fn mapped_segments() -> HashMap<u64, usize> {
    mappings().into_iter().map(|(addresses, _, inode)| (inode, addresses.len())).collect()
}

/// The memfd that holds these bytes and their offset in it, if they are in shared memory.
fn home(bytes: &[u8]) -> Option<(u64, usize)> {
    let address = bytes.as_ptr().addr();
    let (addresses, offset, inode) = mappings().into_iter().find(|it| it.0.contains(&address))?;
    Some((inode, offset + address - addresses.start))
}

/// A raw peer that announces this version of the shared-memory commands.
fn dial(place: &Place, socket_type: &str, version: &[u8]) -> UnixStream {
    let mut stream = UnixStream::connect(&place.endpoint()["shm://".len()..]).unwrap();
    let properties =
        wire::properties(&[("Socket-Type", socket_type.as_bytes()), ("X-Zestmq-Shm", version)]);
    stream
        .write_all(&[wire::greeting([3, 1], "NULL"), wire::command("READY", &properties)].concat())
        .unwrap();
    stream
}

fn filled(number: usize, size: usize) -> Vec<u8> {
    let mut bytes = vec![number as u8; size];
    bytes[size - 8..].copy_from_slice(&number.to_be_bytes());
    bytes
}

async fn join(binder: &Socket<impl Kind>, dialler: &Socket<impl Kind>) -> Place {
    let place = Place::shm();
    assert_eq!(binder.bind(&place).await.unwrap().to_string(), place.endpoint());
    dialler.connect(&place).unwrap();
    binder.wait_for_peers(1).await.unwrap();
    dialler.wait_for_peers(1).await.unwrap();
    place
}

async fn pipeline(options: Options) -> (Push, Pull, Place) {
    let (push, pull) = (Push::with_options(options.clone()), Pull::with_options(options));
    let place = join(&push, &pull).await;
    (push, pull, place)
}
