//! Each way for a call to fail says which it was.

use zestmq::rpc::{CallErrorKind::*, Client, Server};
use zestmq::security::{AllowAny, AllowKeys, SecretKey, Security};
use zestmq::{Cause, IoRuntime, Message, Options, ProtocolError, Pull, Router};
use zestmq_tests::events::handshake_failed;
use zestmq_tests::{Flavour, Place, both_flavours};

use crate::*;

both_flavours!(
    no_server_and_no_reply_are_told_apart,
    a_refusal_ends_the_call_with_its_cause,
    a_server_that_hangs_up_in_the_handshake_is_waited_for,
    one_refusal_among_servers_ends_nothing,
    a_lost_call_is_repeated_only_as_often_as_asked,
    a_reply_without_the_envelope_is_explained,
    an_unfit_request_or_a_closed_client_fails_at_once,
);

fn secured(security: Security) -> Options {
    Options::default().security(security)
}

async fn no_server_and_no_reply_are_told_apart() {
    let (client, server, place) = (Client::new(), Server::new(), Place::tcp());
    client.connect(&place).unwrap();
    let error = client.call("0").timeout(BRIEF).await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (NoServer, 0));
    server.bind(&place).await.unwrap();
    client.wait_for_peers(1).await.unwrap();
    let _patient = client.call("1").timeout(LONG).queued().await;
    let error = client.call("2").timeout(BRIEF).await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (TimedOut, 1));
    assert_eq!(error.to_string(), format!("{place}: no reply came in time"));
    assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::TimedOut);
}

async fn a_refusal_ends_the_call_with_its_cause() {
    let (key, place) = (SecretKey::generate(), Place::tcp());
    let client_security = Security::curve_client(key.public_key(), SecretKey::generate());
    let nobody = AllowKeys::new([SecretKey::generate().public_key()]);
    let server = Server::with_options(secured(Security::curve_server(key, nobody)));
    server.bind(&place).await.unwrap();
    let client = Client::with_options(secured(client_security));
    client.connect(&place).unwrap();
    let error = client.call("x").await.unwrap_err();
    assert_eq!((error.kind(), error.attempts()), (Refused, 0));
    assert!(matches!(error.cause(), Some(Cause::Protocol(ProtocolError::Refused(_)))));
    assert!(error.to_string().contains(place.endpoint()) && error.to_string().contains("denied"));

    let (client, pull, place) = (Client::new(), Pull::new(), Place::inproc());
    pull.bind(&place).await.unwrap();
    client.connect(&place).unwrap();
    assert!(client.call("x").await.unwrap_err().to_string().contains("cannot talk to a PULL"));
}

async fn a_server_that_hangs_up_in_the_handshake_is_waited_for() {
    let (key, place) = (SecretKey::generate(), Place::ipc());
    let client_security = Security::curve_client(key.public_key(), SecretKey::generate());
    let open = |key| Server::with_options(secured(Security::curve_server(key, AllowAny)));
    let (client, other) =
        (Client::with_options(secured(client_security)), open(SecretKey::generate()));
    let mut events = client.events();
    other.bind(&place).await.unwrap();
    client.connect(&place).unwrap();
    let patient = start(&client, 1).await;
    handshake_failed(&mut events).await;
    handshake_failed(&mut events).await;
    let error = client.call("2").timeout(BRIEF).await.unwrap_err();
    assert!(error.kind() == Refused && error.cause().is_some(), "{error}");
    _ = other.close().await;
    let server = open(key);
    server.bind(&place).await.unwrap();
    echo(take(&server, 1).await).await;
    assert_eq!(answer_of(patient).await, 1);
}

async fn one_refusal_among_servers_ends_nothing() {
    for binds in [false, true] {
        let (client, server, pull) = (Client::new(), Server::new(), Pull::new());
        let (mut events, place) = (client.events(), Place::tcp());
        let call = start(&client, 1).await;
        if binds { client.bind(&place).await.map(drop) } else { client.connect(&place) }.unwrap();
        client.connect(pull.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
        handshake_failed(&mut events).await;
        handshake_failed(&mut events).await;
        if binds { server.connect(&place) } else { server.bind(&place).await.map(drop) }.unwrap();
        assert_eq!(client.call_stats().failed(), 0);
        echo(take(&server, 1).await).await;
        assert_eq!(answer_of(call).await, 1);
    }
}

async fn a_lost_call_is_repeated_only_as_often_as_asked() {
    for (place, attempts) in Place::all().iter().zip([1, 3, 2]) {
        let (client, server) = pair(place).await;
        if attempts > 1 {
            client.set_attempts(attempts);
        }
        let call = start(&client, 9).await;
        for _ in 0..attempts {
            let request = take(&server, 9).await;
            server.disconnect_peer(request.peer());
        }
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.attempts()), (Lost, attempts));
        let cause = error.cause();
        assert!(matches!(cause, Some(Cause::SessionUnknown | Cause::ClosedByPeer)), "{error}");
        let _next = start(&client, 10).await;
        echo(take(&server, 10).await).await;
    }
}

async fn a_reply_without_the_envelope_is_explained() {
    let (client, router) = (Client::new(), Router::new());
    router.set_probe(true);
    client.connect(router.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    let (call, request) = (start(&client, 1).await, router.recv().await.unwrap());
    router.send(request).await.unwrap();
    assert_eq!(answer_of(call).await, 1);
    let (call, request) = (start(&client, 2).await, router.recv().await.unwrap());
    router.send([&request[0], b"", b"no id"]).await.unwrap();
    assert!(matches!(call.await.unwrap_err().cause(), Some(Cause::MissingEnvelope)));
}

async fn an_unfit_request_or_a_closed_client_fails_at_once() {
    let place = Place::tcp();
    let (client, server) = pair(&place).await;
    client.set_max_in_flight(1);
    client.update_options(|options| options.max_message_size(100));
    assert_eq!(client.call(Message::new()).await.unwrap_err().kind(), Invalid);
    assert!(client.call([0; 101]).await.unwrap_err().to_string().contains("too large"));
    let (sent, waiting) = (start(&client, 1).await, start(&client, 2).await);
    let _held = take(&server, 1).await;
    _ = client.close().await;
    for (error, attempts) in [(sent.await, 1), (waiting.await, 0), (client.call("x").await, 0)] {
        assert_eq!(error.map_err(|it| (it.kind(), it.attempts())), Err((Closed, attempts)));
    }
    assert_eq!((client.call_stats().started(), client.call_stats().failed()), (5, 5));
}

#[test]
fn the_end_of_the_runtime_ends_calls_and_servers() {
    Flavour::CurrentThread.run(async || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let options = Options::default().io_runtime(IoRuntime::from(runtime.handle().clone()));
        let (client, server) =
            (Client::with_options(options.clone()), Server::with_options(options));
        client.set_attempts(5);
        client.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
        let (call, _held) = (start(&client, 1).await, take(&server, 1).await);
        runtime.shutdown_background();
        assert_eq!(call.await.unwrap_err().kind(), Closed);
        assert!(server.next().await.is_none());
        assert_eq!(server.drain(LONG).await.unanswered(), 1);
    });
}

#[tokio::test]
async fn the_size_limit_counts_the_envelope_as_the_peer_does() {
    let options = zestmq::Options::default().max_message_size(100);
    let (client, server) = (Client::with_options(options.clone()), Server::with_options(options));
    client.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    assert_eq!(client.call([0; 89]).await.unwrap_err().kind(), Invalid);
    let (_first, second) = (start(&client, 0).await, client.call([0; 88]).queued().await);
    assert!(take(&server, 0).await.reply([0; 89]).await.is_err());
    echo(server.next().await.unwrap()).await;
    assert_eq!(second.await.unwrap()[0].len(), 88);
}
