//! SNDHWM, RCVHWM, XPUB_NODROP, CONFLATE and IMMEDIATE.

use zestmq_tests::parity::{Library, Subject, alike, host, unlike, until_end};
use zestmq_tests::traffic::show;
use zestmq_tests::{Place, both_flavours, wire};

both_flavours!(
    the_send_hwm_counts_whole_messages,
    changing_the_hwm_affects_existing_queues,
    only_zestmq_reopens_a_full_queue_when_its_hwm_rises,
    inproc_holds_both_hwms,
    a_receiver_at_its_hwm_drops_nothing,
    a_publisher_drops_for_the_full_subscriber_only,
    nodrop_refuses_for_all_while_a_match_is_full,
    conflate_sends_the_newest,
    conflate_receives_the_newest_of_each_peer,
    only_zestmq_conflates_whole_messages,
    immediate_passes_over_an_absent_peer,
);

async fn the_send_hwm_counts_whole_messages() {
    let scenario = async |library: &Library| {
        let (nobody, mut notes) = (Place::tcp(), Vec::new());
        for options in [&[][..], &[("SNDHWM", 5)], &[("SNDHWM", 0)]] {
            notes.push(library.dialling("PUSH", options, &nobody).await.fill("a|b|c").await);
        }
        notes.push(library.bound("PUSH", &[], &Place::tcp()).await.fill("a").await);
        notes
    };
    alike(scenario, &["1000 then EAGAIN", "5 then EAGAIN", "never full", "0 then EAGAIN"]).await;
}

async fn changing_the_hwm_affects_existing_queues() {
    let scenario = async |library: &Library| {
        let (nobody, mut notes) = (Place::tcp(), Vec::new());
        for mark in [8, 3, 1] {
            let push = library.dialling("PUSH", &[("SNDHWM", 5)], &nobody).await;
            push.send_all(&["a", "b"]).await;
            push.set("SNDHWM", mark).await;
            notes.push(push.fill("c").await);
        }
        notes
    };
    alike(scenario, &["6 then EAGAIN", "1 then EAGAIN", "0 then EAGAIN"]).await;
}

async fn only_zestmq_reopens_a_full_queue_when_its_hwm_rises() {
    let scenario = async |library: &Library| {
        let nobody = Place::tcp();
        let push = library.dialling("PUSH", &[("SNDHWM", 5)], &nobody).await;
        push.fill("a").await;
        push.set("SNDHWM", 8).await;
        vec![push.fill("a").await]
    };
    unlike(scenario, &["0 then EAGAIN"], &["3 then EAGAIN"]).await;
}

async fn inproc_holds_both_hwms() {
    let scenario = async |library: &Library| {
        let mut notes = Vec::new();
        for (send, receive) in [(2, 3), (2, 0), (0, 3)] {
            let place = Place::inproc();
            let _pull = library.bound("PULL", &[("RCVHWM", receive)], &place).await;
            notes.push(library.dialling("PUSH", &[("SNDHWM", send)], &place).await.fill("a").await);
        }
        notes
    };
    alike(scenario, &["5 then EAGAIN", "never full", "never full"]).await;
}

async fn a_receiver_at_its_hwm_drops_nothing() {
    let sent = Vec::from_iter((0..300).map(|number| number.to_string()));
    let scenario = async |library: &Library| {
        let place = Place::tcp();
        let subscriber = library.bound("SUB", &[("RCVHWM", 1)], &place).await;
        subscriber.set_text("SUBSCRIBE", "").await;
        let mut publisher = subscriber.visitor(&place, "PUB", "").await;
        publisher.write(&Vec::from_iter(sent.iter().flat_map(|it| wire::message([it])))).await;
        let mut notes = Vec::new();
        for _ in &sent {
            notes.push(subscriber.recv().await);
        }
        notes
    };
    alike(scenario, &Vec::from_iter(sent.iter().map(String::as_str))).await;
}

/// A publisher, a subscriber of `a` with room for three, and one of everything with no limit.
async fn tight_and_roomy(library: &Library, nodrop: i32) -> [Subject; 3] {
    let place = Place::inproc();
    let publisher = library.bound("XPUB", &[("SNDHWM", 2), ("XPUB_NODROP", nodrop)], &place).await;
    let join = async |mark, topic| {
        let subscriber = library.dialling("SUB", &[("RCVHWM", mark)], &place).await;
        subscriber.set_text("SUBSCRIBE", topic).await;
        publisher.recv().await;
        subscriber
    };
    let (tight, roomy) = (join(1, "a").await, join(100, "").await);
    [publisher, tight, roomy]
}

async fn a_publisher_drops_for_the_full_subscriber_only() {
    let scenario = async |library: &Library| {
        let [publisher, tight, roomy] = tight_and_roomy(library, 0).await;
        publisher.send_all(&["a1", "a2", "a3", "a4", "a5"]).await;
        vec![tight.waiting().await, roomy.waiting().await]
    };
    alike(scenario, &["a1 a2 a3", "a1 a2 a3 a4 a5"]).await;
}

async fn nodrop_refuses_for_all_while_a_match_is_full() {
    let scenario = async |library: &Library| {
        let [publisher, tight, roomy] = tight_and_roomy(library, 1).await;
        let outcome = publisher.fill("a").await;
        vec![outcome, tight.waiting().await, roomy.waiting().await]
    };
    alike(scenario, &["3 then EAGAIN", "a a a", "a a a"]).await;

    let unconcerned = async |library: &Library| {
        let [publisher, _tight, roomy] = tight_and_roomy(library, 1).await;
        publisher.send_all(&["a", "a", "a", "b"]).await;
        vec![roomy.waiting().await]
    };
    alike(unconcerned, &["a a a b"]).await;
}

/// What a peer that comes late gets first from a conflating PUSH.
async fn conflated(library: &Library, texts: &[&str]) -> Vec<String> {
    let place = Place::tcp();
    let push = library.dialling("PUSH", &[("CONFLATE", 1), ("SNDHWM", 1)], &place).await;
    push.send_all(texts).await;
    vec![show(host(&place, "PULL").await.recv().await)]
}

async fn conflate_sends_the_newest() {
    alike(async |library| conflated(library, &["1", "2", "3"]).await, &["3"]).await;
}

async fn only_zestmq_conflates_whole_messages() {
    unlike(async |library| conflated(library, &["a|1", "a|2"]).await, &["2"], &["a|2"]).await;
}

async fn conflate_receives_the_newest_of_each_peer() {
    let scenario = async |library: &Library| {
        let place = Place::tcp();
        let pull = library.bound("PULL", &[("CONFLATE", 1)], &place).await;
        let mut peers = Vec::new();
        for texts in [["a1", "a2", "a3"], ["b1", "b2", "b3"]] {
            let mut peer = pull.visitor(&place, "PUSH", "").await;
            peer.write(&texts.map(|text| wire::message([text])).concat()).await;
            // The answer to a ping shows that all before it has been read.
            peer.write(&wire::command("PING", &[0, 0])).await;
            peer.read_frame().await;
            peers.push(peer);
        }
        let mut notes = vec![pull.recv().await, pull.recv().await, pull.waiting().await];
        notes.sort();
        notes
    };
    alike(scenario, &["", "a3", "b3"]).await;
}

async fn immediate_passes_over_an_absent_peer() {
    let scenario = async |library: &Library| {
        let mut notes = Vec::new();
        for immediate in [0, 1] {
            let (present, absent) = (Place::tcp(), Place::tcp());
            let push = library.dialling("PUSH", &[("IMMEDIATE", immediate)], &present).await;
            notes.push(push.try_send("early").await);
            push.connect(&absent).await;
            push.missed(&absent).await;
            let mut peer = host(&present, "PULL").await;
            push.greeted().await;
            push.send_all(&["job", "job", "job", "job", "end", "end"]).await;
            notes.push(until_end(&mut peer).await);
        }
        notes
    };
    // zestmq's peer that is up gets the share of one that is down.
    let notes = |first| ["ok", first, "EAGAIN", "job job job job"];
    unlike(scenario, &notes("early job job"), &notes("early job job job job")).await;
}
