//! The command over TLS, WebSocket and UDP, and `cat` on the draft sockets.

use tokio::net::UdpSocket;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::tls::Authority;
use zestmq_tests::wire::Wire;
use zestmq_tests::{Place, frames};

use crate::process::{Folder, run, zestmq};

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
fn cat_speaks_each_draft_type_to_libzmq() {
    run(async || {
        let libzmq = Libzmq::with_drafts();
        for (ours, theirs) in [("client", "SERVER"), ("channel", "CHANNEL"), ("peer", "PEER")] {
            let (place, peer) = (Place::over_tcp("ws"), libzmq.socket(theirs).await);
            peer.bind(&place).await;
            let cat = zestmq!("cat {ours} -c {place} --send ping -n 1");
            assert_eq!(peer.recv().await, frames(["ping"]));
            peer.send(["pong"]).await;
            assert!(cat.succeeds().await.stdout.ends_with("pong\n"));
        }
        for (ours, theirs, line) in
            [("scatter", "GATHER", "a"), ("radio --wait-for-subscribers 1", "DISH", "tv\ta")]
        {
            let (place, peer) = (Place::tcp(), libzmq.socket(theirs).await);
            if theirs == "DISH" {
                peer.join("tv").await;
            }
            peer.bind(&place).await;
            let cat = zestmq!("cat {ours} -c {place}").fed(line).await;
            assert_eq!(peer.recv().await, frames(line.split('\t')));
            cat.succeeds().await;
        }
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
fn a_server_names_its_clients() {
    run(async || {
        let (place, client) = (Place::tcp(), Libzmq::with_drafts().socket("CLIENT").await);
        let mut cat = zestmq!("cat server -b {place}");
        client.connect(&place).await;
        client.send(["hello"]).await;
        let line = cat.line().await;
        cat.write(line.trim_end().replace("hello", "welcome\n")).await;
        assert_eq!(client.recv().await, frames(["welcome"]));
        cat.write("#0\tlost\n").await;
        cat.fails().await.said("no peer has the id #0");
    });
}

#[test]
fn an_echo_outlasts_what_it_cannot_send() {
    run(async || {
        let mut cat = zestmq!("cat dgram -b udp://127.0.0.1:0 --echo -n 2");
        let said = cat.says("listening").await;
        let address = &said[said.find("127.").unwrap()..said.find(": listening").unwrap()];
        let (peer, mut echo) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 2]);
        for datagram in [&[b'a'; 9000][..], b"b"] {
            peer.send_to(datagram, address).await.unwrap();
        }
        assert_eq!((peer.recv(&mut echo).await.unwrap(), echo[0]), (1, b'b'));
        cat.succeeds().await.said("1 message not echoed");

        let (place, client) = (Place::tcp(), zestmq::Client::new());
        let cat = zestmq!("cat server -b {place} --echo -n 1");
        client.connect(&place).unwrap();
        client.send("a").await.unwrap();
        assert_eq!(&client.recv().await.unwrap()[0], b"a");
        _ = client.close().await;
        cat.succeeds().await;
    });
}

#[test]
fn a_dish_hears_a_radio_over_udp() {
    run(async || {
        let mut dish = zestmq!("cat dish -b udp://127.0.0.1:0 --join tv -n 1");
        let said = dish.says("listening").await;
        let endpoint = &said[said.find("udp://").unwrap()..said.find(": listening").unwrap()];
        zestmq!("cat radio -c {endpoint}").fed("other\tno\ntv\tyes\n").await.succeeds().await;
        assert_eq!(dish.succeeds().await.stdout, "tv\tyes\n");
        zestmq!("cat radio -c {endpoint}").fed("tv\ta\tb").await.fails().await.said("multipart");
        zestmq!("cat radio -c {endpoint} --send tv").fails().await.said("two frames");
        zestmq!("cat radio -c {endpoint} --heartbeat-ms 5").fails().await.said("no heartbeats");
        zestmq!("cat dish -b udp://127.0.0.1:0").fails().await.said("--join");
    });
}

#[test]
fn a_replay_over_udp_waits_for_no_subscription() {
    run(async || {
        let mut record = zestmq!("record dish -b udp://127.0.0.1:0 --join tv -n 1");
        let said = record.says("listening").await;
        let endpoint = &said[said.find("udp://").unwrap()..said.find(": listening").unwrap()];
        zestmq!("cat radio -c {endpoint}").fed("tv\tagain\n").await.succeeds().await;
        let recording = record.succeeds().await.stdout;

        let dish = zestmq::Dish::new();
        dish.join("tv").unwrap();
        let endpoint = dish.bind("udp://127.0.0.1:0").await.unwrap();
        zestmq!("replay radio -c {endpoint}").fed(recording).await.succeeds().await;
        assert_eq!(zestmq_tests::recv(&dish).await, frames(["tv", "again"]));
    });
}

#[test]
fn an_unknown_host_gets_a_warning() {
    run(async || {
        // The empty label makes the resolver give up without asking a server.
        zestmq!("cat pull -c tcp://no..such:5555").says("no host named no..such").await;
    });
}

#[test]
fn pem_files_secure_cat_and_copy() {
    run(async || {
        let (folder, authority) = (Folder::new(), Authority::named("ours"));
        let (server, client) = (authority.issue("example.org"), authority.issue("client"));
        let as_windows_saves = |text: &str| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        let ca = folder.file("ca.pem", as_windows_saves(&authority.pem()));
        let (cert, key) = (
            folder.file("cert.pem", &server.certificate),
            folder.file("key.pem", as_windows_saves(&server.key)),
        );
        let both = folder.file("both.pem", client.key + &client.certificate);
        for place in [Place::over_tcp("tls"), Place::over_tcp("wss")] {
            let pull = zestmq!(
                "cat pull -b {place} -n 1 --tls-cert-file {cert} --tls-key-file {key} --tls-ca-file {ca}"
            );
            zestmq!("cat push -c {place} --send a --tls-ca-file {ca}")
                .says("issue it again with this one in subjectAltName")
                .await;
            let fields =
                format!("format=raw&tls_ca_file={ca}&tls_cert_file={both}&tls_name=example.org");
            zestmq!("copy --from - --to zmq://{place}?{fields}")
                .fed("secret\n")
                .await
                .succeeds()
                .await;
            assert_eq!(pull.succeeds().await.stdout, "secret\n");
        }
        for (flags, cause) in [
            ("-b tls://127.0.0.1:0".into(), "give tls_cert_file"),
            (
                format!("-b tls://127.0.0.1:0 --tls-cert-file {cert}"),
                "cert.pem has no unencrypted private key",
            ),
            (
                format!("-b tls://127.0.0.1:0 --tls-cert-file {cert} --tls-key-file {both}"),
                "both.pem does not have the key of the first certificate in",
            ),
            (format!("-c tls://127.0.0.1:9 --tls-ca-file {key}"), "key.pem has no certificate"),
            (
                format!("-b wss://127.0.0.1:0 --tls-cert-file {both} --tls-ca-file {key}"),
                "key.pem has no certificate",
            ),
            (format!("-b tcp://127.0.0.1:0 --tls-cert-file {both}"), "no endpoint is tls://"),
            ("-b tcp://127.0.0.1:0 --allow-origin *".into(), "for a ws://"),
            ("-b ws://127.0.0.1:0 --allow-origin example.org".into(), "like https://example.org"),
            (
                "-b ws://127.0.0.1:0 --allow-origin https://*.a.org".into(),
                "like https://example.org",
            ),
        ] {
            zestmq!("cat pull {flags}").fails().await.said(cause);
        }
    });
}

#[test]
fn a_route_that_leaves_its_authority_empty_is_refused() {
    run(async || {
        let (folder, server) = (Folder::new(), Authority::named("ours").issue("example.org"));
        let both = folder.file("both.pem", server.key + &server.certificate);
        let fields = format!("url: 'tls://127.0.0.1:0', bind: true, tls_cert_file: '{both}'");
        let route = format!(
            "input: {{zeromq: {{{fields}, tls_ca_file: }}}}\noutput: {{file: {{path: '-'}}}}"
        );
        let route = folder.file("route.yaml", route);
        zestmq!("copy --config {route} --count 0").fails().await.said("`tls_ca_file` is empty");
    });
}

#[test]
fn other_sites_pages_are_refused_until_allowed() {
    run(async || {
        for (flags, status) in [("", "403"), (" --allow-origin https://a.org,https://b.org", "101")]
        {
            let place = Place::over_tcp("ws");
            let mut cat = zestmq!("cat pub -v -b {place}{flags}");
            cat.says("listening").await;
            let mut page = Wire::connect(place.beneath()).await;
            page.write(b"GET /feed HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nOrigin: https://b.org\r\n\
                Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: ZWS2.0\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n").await;
            assert_eq!(&page.read(12).await[9..], status.as_bytes());
        }
    });
}
