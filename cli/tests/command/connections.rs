//! The connections of `copy`: redialling, heartbeats, limits and keys.

use zestmq_tests::libzmq::{Libzmq, Socket};
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::{Place, frames};

use crate::process::{Folder, bound, connected, run, zestmq};

/// A bound socket whose process is killed when it is dropped.
async fn mortal(socket_type: &str, place: &Place) -> Socket {
    let socket = Libzmq::start().socket(socket_type).await;
    socket.bind(place).await;
    socket
}

#[test]
fn every_connecting_input_survives_a_restart() {
    run(async || {
        for (ours, theirs) in [("pull", "PUSH"), ("sub", "XPUB"), ("rep", "REQ")] {
            let place = Place::tcp();
            let mut copy = zestmq!("copy --from zmq://{place}?socket_type={ours} --to -");
            for life in ["first", "second"] {
                let peer = mortal(theirs, &place).await;
                if theirs == "XPUB" {
                    peer.recv().await;
                }
                peer.send([life]).await;
                assert_eq!(copy.line().await, life, "{ours}");
            }
        }
    });
}

#[test]
fn every_connecting_output_survives_a_restart() {
    run(async || {
        let outputs = [("push", "PULL"), ("pub&wait_for_subscribers=1", "SUB"), ("req", "REP")];
        for (ours, theirs) in outputs {
            let place = Place::tcp();
            let mut copy = zestmq!("copy -v --from - --to zmq://{place}?socket_type={ours}");
            for life in ["first", "second"] {
                copy.write(format!("{life}\n")).await;
                let peer = mortal(theirs, &place).await;
                if theirs == "SUB" {
                    peer.set("SUBSCRIBE", "").await;
                }
                // The REP dies without answering, so its request comes again.
                if (theirs, life) == ("REP", "second") {
                    assert_eq!(peer.recv().await, frames(["{}", "first"]));
                    peer.send(["[]"]).await;
                }
                assert_eq!(peer.recv().await.last().unwrap(), life.as_bytes(), "{ours}");
                drop(peer);
                copy.says("disconnected").await;
            }
        }
    });
}

#[test]
fn heartbeats_notice_a_dead_link() {
    run(async || {
        let place = Place::tcp();
        let _push = bound("PUSH", &place).await;
        let relay = Relay::to(&place).await;
        let mut copy = zestmq!("copy -v --from zmq://{}?heartbeat_ms=50 --to -", relay.endpoint());
        copy.says("ready").await;
        relay.set_both(Fault::Stall);
        copy.says("no heartbeat from the peer").await;
    });
}

#[test]
fn a_message_over_the_limit_is_never_lost_silently() {
    run(async || {
        let place = Place::tcp();
        let mut copy = zestmq!("copy --from zmq://{place}?bind=true&max_message_size=100 --to -");
        let push = connected("PUSH", &place).await;
        push.send([[b'x'; 101]]).await;
        assert!(copy.says("warning").await.contains("100"));

        let to = format!("zmq://{place}?max_message_size=100");
        let ended = zestmq!("copy --from - --to {to}").fed([b'x'; 101]).await.fails().await;
        ended.said("copied 0 records, dropped 1").said("too large");
    });
}

#[test]
fn curve_admits_the_listed_clients_only() {
    run(async || {
        let (place, keys, allowed) = (Place::tcp(), Folder::new(), Folder::new());
        let (server, client) = (keys.path("server"), allowed.path("client"));
        let server_key = zestmq!("keygen {server}").succeeds().await.stdout;
        zestmq!("keygen {client}").succeeds().await;
        let guard =
            format!("curve_secret_file={server}.key_secret&curve_allow={}", allowed.path(""));
        let mut copy = zestmq!("copy --from zmq://{place}?bind=true&{guard} --to -");

        let libzmq = Libzmq::start();
        let (stranger, (public, secret)) =
            (libzmq.socket("PUSH").await, libzmq.curve_keypair().await);
        stranger.set("CURVE_SERVERKEY", server_key.trim()).await;
        stranger.set("CURVE_PUBLICKEY", &public).await;
        stranger.set("CURVE_SECRETKEY", &secret).await;
        stranger.connect(&place).await;
        stranger.wait_for("HANDSHAKE_FAILED_AUTH").await;
        copy.says("not admitted").await;

        let keys = format!("curve_server_file={server}.key&curve_secret_file={client}.key_secret");
        zestmq!("copy --from - --to zmq://{place}?{keys}").fed("secret\n").await.succeeds().await;
        assert_eq!(copy.line().await, "secret");
    });
}
