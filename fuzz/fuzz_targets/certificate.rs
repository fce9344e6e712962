//! Any text as a certificate: it is refused, or yields a key that it really contains, whatever its
//! line ends.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq::security::Certificate;

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let Ok(certificate) = text.parse::<Certificate>() else { return };
    match certificate.secret_key() {
        Some(secret_key) => assert!(text.contains(&*secret_key.to_z85())),
        None => assert!(text.contains(&certificate.public_key().to_string())),
    }
    let from_windows: Certificate = text.replace('\n', "\r\n").parse().unwrap();
    assert_eq!(from_windows.public_key(), certificate.public_key());
});
