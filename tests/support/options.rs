//! Options that bring about what a test needs.

use std::time::Duration;

use zestmq::Options;
use zestmq::security::{AllowAny, SecretKey, Security};

use crate::KIB;

/// Options under which a test need not wait long for a redial.
pub fn eager() -> Options {
    Options::default()
        .redial_interval(Duration::from_millis(1))
        .redial_max(Duration::from_millis(8))
}

/// Options under which the socket's own queues fill at once.
pub fn cramped() -> Options {
    eager().send_hwm(1).recv_hwm(1)
}

/// Options under which a few large messages fill every queue, the kernel's included.
pub fn clogged() -> Options {
    Options::default().send_hwm(1).recv_hwm(1).send_buffer(4096).recv_buffer(4096)
}

/// Both high-water marks at `messages`, and redials that keep no test waiting.
pub fn hwm(messages: usize) -> Options {
    let options = Options::default().send_hwm(messages).recv_hwm(messages);
    options.redial_interval(Duration::from_millis(1)).redial_max(Duration::from_millis(20))
}

/// Kernel buffers that a few messages fill.
pub fn narrow(options: Options) -> Options {
    options.send_buffer(16 * KIB).recv_buffer(16 * KIB)
}

/// CURVE with new keys: a server that admits anyone, and then a client of it.
pub fn curve_pair() -> [Security; 2] {
    let key = SecretKey::generate();
    let client = Security::curve_client(key.public_key(), SecretKey::generate());
    [Security::curve_server(key, AllowAny), client]
}
