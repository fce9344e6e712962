//! Whatever a peer writes into a ring's memory, its ends stay within their buffers and do not panic.
#![no_main]

use std::fs::File;
use std::io::IoSlice;
use std::os::unix::fs::FileExt;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use zestmq_shm::{Consumer, Producer, RING_CAPACITY, Ring};

#[derive(Arbitrary, Debug)]
enum Step {
    Write(u32),
    Read(u32),
    Rest,
    /// Overwrites one of the words that the ends tell each other.
    Scribble(u8, u64),
    /// The same with a value that may be possible.
    Nudge(u8, u32),
}

fn byte_at(position: usize) -> u8 {
    (position % 251) as u8
}

fuzz_target!(|input: (u32, Vec<Step>)| {
    let (ring, file) = Ring::new().unwrap();
    let mut consumer = Consumer::new(Ring::open(&file).unwrap());
    let (mut producer, file) = (Producer::begin(ring, 0, input.0 as usize), File::from(file));
    let (mut written, mut read, mut is_honest) = (0, 0, true);
    let size = |size| size as usize % (2 * RING_CAPACITY);
    for step in input.1.into_iter().take(32) {
        let (word, value) = match step {
            Step::Scribble(word, value) => (word, value),
            Step::Nudge(word, value) => (word, size(value) as u64),
            Step::Rest => {
                producer.rest();
                continue;
            }
            Step::Write(length) => {
                let bytes = Vec::from_iter((written..written + size(length)).map(byte_at));
                let outcome = producer.write(&[IoSlice::new(&bytes)], || ());
                assert!(outcome.as_ref().map_or(!is_honest, |&taken| taken <= bytes.len()));
                written += outcome.unwrap_or(0);
                _ = (producer.watch(), producer.can_write());
                continue;
            }
            Step::Read(limit) => {
                let mut buffer = Vec::with_capacity(size(limit));
                let outcome = consumer.read(&mut buffer, size(limit), || ());
                assert!(outcome.map_or(!is_honest, |it| it == buffer.len() && it <= size(limit)));
                assert!(!is_honest || buffer.iter().zip(read..).all(|(it, at)| *it == byte_at(at)));
                read += buffer.len();
                consumer.watch();
                continue;
            }
        };
        file.write_all_at(&value.to_ne_bytes(), u64::from(word % 10) * 128).unwrap();
        is_honest = false;
    }
});
