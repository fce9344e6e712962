//! Binding and dialling: addresses, names, listeners, TCP options and UDP.

mod addresses;
mod forms;
#[cfg(target_os = "linux")]
mod multicast;
mod names;
mod options;
#[cfg(target_os = "linux")]
mod tcp_options;
mod udp;
