//! The ways in which ZeroMQ libraries are known to fail their users, each as a test that zestmq
//! does not.

mod alignment;
mod cancellation;
mod closing;
mod destructors;
mod endpoints;
mod identities;
mod names;
mod reconnecting;
mod requests;
mod tails;
mod wakeups;

use std::time::Duration;

use zestmq::Options;

const ANY_PORT: &str = "tcp://127.0.0.1:0";

/// Options under which a test need not wait long for a redial.
fn eager() -> Options {
    Options::default()
        .redial_interval(Duration::from_millis(1))
        .redial_max(Duration::from_millis(8))
}

/// Options under which every queue fills at once.
fn cramped() -> Options {
    eager().send_hwm(1).recv_hwm(1)
}
