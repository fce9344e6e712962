//! What the unit tests share.

use std::sync::LazyLock;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::Message;
use crate::report::load::Load;
use crate::tuning::{CHUNK, SHARE_FROM, SLICE_FROM};

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Bytes that differ with `serial` and with their position.
pub fn numbered_bytes(serial: usize, size: usize) -> Bytes {
    static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
        let mut noise = vec![0; 2 * CHUNK];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        noise.into()
    });
    NOISE.slice(serial..serial + size)
}

/// Its frames have sizes on both sides of each at which they are held differently.
pub fn message() -> impl Strategy<Value = Message> {
    let small = select(vec![0, 1, 30, 94, 95, 255, 256]);
    let large = select(vec![SHARE_FROM - 1, SHARE_FROM, SLICE_FROM, CHUNK + 1]);
    let frame = (0..1000_usize, prop_oneof![6 => small, 1 => large]);
    vec(frame.prop_map(|(serial, size)| numbered_bytes(serial, size)), 1..4).prop_map(Message::from)
}

pub fn load_of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Load {
    messages.into_iter().fold(Load::default(), |total, message| {
        let headers: usize = message.frames().map(|it| if it.len() < 256 { 2 } else { 9 }).sum();
        let payload = message.byte_len();
        total + Load { messages: 1, payload, wire: payload + headers }
    })
}
