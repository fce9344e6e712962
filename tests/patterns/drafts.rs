//! The types whose messages have one frame, and STREAM.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use zestmq::security::{AllowAny, Security};
use zestmq::{
    AttachError, Channel, Client, DiscardReason, Gather, Message, Options, PeerSocket, Radio,
    Scatter, SendError, Server, Socket, StreamSocket, blocking, kind,
};
use zestmq_tests::any::{DRAFT_PAIRINGS, Library, converse_in_every_way};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::wire::{Wire, message};
use zestmq_tests::{Place, both_flavours, frames, recv};

both_flavours!(
    #[cfg_attr(not(target_os = "linux"), ignore = "libzmq with drafts is built on Linux")]
    every_pairing_converses_with_libzmq,
    every_pairing_converses_over_inproc,
    a_draft_type_refuses_its_stable_twin,
    a_second_frame_is_handed_back,
    a_peers_multipart_message_is_counted,
    a_server_answers_each_client_and_knows_who_has_left,
    a_full_client_holds_up_only_its_own_sends,
    a_dialled_peer_keeps_its_id,
    a_stream_talks_to_a_plain_socket,
);

async fn every_pairing_converses_with_libzmq() {
    let (ours, theirs) =
        (Library::zestmq(Options::default()), Library::Libzmq(Libzmq::with_drafts()));
    for libraries in [[&ours, &theirs], [&theirs, &ours]] {
        for new_place in [Place::tcp, Place::ipc] {
            converse_in_every_way(libraries, &DRAFT_PAIRINGS, new_place, async |_| {}).await;
        }
    }
}

async fn every_pairing_converses_over_inproc() {
    let ours = Library::zestmq(Options::default());
    converse_in_every_way([&ours; 2], &DRAFT_PAIRINGS, Place::inproc, async |_| {}).await;
}

async fn a_draft_type_refuses_its_stable_twin() {
    let (gather, push) = (Gather::new(), zestmq::Push::new());
    let mut events = gather.events();
    push.connect(gather.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    assert_eq!(
        handshake_failed(&mut events).await.to_string(),
        "a GATHER socket cannot talk to a PUSH socket"
    );
}

async fn a_second_frame_is_handed_back() {
    fn check(socket: Socket<impl kind::Sends>, parts: &[&str]) {
        let Err(SendError::Multipart(message)) = socket.try_send(parts) else {
            panic!("{socket:?}")
        };
        assert_eq!(frames(message.frames()), frames(parts));
    }
    check(Client::new(), &["a", "b"]);
    check(Server::new(), &["a", "b"]);
    check(Scatter::new(), &["a", "b"]);
    check(PeerSocket::new(), &["a", "b"]);
    check(Channel::new(), &["a", "b"]);
    check(Radio::new(), &["group", "a", "b"]);
}

async fn a_peers_multipart_message_is_counted() {
    async fn check(socket: Socket<impl kind::Receives>, peer_type: &str) {
        let mut peer = Wire::connect(socket.bind("tcp://127.0.0.1:0").await.unwrap())
            .await
            .handshake(peer_type)
            .await;
        // Enough for a lane to open, if one would.
        peer.write(&[message(["one"]).repeat(20), message(["a", "b"])].concat().repeat(5)).await;
        peer.write(&message(["last"])).await;
        for _ in 0..100 {
            assert_eq!(recv(&socket).await, frames(["one"]));
        }
        assert_eq!(recv(&socket).await, frames(["last"]));
        assert_eq!(socket.stats().discarded_for(DiscardReason::Malformed).messages(), 5);
    }
    check(Server::new(), "CLIENT").await;
    check(Client::new(), "SERVER").await;
    check(Gather::new(), "SCATTER").await;
    check(Channel::new(), "CHANNEL").await;
}

async fn a_server_answers_each_client_and_knows_who_has_left() {
    let (server, clients) = (Server::new(), [Client::new(), Client::new()]);
    let (mut events, endpoint) = (server.events(), server.bind("tcp://127.0.0.1:0").await.unwrap());
    let mut peers = Vec::new();
    for client in &clients {
        client.connect(&endpoint).unwrap();
        client.send("hello").await.unwrap();
        peers.push(server.recv().await.unwrap().peer().unwrap());
    }
    for (index, client) in clients.iter().enumerate().rev() {
        server.send_to(peers[index], [index as u8].as_slice()).await.unwrap();
        assert_eq!(recv(client).await, [[index as u8]]);
    }
    _ = clients[0].close().await;
    disconnected(&mut events).await;
    assert!(matches!(server.send_to(peers[0], "late").await, Err(SendError::Unroutable(_))));
    assert!(matches!(server.send("to nobody").await, Err(SendError::Unroutable(_))));
}

async fn a_full_client_holds_up_only_its_own_sends() {
    let (options, place) = (Options::default().send_hwm(1).recv_hwm(1), Place::inproc());
    let server = Server::with_options(options.clone());
    let [slow, quick] = [(); 2].map(|()| Client::with_options(options.clone()));
    server.bind(&place).await.unwrap();
    let greet = async |client: &Client| {
        client.connect(&place).unwrap();
        client.send("").await.unwrap();
        server.recv().await.unwrap().peer().unwrap()
    };
    let (slow_id, quick_id) = (greet(&slow).await, greet(&quick).await);
    while server.try_send(Message::from("filler").with_peer(slow_id)).is_ok() {}
    let (waited, ()) = tokio::join!(server.send_to(slow_id, "waits"), async {
        server.send_to(quick_id, "passes").await.unwrap();
        assert_eq!(recv(&quick).await, frames(["passes"]));
        _ = slow.close().await;
    });
    assert!(matches!(waited, Err(SendError::Unroutable(_))), "{waited:?}");
}

async fn a_dialled_peer_keeps_its_id() {
    let place = Place::tcp();
    let dialler =
        PeerSocket::with_options(Options::default().redial_interval(Duration::from_millis(1)));
    let (mut events, id) = (dialler.events(), dialler.connect_peer(&place).unwrap());
    for _ in 0..2 {
        dialler.send_to(id, "early").await.unwrap();
        let bound = PeerSocket::new();
        bound.bind(&place).await.unwrap();
        bound.send(bound.recv().await.unwrap()).await.unwrap();
        assert_eq!(dialler.recv().await.unwrap().peer(), Some(id));
        _ = bound.close().await;
        disconnected(&mut events).await;
    }
}

async fn a_stream_talks_to_a_plain_socket() {
    let stream = StreamSocket::new();
    let port = stream.bind("tcp://127.0.0.1:0").await.unwrap().port().unwrap();
    let mut plain = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let [id, notice] = &recv(&stream).await[..] else { panic!() };
    assert!(notice.is_empty());
    plain.write_all(b"?").await.unwrap();
    assert_eq!(recv(&stream).await, frames([&id[..], b"?"]));
    stream.send([&id[..], b"answer"]).await.unwrap();
    stream.send([&id[..], b""]).await.unwrap();
    let mut answer = String::new();
    plain.read_to_string(&mut answer).await.unwrap();
    assert_eq!(answer, "answer");

    let guarded = StreamSocket::with_options(Options::default().security(Security::null(AllowAny)));
    assert!(matches!(
        guarded.bind("tcp://127.0.0.1:0").await,
        Err(AttachError::Incompatible { .. })
    ));
    assert!(matches!(stream.bind("ws://127.0.0.1:0").await, Err(AttachError::Incompatible { .. })));
}

#[test]
fn threads_share_blocking_sockets() {
    let (server, client) = (blocking::Server::new(), blocking::Client::new());
    client.connect(server.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let request = server.recv().unwrap();
                server.send_to(request.peer().unwrap(), request[0].repeat(2)).unwrap();
            });
            client.send("a").unwrap();
        }
        (0..3).for_each(|_| assert_eq!(&client.recv().unwrap()[0], b"aa"));
    });
}
