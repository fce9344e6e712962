//! Dialling through a SOCKS5 proxy that follows a script.

#![cfg(feature = "socks")]

use std::future::poll_fn;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use zestmq_transport::{Settings, SocksProxy};

/// What the proxy heard, and the error or what the stream read after the proxy's answers.
async fn dial(target: &str, has_login: bool, answers: &[u8]) -> (Vec<u8>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("tcp://{}", listener.local_addr().unwrap()).parse().unwrap();
    let proxy = SocksProxy::new(endpoint, has_login.then(|| ("me".into(), "word".into())));
    let serving = async {
        let (mut client, mut heard) = (listener.accept().await.unwrap().0, Vec::new());
        client.write_all(answers).await.unwrap();
        client.shutdown().await.unwrap();
        client.read_to_end(&mut heard).await.unwrap();
        heard
    };
    let dialling = async {
        let (target, settings) = (target.parse().unwrap(), Settings::default());
        let mut stream = match proxy.dial(&target, &settings, Duration::from_secs(60)).await {
            Ok(stream) => stream,
            Err(error) => return error.to_string(),
        };
        let mut read = Vec::with_capacity(64);
        while poll_fn(|cx| stream.reader.poll_read(cx, &mut read, 32)).await.unwrap() > 0 {}
        String::from_utf8(read).unwrap()
    };
    tokio::join!(serving, dialling)
}

#[tokio::test]
async fn each_form_of_address_is_sent_and_skipped() {
    for (target, address) in [
        ("tcp://127.0.0.1:258", &b"\x01\x7F\0\0\x01\x01\x02"[..]),
        ("tcp://[::1]:258", b"\x04\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\x01\x02"),
        ("tcp://localhost:258", b"\x03\x09localhost\x01\x02"),
    ] {
        let answers = [b"\x05\0\x05\0\0", address, b"the peer's"].concat();
        let request = [b"\x05\x01\0\x05\x01\0", address].concat();
        assert_eq!(dial(target, false, &answers).await, (request, "the peer's".to_owned()));
    }
}

#[tokio::test]
async fn a_refusal_names_the_proxy_and_the_cause() {
    for (has_login, answers, cause) in [
        (false, &b"HT"[..], "does not speak SOCKS5"),
        (false, b"\x05\x02", "another way to log in"),
        (true, b"\x05\xFF", "another way to log in"),
        (true, b"\x05\x02\x01\x01", "refused the user name and password"),
        (true, b"\x05\x02\x01\0\x05\x05\0\x01", "the host refused"),
        (false, b"\x05\0\x05\0\0\x09", "malformed"),
        (false, b"\x05\0\x05\0\0\x03\xFFshort", "eof"),
    ] {
        let (_, error) = dial("tcp://127.0.0.1:258", has_login, answers).await;
        assert!(error.starts_with("the SOCKS proxy at tcp://") && error.contains(cause), "{error}");
    }
}
