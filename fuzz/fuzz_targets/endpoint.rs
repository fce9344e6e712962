//! Any text as an endpoint: it is refused with a message, or prints as something that parses to it.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_transport::Endpoint;

fuzz_target!(|input: &[u8]| {
    let Some((&scheme, address)) = input.split_first() else { return };
    let schemes = ["", "tcp://", "ipc://", "inproc://", "ws://", "wss://", "tls://", "udp://"];
    let scheme = schemes[usize::from(scheme) % schemes.len()];
    match format!("{scheme}{}", String::from_utf8_lossy(address)).parse::<Endpoint>() {
        Ok(endpoint) => {
            assert_eq!(endpoint.to_string().parse().ok(), Some(endpoint));
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
