//! A ZMTP peer that does only what it is told, and shares no code with zestmq's codec.
//!
//! The functions build bytes, valid or not; [`Wire`] writes them and reads what comes back.

use std::fmt::Display;
use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use crate::Frames;
use crate::net::{self, Acceptor, Link};

/// The flag of a frame that is not its message's last.
pub const MORE: u8 = 1;
/// The flag of a frame whose size takes eight bytes.
pub const LONG: u8 = 2;
/// The flag of a command.
pub const COMMAND: u8 = 4;

/// A 64-byte greeting, for example `greeting([3, 1], "NULL")`.
pub fn greeting(version: [u8; 2], mechanism: &str) -> Vec<u8> {
    let mut bytes = [&b"\xFF\0\0\0\0\0\0\0\0\x7F"[..], &version, mechanism.as_bytes()].concat();
    bytes.resize(64, 0);
    bytes
}

/// One frame. [`LONG`] is added when the body needs it.
pub fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    match u8::try_from(body.len()) {
        Ok(size) if flags & LONG == 0 => [&[flags, size], body].concat(),
        _ => [&[flags | LONG][..], &(body.len() as u64).to_be_bytes(), body].concat(),
    }
}

/// The start of a long frame that claims `size` bytes.
pub fn header(flags: u8, size: u64) -> Vec<u8> {
    [&[flags | LONG][..], &size.to_be_bytes()].concat()
}

/// A whole message.
pub fn message(parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut parts = parts.into_iter().peekable();
    let mut bytes = Vec::new();
    while let Some(part) = parts.next() {
        bytes.extend(frame(if parts.peek().is_some() { MORE } else { 0 }, part.as_ref()));
    }
    bytes
}

/// A command frame.
pub fn command(name: &str, data: &[u8]) -> Vec<u8> {
    frame(COMMAND, &Frame::command(name, data).body)
}

/// Metadata, as READY and INITIATE carry it.
pub fn properties(pairs: &[(&str, &[u8])]) -> Vec<u8> {
    let encode = |&(name, value): &(&str, &[u8])| {
        [&[name.len() as u8], name.as_bytes(), &(value.len() as u32).to_be_bytes(), value].concat()
    };
    pairs.iter().flat_map(encode).collect()
}

/// The READY command of an anonymous socket.
pub fn ready(socket_type: &str) -> Vec<u8> {
    command("READY", &properties(&[("Socket-Type", socket_type.as_bytes())]))
}

/// A frame as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// Its flags, without [`LONG`].
    pub flags: u8,
    /// Its body.
    pub body: Vec<u8>,
}

impl Frame {
    /// The frame of a command, to compare with.
    pub fn command(name: &str, data: &[u8]) -> Self {
        Self { flags: COMMAND, body: [&[name.len() as u8], name.as_bytes(), data].concat() }
    }

    /// This frame's data, if it is the command `name`.
    pub fn data_of(&self, name: &str) -> Option<&[u8]> {
        let prefix = Self::command(name, b"").body;
        self.body.strip_prefix(&prefix[..]).filter(|_| self.flags == COMMAND)
    }
}

/// A plain listener.
#[derive(Debug)]
pub struct WireListener {
    acceptor: Acceptor,
    endpoint: String,
}

impl WireListener {
    /// Listens on a `tcp://` address, whose port may be 0, or on an `ipc://` path.
    pub async fn bind(endpoint: impl Display) -> Self {
        let (acceptor, endpoint) = Acceptor::bind(&endpoint.to_string()).await;
        Self { acceptor, endpoint }
    }

    /// Where to connect.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The next connection, on which nothing has been read or written.
    pub async fn accept(&self) -> Wire {
        Wire(BufReader::new(self.acceptor.accept().await))
    }
}

/// A plain connection. Dropping it closes it.
#[derive(Debug)]
pub struct Wire(BufReader<Box<dyn Link>>);

impl Wire {
    /// Connects to a bound endpoint, and says nothing yet.
    pub async fn connect(endpoint: impl Display) -> Self {
        Self(BufReader::new(net::connect(&endpoint.to_string()).await.unwrap()))
    }

    /// Completes a ZMTP 3.1 NULL handshake as an anonymous socket of this type.
    pub async fn handshake(self, socket_type: &str) -> Self {
        self.handshake_with([3, 1], &ready(socket_type)).await
    }

    /// Completes a NULL handshake with this version and this READY command.
    pub async fn handshake_with(mut self, version: [u8; 2], ready: &[u8]) -> Self {
        self.write(&greeting(version, "NULL")).await;
        assert_eq!(self.read(64).await[9..32], greeting([3, 1], "NULL")[9..32]);
        self.write(ready).await;
        let answer = self.read_frame().await;
        assert!(answer.data_of("READY").is_some(), "expected READY, got {answer:?}");
        self
    }

    /// Writes all of `bytes`.
    pub async fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes).await.unwrap();
    }

    /// Writes all of `bytes` to a peer that may hang up.
    pub async fn try_write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }

    /// Ends the sending direction.
    pub async fn shutdown(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads exactly `size` bytes.
    pub async fn read(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).await.expect("the peer hung up");
        bytes
    }

    /// Reads one frame, command or not.
    pub async fn read_frame(&mut self) -> Frame {
        let flags = self.read(1).await[0];
        let size = self.read(if flags & LONG == 0 { 1 } else { 8 }).await;
        let size = size.iter().fold(0, |size, &byte| size << 8 | usize::from(byte));
        Frame { flags: flags & !LONG, body: self.read(size).await }
    }

    /// Reads one message. A command in its place fails the test.
    pub async fn recv(&mut self) -> Frames {
        let mut parts = Vec::new();
        loop {
            let frame = self.read_frame().await;
            assert!(frame.flags <= MORE, "expected a message, got {frame:?}");
            parts.push(frame.body);
            if frame.flags != MORE {
                return parts;
            }
        }
    }

    /// Waits until the peer closes or resets the connection, and returns what it sent until then.
    pub async fn closed(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut rest).await {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
        }
        rest
    }
}
