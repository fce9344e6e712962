//! No order of calls leaves open a port that the program meant to secure.

use zestmq::security::{AllowAddresses, AllowAny, AllowKeys, SecretKey, Security};
use zestmq::{
    Cause, DiscardReason, Dish, EventKind, Options, ProtocolError, Pull, Push, StreamSocket,
};
use zestmq_tests::events::{disconnected, handshake_failed, wait_for};
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{ANY_PORT, both_flavours, until};

use crate::{Server, client_key, curve_client, plain_client, server_key};

both_flavours!(
    an_open_bind_takes_later_security_and_evicts_its_peers,
    a_handshake_under_way_does_not_outlive_the_change,
    a_bind_that_admits_anyone_takes_a_later_list,
    a_guarded_bind_loses_nothing_to_a_later_change,
    fresh_options_keep_the_security,
    an_open_bind_takes_a_later_accept_filter,
    an_open_connect_takes_later_security,
    what_cannot_be_secured_is_shut,
    each_endpoint_can_have_its_own_security,
);

fn curve_server() -> Security {
    Security::curve_server(server_key(), AllowKeys::new([client_key().public_key()]))
}

fn stranger() -> Security {
    curve_client(SecretKey::generate())
}

async fn assert_is_curve_only(server: &mut Server) {
    let [cause, _] = server.refuses(Security::default()).await;
    assert!(matches!(cause, Cause::Protocol(ProtocolError::MechanismMismatch { .. })), "{cause}");
    assert!(matches!(server.refuses(stranger()).await[0], Cause::NotAdmitted(_)));
    server.admits(curve_client(client_key())).await;
}

async fn an_open_bind_takes_later_security_and_evicts_its_peers() {
    let mut server = Server::with_options(Options::default()).await;
    let _early = server.client(Security::default(), "unauthenticated").await;
    until(|| server.pull.stats().unread().messages() == 1).await;
    server.pull.update_options(|it| it.security(curve_server()));
    assert!(matches!(disconnected(&mut server.events).await, Cause::Revoked));
    assert_eq!(server.pull.stats().discarded_for(DiscardReason::Closed).messages(), 1);
    assert_is_curve_only(&mut server).await;
}

async fn a_handshake_under_way_does_not_outlive_the_change() {
    let mut server = Server::with_options(Options::default()).await;
    let mut early = Wire::connect(&server.endpoint).await;
    early.read(10).await;
    server.pull.update_options(|it| it.security(curve_server()));
    let late = [wire::greeting([3, 1], "NULL"), wire::ready("PUSH"), wire::message(["sneaked in"])];
    early.write(&late.concat()).await;
    assert!(matches!(handshake_failed(&mut server.events).await, Cause::Revoked));
    assert!(server.pull.try_recv().is_err());
}

async fn a_bind_that_admits_anyone_takes_a_later_list() {
    for open in [Security::curve_server(server_key(), AllowAny), Security::plain_server(AllowAny)] {
        let mut server = Server::start(open).await;
        server.pull.update_options(|it| it.security(curve_server()));
        assert_is_curve_only(&mut server).await;
    }
}

async fn a_guarded_bind_loses_nothing_to_a_later_change() {
    let looser = || {
        [
            Security::default(),
            Security::curve_server(server_key(), AllowAny),
            plain_client("a", "b"),
        ]
    };
    for looser in looser() {
        let mut server = Server::start(curve_server()).await;
        server.pull.update_options(|it| it.security(looser));
        assert_is_curve_only(&mut server).await;
    }
    let elsewhere = AllowAddresses::new(["192.0.2.0/24"]).unwrap();
    let mut server = Server::start(Security::null(elsewhere)).await;
    server.pull.update_options(|it| it.security(plain_client("a", "b")));
    assert!(matches!(server.refuses(Security::default()).await[0], Cause::NotAdmitted(_)));
    server.pull.update_options(|it| it.security(curve_server()));
    assert!(matches!(server.refuses(curve_client(client_key())).await[0], Cause::NotAdmitted(_)));
}

async fn fresh_options_keep_the_security() {
    let mut server = Server::start(curve_server()).await;
    server.pull.update_options(|_| Options::default().recv_hwm(5));
    assert_eq!(server.pull.options().get_recv_hwm(), 5);
    server.endpoint = server.pull.bind(ANY_PORT).await.unwrap();
    assert_is_curve_only(&mut server).await;
    server.endpoint =
        server.pull.bind_with(ANY_PORT, |_| Options::default().recv_hwm(5)).await.unwrap();
    assert_is_curve_only(&mut server).await;
}

async fn an_open_bind_takes_a_later_accept_filter() {
    let mut server = Server::with_options(Options::default()).await;
    let mut early = Wire::connect(&server.endpoint).await.handshake("PUSH").await;
    server.pull.wait_for_peers(1).await.unwrap();
    server.pull.update_options(|it| it.accept_filter(|_| false));
    early.closed().await;
    assert_eq!(Wire::connect(&server.endpoint).await.closed().await, b"");
    wait_for(&mut server.events, |kind| matches!(kind, EventKind::AcceptFailed(_))).await;
}

async fn an_open_connect_takes_later_security() {
    let (server, push) = (Server::start(curve_server()).await, Push::new());
    push.connect(&server.endpoint).unwrap();
    push.update_options(|it| it.security(curve_client(client_key())));
    push.send("sealed").await.unwrap();
    assert!(server.pull.recv().await.unwrap().user_id().is_some());
}

async fn what_cannot_be_secured_is_shut() {
    let (stream, dish) = (StreamSocket::new(), Dish::new());
    let (mut stream_events, mut dish_events) = (stream.events(), dish.events());
    let endpoint = stream.bind(ANY_PORT).await.unwrap();
    stream.update_options(|it| it.security(curve_server()));
    assert_eq!(Wire::connect(&endpoint).await.closed().await, b"");
    assert!(handshake_failed(&mut stream_events).await.to_string().contains("no handshake"));

    dish.bind("udp://127.0.0.1:0").await.unwrap();
    dish.update_options(|it| it.security(curve_server()));
    wait_for(&mut dish_events, |kind| matches!(kind, EventKind::AcceptFailed(_))).await;
    assert!(dish.peers().is_empty());
}

async fn each_endpoint_can_have_its_own_security() {
    let pull = Pull::new();
    let open = pull.bind_with(ANY_PORT, |it| it.security(Security::default())).await.unwrap();
    let sealed = pull.bind_with(ANY_PORT, |it| it.security(curve_server())).await.unwrap();
    assert_eq!(pull.options().get_security().mechanism_name(), "NULL");
    pull.update_options(|it| it.security(Security::plain_server(AllowAny)));

    let push = Push::new();
    push.connect(open).unwrap();
    push.connect_with(sealed, |it| it.security(curve_client(client_key()))).unwrap();
    pull.wait_for_peers(2).await.unwrap();
    assert_eq!(pull.peers().iter().filter(|peer| peer.user_id().is_some()).count(), 1);
}
