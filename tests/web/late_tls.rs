//! A TLS configuration that is set after the bind.

use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::both_flavours;
use zestmq_tests::events::{disconnected, handshake_failed};

use crate::tls_options;

both_flavours!(a_bind_for_anyone_takes_it, a_bind_that_demands_certificates_goes_on_doing_so);

async fn a_bind_for_anyone_takes_it() {
    for has_early_peer in [false, true] {
        let (authority, server, options) = tls_options();
        let (pull, anonymous) = (Pull::with_options(options.clone()), Push::with_options(options));
        let (mut events, endpoint) = (pull.events(), pull.bind("tls://127.0.0.1:0").await.unwrap());
        if has_early_peer {
            anonymous.connect(&endpoint).unwrap();
            pull.wait_for_peers(1).await.unwrap();
        }
        pull.update_options(|it| it.tls_server(server.server(Some(&authority))));
        match has_early_peer {
            true => assert!(matches!(disconnected(&mut events).await, Cause::Revoked)),
            false => anonymous.connect(&endpoint).unwrap(),
        }
        anonymous.send("anonymous").await.unwrap();
        while !matches!(handshake_failed(&mut events).await, Cause::Tls(_)) {}

        let identity = authority.client(Some(&authority.issue("client")));
        let known = Push::with_options(Options::default().tls_client(identity));
        known.connect(&endpoint).unwrap();
        known.send("known").await.unwrap();
        assert_eq!(&pull.recv().await.unwrap()[0], b"known");
    }
}

async fn a_bind_that_demands_certificates_goes_on_doing_so() {
    let (authority, server, options) = tls_options();
    let pull = Pull::with_options(options.clone().tls_server(server.server(Some(&authority))));
    let (mut events, endpoint) = (pull.events(), pull.bind("tls://127.0.0.1:0").await.unwrap());
    pull.update_options(|it| it.tls_server(server.server(None)));
    let anonymous = Push::with_options(options);
    anonymous.connect(endpoint).unwrap();
    for _ in 0..2 {
        assert!(matches!(handshake_failed(&mut events).await, Cause::Tls(_)));
    }
}
