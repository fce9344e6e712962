//! WebSocket and TLS. `compat/suites/browsers` has the real browser.

mod bare;
mod late_tls;
mod resumption;
mod sealed_heartbeats;
mod tls;
mod websocket;

use zestmq::Options;
use zestmq_tests::tls::{Authority, Identity};

/// An authority, and options for binding as 127.0.0.1 and for trusting that.
fn tls_options() -> (Authority, Identity, Options) {
    let authority = Authority::named("trusted");
    let server = authority.issue("127.0.0.1");
    let options =
        Options::default().tls_server(server.server(None)).tls_client(authority.client(None));
    (authority, server, options)
}
