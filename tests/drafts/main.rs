//! libzmq's draft sockets, STREAM, and UDP.

mod groups;
mod multicast;
mod sockets;
mod udp;
