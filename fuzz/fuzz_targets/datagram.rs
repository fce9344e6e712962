//! A RADIO's datagram: whatever parses is written back as it came.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_zmtp::datagram;

fuzz_target!(|input: &[u8]| {
    if let Some((group, body)) = datagram::parse(input) {
        let mut written = Vec::new();
        datagram::write(group, body, &mut written).unwrap();
        assert_eq!(written, input);
    }
});
