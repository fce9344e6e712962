//! Where each socket type sends, whose turn it is, and what it does when it is mute.

use futures::FutureExt;
use zestmq::kind::{self, Sends};
use zestmq::{
    Cause, Dealer, DropReason, Options, Pair, Pub, Pull, Push, RecvError, Rep, Req, Router,
    SendError, Socket,
};
use zestmq_tests::events::{disconnected, handshake_failed};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::sockets::{join_libzmq, peer_of};
use zestmq_tests::{
    ANY_PORT, Place, both_flavours, frames, number, numbered, payload, recv, until,
};

both_flavours!(
    push_and_dealer_deal_in_turn,
    req_asks_its_peers_in_turn,
    pull_reads_its_peers_in_turn,
    senders_without_a_peer_wait,
    push_waits_for_a_full_peer_and_loses_nothing,
    pub_drops_for_a_full_peer,
    router_drops_for_a_full_peer,
    rep_drops_the_reply_to_a_departed_peer,
    req_and_rep_insist_on_their_turns,
    req_disconnects_a_peer_whose_reply_has_no_delimiter,
    routing_ids_are_announced_both_ways,
    pair_keeps_its_first_peer,
    connecting_twice_doubles_only_what_libzmq_doubles,
);

async fn push_and_dealer_deal_in_turn() {
    async fn check<K: Sends>(ours: Socket<K>, libzmq: &Libzmq, peer_type: &str) {
        let mut peers = Vec::new();
        for _ in 0..3 {
            peers.push(peer_of(&ours, libzmq, peer_type).await);
        }
        for message in numbered(0..30) {
            ours.send(message).await.unwrap();
        }
        for peer in peers {
            let share = peer.recv_many(10).await;
            assert_eq!(share, numbered((number(&share[0][0])..30).step_by(3)));
        }
    }
    let libzmq = Libzmq::start();
    check(Push::new(), &libzmq, "PULL").await;
    check(Dealer::new(), &libzmq, "DEALER").await;
}

async fn req_asks_its_peers_in_turn() {
    let (req, libzmq) = (Req::new(), Libzmq::start());
    let servers = [peer_of(&req, &libzmq, "REP").await, peer_of(&req, &libzmq, "REP").await];
    for (request, server) in numbered(0..6).into_iter().zip(servers.iter().cycle()) {
        req.send(request.clone()).await.unwrap();
        server.send(server.recv().await).await;
        assert_eq!(recv(&req).await, request);
    }
}

async fn pull_reads_its_peers_in_turn() {
    let (pull, libzmq) = (Pull::new(), Libzmq::start());
    for name in ["a", "b", "c"] {
        peer_of(&pull, &libzmq, "PUSH").await.send_all(vec![frames([name]); 5]).await;
    }
    until(|| pull.stats().unread().messages() == 15).await;
    for _ in 0..5 {
        let mut round = [recv(&pull).await, recv(&pull).await, recv(&pull).await].concat();
        round.sort();
        assert_eq!(round, frames(["a", "b", "c"]));
    }
}

async fn senders_without_a_peer_wait() {
    async fn check<K: Sends>(libzmq: &Libzmq, peer_type: &str) {
        let ours = Socket::<K>::new();
        let endpoint = ours.bind(ANY_PORT).await.unwrap();
        assert_eq!(ours.try_send("early").err(), Some(SendError::Full("early".into())));
        let mut sending = std::pin::pin!(ours.send("patient"));
        assert!(futures::poll!(&mut sending).is_pending());
        let theirs = libzmq.socket(peer_type).await;
        theirs.connect(endpoint).await;
        sending.await.unwrap();
        assert_eq!(theirs.recv().await, frames(["patient"]));
    }
    let libzmq = Libzmq::start();
    check::<kind::Push>(&libzmq, "PULL").await;
    check::<kind::Dealer>(&libzmq, "DEALER").await;
    check::<kind::Req>(&libzmq, "REP").await;
    check::<kind::Pair>(&libzmq, "PAIR").await;
}

fn short_queue() -> Options {
    Options::default().send_hwm(2).send_buffer(4096)
}

/// A libzmq socket that soon stops reading.
async fn slow_peer(socket_type: &str) -> libzmq::Socket {
    let peer = Libzmq::start().socket(socket_type).await;
    peer.set("RCVHWM", 1).await;
    peer.set("RCVBUF", 64 << 10).await;
    peer
}

/// Far more than fits between a short queue and a slow peer.
const FLOOD: usize = 200;

fn bulky(number: usize) -> [Vec<u8>; 2] {
    [number.to_string().into(), payload(32 << 10)]
}

async fn push_waits_for_a_full_peer_and_loses_nothing() {
    let (push, pull) = (Push::with_options(short_queue()), slow_peer("PULL").await);
    join_libzmq(&push, &pull).await;
    let fitted =
        (0..FLOOD).take_while(|&next| push.send(bulky(next)).now_or_never().is_some()).count();
    assert!(fitted < FLOOD);
    let rest = async {
        for next in fitted..FLOOD {
            push.send(bulky(next)).await.unwrap();
        }
    };
    let ((), received) = tokio::join!(rest, pull.recv_many(FLOOD));
    assert!(received.into_iter().eq((0..FLOOD).map(bulky)));
}

/// Checks that what was not dropped for the HWM arrives, in order.
async fn assert_only_gaps<K: Sends>(ours: &Socket<K>, theirs: &libzmq::Socket) {
    let dropped = ours.stats().dropped_for(DropReason::Hwm).messages() as usize;
    assert!((1..FLOOD).contains(&dropped), "{dropped} dropped");
    let received = theirs.recv_many(FLOOD - dropped).await;
    assert!(received.iter().map(|message| number(&message[0])).is_sorted_by(|a, b| a < b));
}

async fn pub_drops_for_a_full_peer() {
    let (publisher, sub) = (Pub::with_options(short_queue()), slow_peer("SUB").await);
    sub.set("SUBSCRIBE", "").await;
    join_libzmq(&publisher, &sub).await;
    publisher.wait_for_subscribers("", 1).await.unwrap();
    for next in 0..FLOOD {
        publisher.send(bulky(next)).await.unwrap();
    }
    assert_only_gaps(&publisher, &sub).await;
}

async fn router_drops_for_a_full_peer() {
    let (router, dealer) = (Router::with_options(short_queue()), slow_peer("DEALER").await);
    dealer.set("ROUTING_ID", "slow").await;
    join_libzmq(&router, &dealer).await;
    for [number, body] in (0..FLOOD).map(bulky) {
        router.send([b"slow".to_vec(), number, body]).await.unwrap();
    }
    assert_only_gaps(&router, &dealer).await;
}

async fn rep_drops_the_reply_to_a_departed_peer() {
    let (rep, libzmq) = (Rep::new(), Libzmq::start());
    let mut events = rep.events();
    peer_of(&rep, &libzmq, "REQ").await.send(["gone"]).await;
    assert_eq!(recv(&rep).await, frames(["gone"]));
    disconnected(&mut events).await;
    let patient = peer_of(&rep, &libzmq, "REQ").await;
    patient.send(["here"]).await;
    rep.send("for the first").await.unwrap();
    assert_eq!(rep.stats().dropped_for(DropReason::Disconnect).messages(), 1);
    rep.send(recv(&rep).await).await.unwrap();
    assert_eq!(patient.recv().await, frames(["here"]));
}

async fn req_and_rep_insist_on_their_turns() {
    let (req, rep, libzmq) = (Req::new(), Rep::new(), Libzmq::start());
    let out_of_turn = Err(SendError::OutOfTurn("again".into()));

    let server = peer_of(&req, &libzmq, "REP").await;
    assert_eq!(req.recv().await, Err(RecvError::OutOfTurn));
    req.send("ask").await.unwrap();
    assert_eq!(req.send("again").await, out_of_turn);
    server.send(server.recv().await).await;
    assert_eq!(recv(&req).await, frames(["ask"]));

    let client = peer_of(&rep, &libzmq, "REQ").await;
    client.send(["ask"]).await;
    assert_eq!(rep.send("again").await, out_of_turn);
    let request = recv(&rep).await;
    assert_eq!(rep.recv().await, Err(RecvError::OutOfTurn));
    rep.send(request).await.unwrap();
    assert_eq!(client.recv().await, frames(["ask"]));
}

async fn req_disconnects_a_peer_whose_reply_has_no_delimiter() {
    let req = Req::new();
    let mut events = req.events();
    let server = peer_of(&req, &Libzmq::start(), "ROUTER").await;
    req.send("ask").await.unwrap();
    server.send([&server.recv().await[0][..], b"bare"]).await;
    assert!(matches!(disconnected(&mut events).await, Cause::MalformedReply));
    assert_eq!(req.try_recv(), Err(RecvError::Empty));
}

async fn routing_ids_are_announced_both_ways() {
    let libzmq = Libzmq::start();
    for id in [vec![1], vec![0xFF; 255]] {
        let (router, theirs) = (Router::new(), libzmq.socket("DEALER").await);
        theirs.set("ROUTING_ID", &id).await;
        join_libzmq(&router, &theirs).await;
        theirs.send(["hello"]).await;
        assert_eq!(recv(&router).await, [&id[..], b"hello"]);

        let dealer = Dealer::new();
        dealer.set_routing_id(&id).unwrap();
        let theirs = peer_of(&dealer, &libzmq, "ROUTER").await;
        dealer.send("hello").await.unwrap();
        assert_eq!(theirs.recv().await, [&id[..], b"hello"]);
    }
}

async fn pair_keeps_its_first_peer() {
    let (pair, libzmq) = (Pair::new(), Libzmq::start());
    let first = peer_of(&pair, &libzmq, "PAIR").await;
    let mut events = pair.events();
    let second = libzmq.socket("PAIR").await;
    second.connect(pair.bind(ANY_PORT).await.unwrap()).await;
    second.send(["intruder"]).await;
    assert!(matches!(handshake_failed(&mut events).await, Cause::AlreadyPaired));
    first.send(["partner"]).await;
    pair.send(recv(&pair).await).await.unwrap();
    assert_eq!(first.recv().await, frames(["partner"]));
}

async fn connecting_twice_doubles_only_what_libzmq_doubles() {
    fn peers<K: kind::Kind>(place: &Place) -> usize {
        let socket = Socket::<K>::new();
        socket.connect(place).unwrap();
        socket.connect(place).unwrap();
        socket.peers().len()
    }
    let place = Place::tcp();
    let once = [peers::<kind::Dealer>, peers::<kind::Req>, peers::<kind::Pub>, peers::<kind::Sub>];
    assert_eq!(once.map(|peers| peers(&place)), [1; 4]);
    assert_eq!([peers::<kind::Push>(&place), peers::<kind::Pull>(&place)], [2; 2]);
}
