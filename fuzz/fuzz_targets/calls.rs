//! The messages of `rpc`: whatever parses is written back as it was.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_zmtp::calls::{Failure, FromClient, FromServer};

fuzz_target!(|input: &[u8]| {
    let Some((&head, body)) = input.split_first_chunk() else { return };
    if let Ok(said) = FromClient::parse(head, !body.is_empty()) {
        assert_eq!(said.head(), head);
    }
    if let Ok(said) = FromServer::parse(head, !body.is_empty()) {
        assert_eq!(said.head(), head);
    }
    if let Ok(failure) = Failure::parse(body) {
        assert_eq!(failure.frame(usize::MAX), body);
        let (most, cut) = (usize::from(head[0]).max(5), failure.frame(head[0].into()));
        assert!(cut.len() <= most && failure.text.starts_with(Failure::parse(&cut).unwrap().text));
    }
});
