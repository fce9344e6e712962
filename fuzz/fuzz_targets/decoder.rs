//! Any bytes after a handshake: however they are split they decode alike, and within the limits.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_fuzz::{Delivery, connected};
use zestmq_zmtp::{Limits, Mechanism};

fuzz_target!(|input: &[u8]| {
    let &[chunk, message_size, frame_size, frames, ref stream @ ..] = input else { return };
    let size = |byte| if byte == u8::MAX { u64::MAX } else { 2 * u64::from(byte) };
    let limits = Limits {
        message_size: size(message_size),
        frame_size: size(frame_size),
        frames: frames.into(),
        handshake_size: 64,
    };
    let [whole, split] = [usize::MAX, usize::from(chunk) + 1].map(|chunk| {
        let (_, mut end) = connected((Mechanism::Null, Mechanism::Null), limits);
        stream.chunks(chunk).for_each(|bytes| end.feed(bytes));
        (end.delivered, end.error)
    });
    assert_eq!(whole, split);
    for delivery in whole.0 {
        if let Delivery::Message(frames) = delivery {
            assert!(frames.len() <= limits.frames);
            assert!(frames.iter().all(|frame| frame.len() as u64 <= limits.frame_size));
            assert!(frames.concat().len() as u64 <= limits.message_size);
        }
    }
});
