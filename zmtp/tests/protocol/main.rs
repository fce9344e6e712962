//! The protocol, tested by stepping two ends. Interoperation with libzmq is tested in `tests/`.

mod codec;
mod ends;
mod handshake;
mod heartbeat;
mod secrecy;

use zestmq_zmtp::Header;

/// A plain frame, as a peer would write it.
fn frame(more: bool, command: bool, body: &[u8]) -> Vec<u8> {
    let mut wire = Vec::new();
    Header { more, command, size: body.len() as u64 }.write(&mut wire);
    wire.extend_from_slice(body);
    wire
}

fn command(body: &[u8]) -> Vec<u8> {
    frame(false, true, body)
}

fn greeting(minor: u8, mechanism: &str) -> Vec<u8> {
    let mut wire = [b"\xff\0\0\0\0\0\0\0\x01\x7f\x03", &[minor][..], mechanism.as_bytes()].concat();
    wire.resize(64, 0);
    wire
}
