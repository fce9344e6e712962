//! Two honest ends, with the bytes between them edited. Under CURVE, what arrives must be a prefix
//! of what was sent.
#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use zestmq_fuzz::{Delivery, End, config, mechanisms};
use zestmq_zmtp::Mechanism;

static MECHANISMS: LazyLock<[(Mechanism, Mechanism); 3]> = LazyLock::new(mechanisms);

#[derive(Arbitrary, Debug)]
enum Edit {
    Flip {
        at: u16,
        mask: u8,
    },
    Cut {
        at: u16,
        length: u8,
    },
    /// Inserts bytes that either end sent before: a replay or a reflection.
    Repeat {
        at: u16,
        from: u16,
        length: u8,
    },
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>, history: &[u8]) {
        let span = |at: u16, length: u8, within: usize| {
            let start = usize::from(at) % (within + 1);
            start..within.min(start + usize::from(length))
        };
        let within = bytes.len();
        match *self {
            Self::Flip { at, mask } => {
                bytes[span(at, 1, within)].iter_mut().for_each(|b| *b ^= mask)
            }
            Self::Cut { at, length } => drop(bytes.drain(span(at, length, within))),
            Self::Repeat { at, from, length } => {
                let old = &history[span(from, length, history.len())];
                bytes.splice(span(at, 0, within), old.iter().copied());
            }
        }
    }
}

fuzz_target!(|input: (u8, Vec<(u8, Edit)>)| {
    const TURNS: u8 = 12;
    let (mechanism, edits) = input;
    let (client, server) = MECHANISMS[usize::from(mechanism % 3)].clone();
    let is_curve = client.name() == "CURVE";
    let mut ends = [End::new(config(client)), End::new(config(server))];
    let mut sent = [Vec::new(), Vec::new()];
    let mut history = Vec::new();
    for turn in 0..TURNS {
        let from = usize::from(turn % 2);
        if ends[from].session.is_some() {
            let message = vec![vec![turn], vec![], vec![turn; 300]];
            ends[from].send(&message);
            sent[from].push(Delivery::Message(message));
        }
        let mut bytes = ends[from].take();
        history.extend_from_slice(&bytes);
        for (_, edit) in edits.iter().filter(|(when, _)| when % TURNS == turn) {
            edit.apply(&mut bytes, &history);
        }
        ends[1 - from].feed(&bytes);
    }
    for (end, sent) in ends.iter().rev().zip(sent) {
        assert!(!is_curve || sent.starts_with(&end.delivered));
        assert!(!edits.is_empty() || (!sent.is_empty() && sent == end.delivered));
    }
});
