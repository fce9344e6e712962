//! Endpoints, listening, dialling and byte streams for zestmq. This crate knows no ZMTP.
//!
//! An [`Endpoint`] is parsed without touching the network. [`Listener::bind`] and [`dial`] turn
//! one into [`Stream`]s, whose halves read and write independently. `inproc://` endpoints are
//! only parsed here: they carry no bytes. `udp://` ones become a `Udp`.
//!
//! Applications use the `zestmq` crate, which re-exports what they need from this one.

#![cfg_attr(not(windows), forbid(unsafe_code))]
#![deny(unsafe_code)]

mod address;
mod clock;
mod dial;
mod endpoint;
mod error;
mod host;
#[cfg_attr(unix, path = "ipc/unix.rs")]
#[cfg_attr(windows, path = "ipc/windows/mod.rs")]
mod ipc;
mod listener;
#[cfg(target_os = "linux")]
mod local;
mod offload;
mod private_file;
mod resolve;
mod settings;
mod socket;
#[cfg(feature = "socks")]
mod socks;
mod stream;
mod system;
mod tcp;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "udp")]
mod udp;
#[cfg_attr(not(target_os = "linux"), path = "no_watch.rs")]
mod watch;

pub use address::Address;
pub use clock::is_clock_paused;
pub use dial::dial;
pub use endpoint::Endpoint;
pub use error::{EndpointError, EndpointErrorKind};
pub use listener::Listener;
#[cfg(target_os = "linux")]
pub use local::Descriptors;
pub use offload::offload;
pub use private_file::create_private_file;
pub use settings::Settings;
#[cfg(feature = "socks")]
pub use socks::SocksProxy;
pub use stream::{ReadHalf, Stream, WriteHalf};
pub use system::OwnedSocket;
#[cfg(feature = "udp")]
pub use udp::{Multicast, Udp};
pub use watch::{Alarm, await_input};
