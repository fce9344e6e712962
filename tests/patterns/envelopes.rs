//! Each scenario runs on libzmq too, which shows that the expected outcome is libzmq's own.

use zestmq_tests::any::{EitherSocket, Library};
use zestmq_tests::{Place, both_flavours, frames};

both_flavours!(
    rep_returns_every_hop_of_the_envelope,
    rep_skips_requests_without_a_delimiter,
    req_adds_and_strips_one_empty_frame,
    router_gives_anonymous_peers_distinct_ids,
    router_drops_messages_for_unknown_peers,
    xsub_passes_other_messages_upstream,
);

/// A bound socket from each library in turn, with libzmq peers connected to it.
async fn subjects<const N: usize>(
    subject_type: &'static str,
    peer_types: [&'static str; N],
) -> Vec<(EitherSocket, [EitherSocket; N])> {
    let libraries = Library::both();
    let mut setups = Vec::new();
    for library in &libraries {
        let (subject, place) = (library.open(subject_type).await, Place::tcp());
        subject.bind(&place).await;
        let mut peers = Vec::new();
        for peer_type in peer_types {
            let peer = libraries[1].open(peer_type).await;
            peer.connect(&place).await;
            peers.push(peer);
        }
        setups.push((subject, peers.try_into().unwrap()));
    }
    setups
}

async fn rep_returns_every_hop_of_the_envelope() {
    for (rep, [dealer]) in subjects("REP", ["DEALER"]).await {
        dealer.send(["far", "near", "", "ask", "", "more"]).await;
        assert_eq!(rep.recv().await, frames(["ask", "", "more"]));
        rep.send(["", "answer"]).await;
        assert_eq!(dealer.recv().await, frames(["far", "near", "", "", "answer"]));
    }
}

async fn rep_skips_requests_without_a_delimiter() {
    for (rep, [dealer]) in subjects("REP", ["DEALER"]).await {
        for request in [&["bare"][..], &["no", "delimiter"], &["", "proper"]] {
            dealer.send(request).await;
        }
        assert_eq!(rep.recv().await, frames(["proper"]));
        rep.send(["answer"]).await;
        assert_eq!(dealer.recv().await, frames(["", "answer"]));
    }
}

async fn req_adds_and_strips_one_empty_frame() {
    for (req, [router]) in subjects("REQ", ["ROUTER"]).await {
        req.send(["", "ask"]).await;
        let request = router.recv().await;
        assert_eq!(request[1..], frames(["", "", "ask"]));
        router.send([&request[0][..], b"", b"", b"answer"]).await;
        assert_eq!(req.recv().await, frames(["", "answer"]));
    }
}

async fn router_gives_anonymous_peers_distinct_ids() {
    for (router, dealers) in subjects("ROUTER", ["DEALER"; 3]).await {
        let mut requests = Vec::new();
        for (name, dealer) in ["a", "b", "c"].iter().zip(&dealers) {
            dealer.send([name]).await;
            requests.push(router.recv().await);
        }
        for request in requests.iter().rev() {
            router.send(request).await;
        }
        for (name, dealer) in ["a", "b", "c"].iter().zip(&dealers) {
            assert_eq!(dealer.recv().await, frames([name]));
        }
    }
}

async fn router_drops_messages_for_unknown_peers() {
    for (router, [dealer]) in subjects("ROUTER", ["DEALER"]).await {
        dealer.send(["hello"]).await;
        let hello = router.recv().await;
        router.send(["nobody", "lost"]).await;
        router.send(&hello).await;
        assert_eq!(dealer.recv().await, frames(["hello"]));
    }
}

async fn xsub_passes_other_messages_upstream() {
    for (xsub, publishers) in subjects("XSUB", ["XPUB"; 2]).await {
        for xpub in &publishers {
            xpub.wait_for_peer().await;
        }
        xsub.send(["note", "to all"]).await;
        for xpub in &publishers {
            assert_eq!(xpub.recv().await, frames(["note", "to all"]));
        }
    }
    for (xpub, [xsub]) in subjects("XPUB", ["XSUB"]).await {
        xpub.wait_for_peer().await;
        xsub.send(["note", "to all"]).await;
        assert_eq!(xpub.recv().await, frames(["note", "to all"]));
    }
}
