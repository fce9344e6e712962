//! Requests that time out, against libzmq servers.

use std::time::Duration;

use tokio::time::timeout;
use zestmq::{DiscardReason, RecvError, Req, RequestError};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::options::eager;
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{ANY_PORT, Frames, Place, both_flavours, frames, recv, until};

both_flavours!(
    a_late_reply_from_rep_is_never_taken,
    a_late_reply_from_router_is_never_taken,
    a_fixed_routing_id_is_safe_with_correlation,
    a_request_that_never_left_is_withdrawn,
    a_server_that_dies_fails_only_that_request,
    only_the_asked_peer_can_answer,
);

async fn server_for(req: &Req, socket_type: &str, place: &Place) -> libzmq::Socket {
    let server = Libzmq::start().socket(socket_type).await;
    req.connect(server.bind(place).await).unwrap();
    server
}

/// Times a request out once the server has it, and returns it as the server got it.
async fn time_out(req: &Req, server: &libzmq::Socket) -> Frames {
    let mut request = Box::pin(req.request("stale"));
    let received = tokio::select! {
        reply = &mut request => panic!("unanswered, yet {reply:?}"),
        received = server.recv() => received,
    };
    timeout(Duration::from_millis(1), request).await.unwrap_err();
    received
}

/// Checks that a new request gets its own echo, and returns it as the server got it.
async fn assert_fresh_reply(req: &Req, server: &libzmq::Socket, late: Option<Frames>) -> Frames {
    let serving = async {
        let request = server.recv().await;
        server.send_all(late.into_iter().chain([request.clone()])).await;
        request
    };
    let (reply, request) = tokio::join!(req.request("fresh"), serving);
    assert_eq!(reply, Ok("fresh".into()));
    request
}

async fn a_late_reply_from_rep_is_never_taken() {
    for (place, correlate) in
        [false, true].into_iter().flat_map(|it| Place::of_libzmq().map(|place| (place, it)))
    {
        let req = Req::with_options(eager());
        req.set_correlate(correlate);
        let server = server_for(&req, "REP", &place).await;
        for _ in 0..10 {
            server.send(time_out(&req, &server).await).await;
            assert_fresh_reply(&req, &server, None).await;
        }
    }
}

async fn a_late_reply_from_router_is_never_taken() {
    for place in Place::of_libzmq() {
        let req = Req::with_options(eager());
        let server = server_for(&req, "ROUTER", &place).await;
        for _ in 0..10 {
            let late = time_out(&req, &server).await;
            let request = assert_fresh_reply(&req, &server, Some(late)).await;
            assert_eq!(request[1..], frames(["", "fresh"]));
        }
    }
}

async fn a_fixed_routing_id_is_safe_with_correlation() {
    let (req, place) = (Req::with_options(eager()), Place::tcp());
    req.set_routing_id("client").unwrap();
    req.set_correlate(true);
    let server = server_for(&req, "ROUTER", &place).await;
    for _ in 0..10 {
        let late = time_out(&req, &server).await;
        assert_eq!(assert_fresh_reply(&req, &server, Some(late)).await[0], b"client");
    }
    assert_eq!(req.stats().discarded_for(DiscardReason::Unwanted).messages(), 10);
}

async fn a_request_that_never_left_is_withdrawn() {
    let (req, place) = (Req::with_options(eager()), Place::tcp());
    req.connect(&place).unwrap();
    for _ in 0..3 {
        timeout(Duration::from_millis(1), req.request("stale")).await.unwrap_err();
    }
    let server = Libzmq::start().socket("REP").await;
    server.bind(&place).await;
    assert_eq!(assert_fresh_reply(&req, &server, None).await, frames(["fresh"]));
}

async fn a_server_that_dies_fails_only_that_request() {
    let (req, place) = (Req::with_options(eager()), Place::tcp());
    let server = server_for(&req, "REP", &place).await;
    let (reply, _) = tokio::join!(req.request("fatal"), async move { server.recv().await });
    assert_eq!(reply, Err(RequestError::Disconnected));
    let successor = Libzmq::start().socket("REP").await;
    successor.bind(&place).await;
    assert_fresh_reply(&req, &successor, None).await;
}

async fn only_the_asked_peer_can_answer() {
    let (req, libzmq) = (Req::new(), Libzmq::start());
    let endpoint = req.bind(ANY_PORT).await.unwrap();
    let asked = libzmq.socket("REP").await;
    asked.connect(&endpoint).await;
    req.send("question").await.unwrap();
    let mut meddler = Wire::connect(&endpoint).await.handshake("REP").await;
    meddler.write(&wire::message(["", "meddling"])).await;
    until(|| req.stats().received().messages() == 1).await;
    assert_eq!(req.try_recv(), Err(RecvError::Empty));
    asked.send(asked.recv().await).await;
    assert_eq!(recv(&req).await, frames(["question"]));
}
