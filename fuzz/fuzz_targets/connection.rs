//! Any bytes to either end of each mechanism, from any point of an honest handshake onwards.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use zestmq_fuzz::{End, config, mechanisms};
use zestmq_zmtp::Mechanism;

static MECHANISMS: LazyLock<[(Mechanism, Mechanism); 3]> = LazyLock::new(mechanisms);

fuzz_target!(|input: &[u8]| {
    let &[setup, honest_turns, chunk, ref stream @ ..] = input else { return };
    let (client, server) = MECHANISMS[usize::from(setup % 3)].clone();
    let (ours, theirs) = if setup & 0x80 == 0 { (client, server) } else { (server, client) };
    let is_curve = ours.name() == "CURVE";
    let (mut end, mut peer) = (End::new(config(ours)), End::new(config(theirs)));
    end.verdict = if setup & 0x40 == 0 { 200 } else { 400 };
    for _ in 0..honest_turns % 5 {
        end.feed(&peer.take());
        peer.feed(&end.take());
    }

    let was_done = end.session.is_some();
    stream.chunks(usize::from(chunk) + 1).for_each(|bytes| end.feed(bytes));
    if is_curve {
        assert!(end.session.is_some() == was_done && end.delivered.is_empty(), "no key was needed");
    }
    if end.verdict != 200 && end.credentials.is_some() {
        assert!(end.session.is_none(), "a refused peer got in");
    }
    if let Some(error) = end.error {
        assert!(!error.to_string().contains(char::is_control), "unsafe to log");
    }
});
