//! A browser, played byte by byte.

use std::time::Duration;

use zestmq::kind::Kind;
use zestmq::security::{AllowAny, Security};
use zestmq::{Cause, Events, Limit, Options, ProtocolError, Pub, Push, Radio, Router, Socket};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::wire::Wire;
use zestmq_tests::{Place, both_flavours, frames, payload, recv};

both_flavours!(
    fragments_are_joined_and_never_sent,
    only_listed_origins_get_in,
    a_bare_peer_never_passes_an_authenticator,
    a_wrong_request_is_answered_and_explained,
    faults_end_the_connection_after_what_came_before,
    a_close_is_echoed_and_sent,
    a_page_is_told_why_it_is_closed,
    the_stream_stays_open_until_the_page_has_closed_too,
    a_bind_for_every_page_takes_a_later_list,
    a_sender_holds_no_fragments_that_it_has_no_use_for,
    a_radio_exchanges_pings_with_a_page,
);

const FINAL: u8 = 0x80;
const BINARY: u8 = 2;

/// A masked frame.
fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 3, 4];
    let length = match payload.len() {
        short @ ..126 => vec![0x80 | short as u8],
        long => [&[0xff][..], &(long as u64).to_be_bytes()].concat(),
    };
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first].into_iter().chain(length).chain(mask).chain(masked).collect()
}

fn request(path: &str, protocol: &str, more: &str) -> String {
    format!(
        "GET {path} HTTP/1.1\r\nHost: example.org\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
         Sec-WebSocket-Protocol: {protocol}\r\n{more}\r\n"
    )
}

/// Returns the head of the response.
async fn ask(endpoint: &str, request: &str) -> (Wire, String) {
    let (mut wire, mut head) = (Wire::connect(endpoint).await, Vec::new());
    wire.write(request.as_bytes()).await;
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(wire.read(1).await);
    }
    (wire, String::from_utf8(head).unwrap())
}

/// A page that has exchanged routing ids with the socket.
async fn visit(socket: &Socket<impl Kind>) -> Wire {
    let port = socket.bind("ws://127.0.0.1:0/feed?a=1").await.unwrap().port().unwrap();
    let (mut page, _) =
        ask(&format!("tcp://127.0.0.1:{port}"), &request("/feed?a=1", "ZWS2.0", "")).await;
    page.write(&frame(FINAL | BINARY, b"\0")).await;
    assert_eq!(page.read(3).await, [FINAL | BINARY, 1, 0]);
    page
}

struct Site {
    router: Router,
    events: Events,
    place: Place,
}

impl Site {
    async fn with(options: Options) -> Self {
        let (router, place) = (Router::with_options(options), Place::over_tcp("ws"));
        let events = router.events();
        router.bind(&place).await.unwrap();
        Self { router, events, place }
    }

    async fn ask(&self, request: &str) -> (Wire, String) {
        ask(&self.place.beneath().to_string(), request).await
    }

    /// A page whose routing id is `page`, and which sends `early` right behind that.
    async fn page(&self, early: &[u8]) -> Wire {
        let (mut wire, head) = self.ask(&request("/feed?token=1", "chat, ZWS2.0", "")).await;
        // The answer to the sample key of RFC 6455.
        assert!(
            head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=") && head.contains(": ZWS2.0\r\n"),
            "{head}"
        );
        wire.write(&[&frame(FINAL | BINARY, b"\0page"), early].concat()).await;
        assert_eq!(wire.read(3).await, [FINAL | BINARY, 1, 0]);
        wire
    }
}

async fn fragments_are_joined_and_never_sent() {
    let (site, body) = (Site::with(Options::default()).await, payload(300_000));
    let fragments = [
        frame(BINARY, &[&[0], &body[..100_000]].concat()),
        frame(FINAL | 9, b"between"),
        frame(0, b""),
        frame(FINAL, &body[100_000..]),
    ];
    let mut page = site.page(&fragments.concat()).await;
    let message = site.router.recv().await.unwrap();
    assert!(message[0] == *b"page" && message[1] == body);
    assert_eq!(page.read(9).await, b"\x8a\x07between");
    site.router.send(message).await.unwrap();
    assert_eq!(
        page.read(11).await,
        [&[FINAL | BINARY, 127][..], &300_001_u64.to_be_bytes(), &[0]].concat()
    );
    assert!(page.read(300_000).await == body);
}

async fn only_listed_origins_get_in() {
    let listed = Options::default()
        .allowed_origins(["https://Example.org:443/".into(), "http://lab:*".into()]);
    for (options, allowed, refused) in [
        (
            Options::default(),
            &["http://localhost", "http://localhost:8000", "http://127.0.0.1:1", "http://[::1]:80"]
                [..],
            &[
                "http://example.org",
                "null",
                "",
                "http://localhost.example.org",
                "http://localhost:80@a",
                "file://",
            ][..],
        ),
        (
            listed,
            &["https://example.org", "http://lab:1"],
            &["http://example.org", "https://example.org:1", "http://localhost"],
        ),
        (Options::default().allowed_origins(["*".into()]), &["https://example.org", "null"], &[]),
    ] {
        let mut site = Site::with(options).await;
        for origin in refused.iter().chain(allowed) {
            let (_wire, head) =
                site.ask(&request("/feed", "ZWS2.0", &format!("Origin: {origin}\r\n"))).await;
            assert_eq!(
                &head[9..12],
                if allowed.contains(origin) { "101" } else { "403" },
                "{origin}"
            );
            if refused.contains(origin) {
                let cause = handshake_failed(&mut site.events).await;
                assert!(
                    matches!(cause, Cause::Protocol(ProtocolError::Origin(named)) if named == *origin)
                );
            }
        }
    }
}

async fn a_bare_peer_never_passes_an_authenticator() {
    for security in [Security::null(AllowAny), Security::plain_server(AllowAny)] {
        let protocol = format!("ZWS2.0/{}", security.mechanism_name());
        let mut site = Site::with(Options::default().security(security)).await;
        assert!(site.ask(&request("/feed", "ZWS2.0", "")).await.1.starts_with("HTTP/1.1 400"));
        handshake_failed(&mut site.events).await;

        let (mut wire, _) = site.ask(&request("/feed", &protocol, "")).await;
        wire.write(&frame(FINAL | BINARY, b"\0sneaked in").repeat(2)).await;
        assert!(matches!(
            handshake_failed(&mut site.events).await,
            Cause::Protocol(ProtocolError::Unexpected(_))
        ));
        assert_eq!(site.router.stats().received().messages(), 0);
    }
}

async fn a_wrong_request_is_answered_and_explained() {
    let mut site = Site::with(Options::default()).await;
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "a".repeat(32 * 1024 - 24));
    for (request, status, cause) in [
        (request("/other", "ZWS2.0", ""), "404", "/other"),
        (request("/feed", "chat", ""), "400", "not \"chat\""),
        ("GET /feed HTTP/1.1\r\nHost: a\r\n\r\n".into(), "400", "upgrade"),
        ("\x7f\0\0\0\0\0\0\0\x01".into(), "400", "upgrade failed"),
        (endless, "400", "32768 bytes"),
    ] {
        assert_eq!(&site.ask(&request).await.1[9..12], status);
        let said = handshake_failed(&mut site.events).await.to_string();
        assert!(said.contains(cause), "{said}");
    }
}

async fn faults_end_the_connection_after_what_came_before() {
    let mut site = Site::with(Options::default().max_message_size(100_000)).await;
    let (large, too_large) = (payload(60_000), Limit::MessageSize(100_000).to_string());
    for (fault, cause) in [
        (frame(FINAL | 1, b"text"), "text"),
        (frame(FINAL | BINARY, b""), "lacks its byte of flags"),
        (vec![FINAL | BINARY, 1, 0], "header"),
        (frame(FINAL | 0x40 | BINARY, b"\0"), "header"),
        (frame(FINAL | 3, b"\0"), "header"),
        (frame(FINAL, b"\0"), "fragment"),
        ([frame(BINARY, b"\0"), frame(FINAL | BINARY, b"\0")].concat(), "fragment"),
        (frame(9, b""), "control"),
        (frame(FINAL | 9, &[0; 126]), "control"),
        ([&[FINAL | BINARY, 0xff][..], &[0x7f; 8], &[0; 5]].concat(), &too_large),
        ([frame(BINARY, &large), frame(0, &large)].concat(), &too_large),
    ] {
        let mut page = site.page(&[]).await;
        let _refused = page.try_write(&[frame(FINAL | BINARY, b"\0before"), fault].concat()).await;
        let said = disconnected(&mut site.events).await.to_string();
        assert!(said.contains(cause), "{said}");
        assert_eq!(recv(&site.router).await, frames(["page", "before"]));
    }
}

async fn a_close_is_echoed_and_sent() {
    const CLOSE: [u8; 4] = [FINAL | 8, 2, 0x03, 0xe8];
    let mut site = Site::with(Options::default()).await;
    let mut page = site.page(&frame(FINAL | 8, &CLOSE[2..])).await;
    assert!(matches!(disconnected(&mut site.events).await, Cause::ClosedByPeer));
    assert_eq!(page.closed().await, CLOSE);

    let mut page = site.page(&frame(FINAL | BINARY, b"\0hello")).await;
    site.router.recv().await.unwrap();
    _ = site.router.close().await;
    assert_eq!(page.closed().await, CLOSE);
}

async fn a_page_is_told_why_it_is_closed() {
    async fn assert_told(mut page: Wire, status: u16, reason: &str) {
        let close = page.closed().await;
        assert_eq!(
            close[..4],
            [&[FINAL | 8, close.len() as u8 - 2][..], &status.to_be_bytes()].concat()
        );
        let said = str::from_utf8(&close[4..]).unwrap();
        assert!(said.contains(reason), "{said}");
    }
    let site = Site::with(Options::default().max_message_size(1000)).await;
    assert_told(site.page(&frame(FINAL | 1, b"text")).await, 1002, "text where binary").await;
    // The frame must not be lost to the reset that unread input would cause.
    assert_told(site.page(&frame(FINAL | BINARY, &payload(1 << 20))).await, 1009, "1000").await;

    let (mut early, _) = site.ask(&request("/feed", "ZWS2.0", "")).await;
    early.write(&frame(FINAL | 1, b"text")).await;
    early.read(3).await;
    assert_told(early, 1002, "text where binary").await;

    let site = Site::with(Options::default()).await;
    let _first = site.page(&[]).await;
    site.router.wait_for_peers(1).await.unwrap();
    assert_told(site.page(&[]).await, 1008, "routing id is in use").await;
}

async fn the_stream_stays_open_until_the_page_has_closed_too() {
    let push = Push::with_options(Options::default().linger(None));
    let mut page = visit(&push).await;
    push.send("tail").await.unwrap();
    let reading = async {
        assert_eq!(page.read(11).await, b"\x82\x05\0tail\x88\x02\x03\xe8");
        assert!(tokio::time::timeout(Duration::from_millis(200), page.closed()).await.is_err());
        page.write(&frame(FINAL | 8, b"")).await;
        assert_eq!(page.closed().await, b"");
    };
    _ = tokio::join!(push.close(), reading);
}

async fn a_bind_for_every_page_takes_a_later_list() {
    let site = Site::with(Options::default().allowed_origins(["*".into()])).await;
    site.router.update_options(|it| it.allowed_origins(["https://example.org".into()]));
    let (_wire, head) =
        site.ask(&request("/feed", "ZWS2.0", "Origin: https://example.net\r\n")).await;
    assert!(head.starts_with("HTTP/1.1 403"), "{head}");
}

async fn a_sender_holds_no_fragments_that_it_has_no_use_for() {
    let publisher = Pub::with_options(Options::default().max_subscription_bytes(100_000));
    let push = Push::new();
    for (mut events, mut page, limit) in [
        (publisher.events(), visit(&publisher).await, Limit::SubscriptionBytes(100_000)),
        (push.events(), visit(&push).await, Limit::FrameSize(65_536)),
    ] {
        let _refused = page.try_write(&frame(BINARY, &payload(200_000))).await;
        let said = disconnected(&mut events).await.to_string();
        assert!(said.contains(&limit.to_string()), "{said}");
    }
}

async fn a_radio_exchanges_pings_with_a_page() {
    let answering = Radio::new();
    let mut page = visit(&answering).await;
    page.write(&frame(FINAL | 9, b"a")).await;
    assert_eq!(page.read(3).await, [FINAL | 10, 1, b'a']);

    let options = Options::default().heartbeat_interval(Duration::from_millis(10));
    let pinging = Radio::with_options(options.heartbeat_timeout(Duration::from_secs(600)));
    assert_eq!(visit(&pinging).await.read(2).await, [FINAL | 9, 0]);
}
