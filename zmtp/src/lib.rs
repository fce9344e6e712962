//! ZMTP 3.1, 3.0 and 2.0, the ZeroMQ wire protocol, with no I/O and no clock.
//!
//! A connection starts as a [`Handshake`], which ends in a [`Session`]: an [`Encoder`] for what
//! goes out and a [`Decoder`] for what comes in. [`Heartbeat`] says when to ping and when to give
//! up. Applications want the `zestmq` crate, which drives all this over real sockets.
#![forbid(unsafe_code)]

pub mod calls;
mod command;
#[cfg(feature = "curve")]
mod curve;
pub mod datagram;
mod decoder;
mod encoder;
mod error;
mod exchange;
mod extension;
mod greeting;
mod handshake;
mod header;
mod heartbeat;
mod limits;
mod mechanism;
mod metadata;
mod null;
mod plain;
mod resume;
mod session;
mod shm;
mod socket_type;
mod zmtp2;
#[cfg(feature = "ws")]
pub mod zws;

pub use command::Command;
#[cfg(feature = "curve")]
pub use curve::{KeyError, PublicKey, SecretKey};
pub use decoder::{Decoder, Item};
pub use encoder::Encoder;
pub use error::Error;
pub use extension::Extension;
pub use handshake::Handshake;
pub use header::Header;
pub use heartbeat::{Beat, Heartbeat};
pub use limits::{Limit, Limits};
pub use mechanism::{Credentials, Login, LoginError, Mechanism};
pub use metadata::Metadata;
pub use resume::{Ack, Resume, Resumed, SessionCommand, SessionName};
pub use session::{Config, Progress, Session};
pub use shm::ShmCommand;
pub use socket_type::SocketType;
