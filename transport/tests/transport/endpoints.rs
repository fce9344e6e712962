use zestmq_transport::Endpoint;
use zestmq_transport::EndpointErrorKind::*;

fn parse(text: &str) -> Endpoint {
    text.parse().unwrap()
}

#[test]
fn every_form_prints_as_it_was_written() {
    for text in [
        "tcp://127.0.0.1:5555",
        "tcp://127.0.0.1:0",
        "tcp://*:*",
        "tcp://lo:65535",
        "tcp://eth0:1:5555",
        "tcp://feed_1.example.org.:1",
        "tcp://[::1]:5555",
        "tcp://[fe80::1%eth0]:5555",
        "tcp://lo:0;localhost:5555",
        "tcp://[::1]:*;[::1]:5555",
        "ipc:///run/my feed;1",
        "ipc://relative",
        "ipc://@name",
        "ipc://*",
        "inproc://any://thing *",
    ] {
        assert_eq!(parse(text).to_string(), text);
    }
}

#[test]
fn spellings_of_one_address_are_equal() {
    assert_eq!(parse("tcp://::1:80"), parse("tcp://[0:0::1]:080"));
    assert_eq!(parse("tcp://[127.0.0.1]:80"), parse("tcp://127.0.0.1:80"));
}

#[test]
fn what_config_files_leave_after_a_port_is_passed_over() {
    for rest in ["/", " ", "\n", "\r\n", "/ \t"] {
        assert_eq!(parse(&format!("tcp://localhost:1{rest}")), parse("tcp://localhost:1"));
        assert_eq!(parse(&format!("tcp://*:*{rest}")), parse("tcp://*:*"));
    }
}

#[cfg(all(feature = "ws", feature = "tls"))]
#[test]
fn a_websocket_has_the_usual_port_of_its_scheme() {
    for (text, meant) in [
        ("ws://example.org/feed", "ws://example.org:80/feed"),
        ("ws://[::1]", "ws://[::1]:80/"),
        ("wss://example.org/a:b\n", "wss://example.org:443/a:b"),
    ] {
        assert_eq!(parse(text).to_string(), meant);
    }
    assert!("ws://example.org:/feed".parse::<Endpoint>().is_err());
}

#[test]
fn a_bad_endpoint_is_named_with_its_fault() {
    for (text, kind, fault) in [
        ("", Malformed, "must start with"),
        ("localhost:5555", Malformed, "must start with"),
        ("://x", Malformed, "must start with"),
        ("pgm://localhost:1", UnknownScheme, "scheme"),
        ("TCP://localhost:1", UnknownScheme, "scheme"),
        ("tcp://", Malformed, "address is missing"),
        ("ipc://@", Malformed, "address is missing"),
        ("inproc://", Malformed, "address is missing"),
        ("ipc://a\0b", Malformed, "zero byte"),
        ("tcp://localhost", Malformed, "port is missing"),
        ("tcp://localhost:", Malformed, "port is missing"),
        ("tcp://[::1]", Malformed, "port is missing"),
        ("tcp://lo;localhost:1", Malformed, "port is missing"),
        ("tcp://localhost:65536", Malformed, "65535"),
        ("tcp://localhost:+1", Malformed, "65535"),
        ("tcp://localhost:http", Malformed, "65535"),
        ("tcp://localhost:1 2", Malformed, "65535"),
        ("tcp://:1", Malformed, "host must"),
        ("tcp://in valid:1", Malformed, "host must"),
        ("tcp://[::1:1", Malformed, "host must"),
        ("tcp://[::1%]:1", Malformed, "host must"),
        ("tcp://a:1;b:2;c:3", Malformed, "host must"),
    ] {
        let error = text.parse::<Endpoint>().unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), kind, "{message}");
        assert!(message.contains(&format!("{text:?}")) && message.contains(fault), "{message}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_path_may_have_107_bytes() {
    let longest = format!("ipc://{}", "p".repeat(107));
    assert_eq!(parse(&longest).to_string(), longest);
    let error = format!("{longest}p").parse::<Endpoint>().unwrap_err();
    assert_eq!(error.kind(), PathTooLong);
    assert!(error.to_string().ends_with("pp\": the path has 108 bytes and the limit is 107"));
}

#[test]
fn wildcards_only_bind_and_sources_only_connect() {
    for text in ["tcp://*:1", "tcp://localhost:*", "tcp://localhost:0", "ipc://*"] {
        assert_eq!(parse(text).check_bind(), Ok(()));
        assert_eq!(parse(text).check_connect().unwrap_err().kind(), NotConnectable);
    }
    let sourced = parse("tcp://*:*;localhost:1");
    assert_eq!(sourced.check_connect(), Ok(()));
    assert_eq!(sourced.check_bind().unwrap_err().kind(), NotBindable);
}

#[test]
fn only_a_definite_tcp_port_is_reported() {
    assert_eq!(parse("tcp://lo:1;localhost:2").port(), Some(2));
    for text in ["tcp://lo:0", "tcp://lo:*", "ipc://a:1", "inproc://a:1"] {
        assert_eq!(parse(text).port(), None);
    }
}
