//! What can be sent, and what errors turn into.

use std::error::Error;
use std::io::{self, ErrorKind};

use zestmq::blocking::{Pull, Push};
use zestmq::{AttachError, Bytes, Message, RecvError};
use zestmq_tests::{ANY_PORT, Place, frames};

#[test]
#[expect(clippy::needless_borrows_for_generic_args, reason = "these forms must compile")]
fn frames_are_sent_in_any_container() -> io::Result<()> {
    let (push, pull) = (Push::new(), Pull::new());
    push.connect(pull.bind(Place::inproc())?)?;
    let parts = vec![Bytes::from("id"), Bytes::new(), Bytes::from("body")];
    push.send((&parts[0], "", String::from("body")))?;
    push.send(parts.clone())?;
    push.send(&parts[..])?;
    push.send(&["id", "", "body"][..])?;
    push.send(&Message::from(parts.clone()))?;
    for _ in 0..5 {
        let message = pull.recv()?;
        assert_eq!(frames(&message), frames(&parts));
        assert_eq!(Vec::from_iter(message), parts);
    }
    push.send(&b"bytes"[..])?;
    assert_eq!(pull.recv()?.len(), 1);
    push.send(&[])?;
    push.send(&Vec::new())?;
    assert_eq!([pull.recv()?, pull.recv()?], [Message::from(&[]), Message::from("")]);
    Ok(())
}

#[test]
fn errors_keep_their_kind_and_their_source() {
    let pull = Pull::new();
    let error = Pull::new().bind(pull.bind(ANY_PORT).unwrap()).unwrap_err();
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), ErrorKind::AddrInUse);

    let error = io::Error::from(error);
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(
        error.to_string().contains("tcp://127.0.0.1:") && error.downcast::<AttachError>().is_ok()
    );
    assert_eq!(io::Error::from(RecvError::Empty).kind(), ErrorKind::WouldBlock);
    assert_eq!(
        io::Error::from(pull.connect("nonsense").unwrap_err()).kind(),
        ErrorKind::InvalidInput
    );
}
