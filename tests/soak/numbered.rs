//! Messages that say who sent them and when, and whose every byte can be checked.

use zestmq_tests::{Frames, payload};

/// The `number`th message of `source`: a label, then up to three frames. Their sizes lie on both
/// sides of every size at which the engine copies, shares or reads differently.
pub fn numbered(source: u32, number: u32) -> Frames {
    let label = u64::from(source) << 32 | u64::from(number);
    let mut random = fastrand::Rng::with_seed(label);
    let mut frames = vec![label.to_be_bytes().to_vec()];
    for _ in 0..random.u8(..4) {
        let largest = match random.u8(..200) {
            0 => 400_000,
            1..20 => 20_000,
            20..80 => 600,
            _ => 40,
        };
        frames.push(payload(random.usize(..largest)));
    }
    frames
}

/// The source and the number of a message. Panics unless it is whole and unaltered.
pub fn identify(frames: &[Vec<u8>]) -> (u32, u32) {
    let label = u64::from_be_bytes(frames[0][..].try_into().expect("a label"));
    let (source, number) = ((label >> 32) as u32, label as u32);
    assert!(frames == numbered(source, number), "message {number} of {source} is damaged");
    (source, number)
}
