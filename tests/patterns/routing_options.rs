//! The options of REQ and ROUTER.

use zestmq_tests::parity::{Library, Subject, alike, host, unlike, until_end};
use zestmq_tests::traffic::show;
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{Place, both_flavours};

both_flavours!(
    only_a_relaxed_req_asks_twice,
    correlation_discards_the_late_reply,
    mandatory_reports_an_unknown_or_full_peer,
    handover_gives_the_name_to_the_newcomer,
    only_zestmq_disconnects_the_peer_that_lost_its_name,
    a_probe_is_one_empty_frame,
    a_named_connect_can_be_addressed_at_once,
);

async fn requester(library: &Library, options: &[(&str, i32)]) -> (Subject, Wire) {
    let place = Place::tcp();
    (library.dialling("REQ", options, &place).await, host(&place, "ROUTER").await)
}

async fn only_a_relaxed_req_asks_twice() {
    for (relaxed, second) in [(0, "EFSM"), (1, "ok")] {
        let scenario = async |library: &Library| {
            let (req, mut server) = requester(library, &[("REQ_RELAXED", relaxed)]).await;
            let (first, second) = (req.try_send("first").await, req.try_send("second").await);
            let request = server.recv().await;
            server.write(&wire::message(&request)).await;
            vec![first, second, show(request), req.recv().await]
        };
        alike(scenario, &["ok", second, "|first", "first"]).await;
    }
}

async fn correlation_discards_the_late_reply() {
    let scenario = async |library: &Library| {
        let (req, mut server) =
            requester(library, &[("REQ_RELAXED", 1), ("REQ_CORRELATE", 1)]).await;
        req.send_all(&["first", "second"]).await;
        let mut notes = Vec::new();
        for _ in 0..2 {
            let request = server.recv().await;
            notes.push(format!("{} bytes|{}", request[0].len(), show(&request[1..])));
            server.write(&wire::message(request)).await;
        }
        notes.push(req.recv().await);
        notes
    };
    alike(scenario, &["4 bytes||first", "4 bytes||second", "second"]).await;
}

async fn mandatory_reports_an_unknown_or_full_peer() {
    for (mandatory, expected) in [
        (0, ["ok", "never full", "job job job"]),
        (1, ["EHOSTUNREACH", "3 then EAGAIN", "job job job"]),
    ] {
        let scenario = async |library: &Library| {
            let place = Place::inproc();
            let dealer = library.bound("DEALER", &[("RCVHWM", 1)], &place).await;
            let options = [("ROUTER_MANDATORY", mandatory), ("SNDHWM", 2)];
            let router = library.open("ROUTER", &options).await;
            router.set_text("CONNECT_ROUTING_ID", "slow").await;
            router.connect(&place).await;
            let unknown = router.try_send("stranger|job").await;
            vec![unknown, router.fill("slow|job").await, dealer.waiting().await]
        };
        alike(scenario, &expected).await;
    }
}

/// A ROUTER, and two peers that claimed one name: the one that should have it, and the other.
async fn rivals(library: &Library, handover: i32) -> (Subject, Wire, Wire) {
    let place = Place::tcp();
    let router = library.bound("ROUTER", &[("ROUTER_HANDOVER", handover)], &place).await;
    let holder = router.visitor(&place, "DEALER", "name").await;
    let newcomer = router.visitor(&place, "DEALER", "name").await;
    if handover == 1 { (router, newcomer, holder) } else { (router, holder, newcomer) }
}

async fn handover_gives_the_name_to_the_newcomer() {
    for handover in [0, 1] {
        let scenario = async |library: &Library| {
            let (router, mut winner, _loser) = rivals(library, handover).await;
            winner.write(&wire::message(["hello"])).await;
            let greeting = router.recv().await;
            router.send_all(&["name|job", "name|end"]).await;
            vec![greeting, until_end(&mut winner).await]
        };
        alike(scenario, &["name|hello", "job"]).await;
    }
}

async fn only_zestmq_disconnects_the_peer_that_lost_its_name() {
    for handover in [0, 1] {
        let scenario = async |library: &Library| {
            let (router, _winner, mut loser) = rivals(library, handover).await;
            let fate = match router {
                Subject::Theirs(_) => {
                    loser.write(&wire::command("PING", &[0, 0])).await;
                    show([loser.read_frame().await.body])
                }
                Subject::Ours(_) => format!("closed after {} bytes", loser.closed().await.len()),
            };
            vec![fate]
        };
        unlike(scenario, &["\\x04PONG"], &["closed after 0 bytes"]).await;
    }
}

async fn a_probe_is_one_empty_frame() {
    let scenario = async |library: &Library| {
        let mut notes = Vec::new();
        for socket_type in ["DEALER", "ROUTER", "REQ"] {
            let place = Place::tcp();
            let _prober = library.dialling(socket_type, &[("PROBE_ROUTER", 1)], &place).await;
            notes.push(format!("{:?}", host(&place, "ROUTER").await.recv().await));
        }
        notes
    };
    alike(scenario, &["[[]]"; 3]).await;
}

async fn a_named_connect_can_be_addressed_at_once() {
    let scenario = async |library: &Library| {
        let place = Place::tcp();
        let router = library.open("ROUTER", &[("ROUTER_MANDATORY", 1)]).await;
        router.set_text("CONNECT_ROUTING_ID", "server").await;
        router.connect(&place).await;
        router.send_all(&["server|early", "server|end"]).await;
        let mut server = host(&place, "DEALER").await;
        server.write(&wire::message(["reply"])).await;
        vec![until_end(&mut server).await, router.recv().await]
    };
    alike(scenario, &["early", "server|reply"]).await;
}
