//! WebSocket frames: any split unwraps alike, and whatever is wrapped comes back.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_zmtp::zws::{Unwrapper, Wrapper};
use zestmq_zmtp::{Header, Limit};

const MOST: u64 = 300;

/// The ZMTP bytes, the pings, and whether there was a fault.
fn unwrap(is_client: bool, stream: &[u8], chunk: usize) -> (Vec<u8>, Vec<Vec<u8>>, bool) {
    let (mut unwrapper, mut zmtp, mut pings) = (Unwrapper::new(is_client), Vec::new(), Vec::new());
    unwrapper.hold_up_to(MOST, Limit::FrameSize(MOST));
    let mut feed = |part| unwrapper.feed(part, &mut zmtp, |ping| pings.push(ping.to_vec()));
    let failed = stream.chunks(chunk).any(|part| feed(part).is_err());
    (zmtp, pings, failed)
}

fuzz_target!(|input: &[u8]| {
    let &[setup, chunk, ref stream @ ..] = input else { return };
    let (is_client, more, chunk) = (setup & 1 != 0, setup & 2 != 0, usize::from(chunk) + 1);
    assert_eq!(unwrap(is_client, stream, chunk), unwrap(is_client, stream, usize::MAX));

    let (mut wrapped, mut expected) = (Vec::new(), Vec::new());
    Wrapper::new(!is_client).frame(stream, more, &mut wrapped);
    Header { more, command: false, size: stream.len() as u64 }.write(&mut expected);
    expected.extend(stream);
    assert_eq!(unwrap(is_client, &wrapped, chunk), (expected, vec![], false));
});
