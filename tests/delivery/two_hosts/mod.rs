//! Two network namespaces, and a cable between them that loses packets. Needs iproute2 and nftables.

mod hosts;
#[path = "../../soak/node.rs"]
#[expect(dead_code, reason = "only one-way sockets are used here")]
mod node;
#[path = "../../soak/numbered.rs"]
mod numbered;
mod sessions;
mod with_libzmq;
