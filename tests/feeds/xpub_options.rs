//! The options of XPUB.

use zestmq_tests::parity::{Library, Subject, alike, unlike, until_end};
use zestmq_tests::wire::{self, Wire};
use zestmq_tests::{Place, both_flavours};

both_flavours!(
    verbosity_chooses_what_is_reported,
    only_libzmq_reports_a_cancel_that_changes_nothing,
    the_welcome_comes_first_whatever_is_subscribed,
    topics_are_counted_once,
    inverted_matching_sends_what_was_not_asked_for,
    an_inverted_subscriber_filters_the_other_way,
    manual_approval_applies_only_what_the_application_says,
    manual_last_value_sends_once_to_the_requester,
);

/// A bound XPUB and two plain subscribers.
async fn trio(library: &Library, options: &[(&str, i32)]) -> (Subject, Wire, Wire) {
    let place = Place::tcp();
    let publisher = library.bound("XPUB", options, &place).await;
    let first = publisher.visitor(&place, "XSUB", "").await;
    let second = publisher.visitor(&place, "XSUB", "").await;
    (publisher, first, second)
}

/// Sends requests such as `+topic -topic`.
async fn write_requests(peer: &mut Wire, requests: &str) {
    for (sign, topic) in requests.split_whitespace().map(|request| request.split_at(1)) {
        let name = if sign == "+" { "SUBSCRIBE" } else { "CANCEL" };
        peer.write(&wire::command(name, topic.as_bytes())).await;
    }
}

async fn report(publisher: &Subject) -> String {
    publisher.recv().await.replace("\\x01", "+").replace("\\x00", "-")
}

/// Sends requests, and returns what the publisher reports of them.
async fn request(publisher: &Subject, peer: &mut Wire, requests: &str) -> String {
    write_requests(peer, requests).await;
    peer.write(&wire::message(["done"])).await;
    let mut reports = Vec::new();
    loop {
        match report(publisher).await {
            text if text == "done" => return reports.join(" "),
            text => reports.push(text),
        }
    }
}

async fn verbosity_chooses_what_is_reported() {
    for (options, expected) in [
        (&[][..], ["+a +b", "+c", "", "-c", "-a -b"]),
        (&[("XPUB_VERBOSE", 1)], ["+a +a +b", "+a +b +c", "", "-c", "-a -b"]),
        (&[("XPUB_VERBOSER", 1)], ["+a +a +b", "+a +b +c", "-a", "-b -c", "-a -b"]),
    ] {
        let scenario = async |library: &Library| {
            let (publisher, mut first, mut second) = trio(library, options).await;
            let mut notes = vec![
                request(&publisher, &mut first, "+a +a +b").await,
                request(&publisher, &mut second, "+a +b +c").await,
                request(&publisher, &mut second, "-a").await,
            ];
            drop(second);
            let mut farewell = vec![report(&publisher).await];
            while farewell.last().unwrap() != "-c" {
                farewell.push(report(&publisher).await);
            }
            notes.extend([farewell.join(" "), request(&publisher, &mut first, "-a -b").await]);
            notes
        };
        alike(scenario, &expected).await;
    }
}

/// Passed on by a proxy, libzmq's report would end the other peer's subscription upstream.
async fn only_libzmq_reports_a_cancel_that_changes_nothing() {
    let scenario = async |library: &Library| {
        let (publisher, mut first, mut second) = trio(library, &[]).await;
        request(&publisher, &mut first, "+held").await;
        vec![request(&publisher, &mut second, "-unknown -held").await]
    };
    unlike(scenario, &["-unknown -held"], &["-unknown"]).await;
}

async fn the_welcome_comes_first_whatever_is_subscribed() {
    let scenario = async |library: &Library| {
        let (place, mut notes) = (Place::tcp(), Vec::new());
        let publisher = library.bound("XPUB", &[], &place).await;
        for welcome in ["hello", "hello again", ""] {
            publisher.set_text("XPUB_WELCOME_MSG", welcome).await;
            let mut peer = publisher.visitor(&place, "XSUB", "").await;
            request(&publisher, &mut peer, "+end").await;
            publisher.send_all(&["end"]).await;
            notes.push(until_end(&mut peer).await);
        }
        notes
    };
    alike(scenario, &["hello", "hello again", ""]).await;
}

async fn topics_are_counted_once() {
    let scenario = async |library: &Library| {
        let (publisher, mut first, mut second) = trio(library, &[]).await;
        let mut notes = vec![publisher.topic_count().await];
        request(&publisher, &mut first, "+a +a +ab +").await;
        for requests in ["+a +b", "-a", "-b"] {
            request(&publisher, &mut second, requests).await;
            notes.push(publisher.topic_count().await);
        }
        let subscriber = library.open("SUB", &[]).await;
        for option in ["SUBSCRIBE", "SUBSCRIBE", "UNSUBSCRIBE", "UNSUBSCRIBE"] {
            subscriber.set_text(option, "a").await;
            notes.push(subscriber.topic_count().await);
        }
        notes
    };
    alike(scenario, &["0", "4", "4", "3", "1", "1", "1", "0"]).await;
}

async fn inverted_matching_sends_what_was_not_asked_for() {
    let scenario = async |library: &Library| {
        let (publisher, mut picky, mut silent) = trio(library, &[("INVERT_MATCHING", 1)]).await;
        request(&publisher, &mut picky, "+a +b").await;
        publisher.send_all(&["a1", "b1", "c1"]).await;
        request(&publisher, &mut picky, "-a").await;
        publisher.send_all(&["a2", "b2", "end"]).await;
        vec![until_end(&mut picky).await, until_end(&mut silent).await]
    };
    alike(scenario, &["c1 a2", "a1 b1 c1 a2 b2"]).await;
}

async fn an_inverted_subscriber_filters_the_other_way() {
    let scenario = async |library: &Library| {
        let (place, mut notes) = (Place::tcp(), Vec::new());
        let subscriber = library.bound("SUB", &[], &place).await;
        subscriber.set_text("SUBSCRIBE", "a").await;
        let mut publisher = subscriber.visitor(&place, "PUB", "").await;
        for (invert, texts) in [(0, ["b1", "a1"]), (1, ["a2", "b2"])] {
            subscriber.set("INVERT_MATCHING", invert).await;
            publisher.write(&texts.map(|text| wire::message([text])).concat()).await;
            notes.push(subscriber.recv().await);
        }
        notes
    };
    alike(scenario, &["a1", "b2"]).await;
}

/// Reads one request of `peer`, and answers it by setting `option` to each of the `topics`.
async fn decide(
    publisher: &Subject,
    peer: &mut Wire,
    request: &str,
    option: &str,
    topics: &[&str],
) -> String {
    write_requests(peer, request).await;
    let report = report(publisher).await;
    for topic in topics {
        publisher.set_text(option, topic).await;
    }
    report
}

async fn manual_approval_applies_only_what_the_application_says() {
    let scenario = async |library: &Library| {
        let (publisher, mut first, mut second) = trio(library, &[("XPUB_MANUAL", 1)]).await;
        let mut notes = vec![
            decide(&publisher, &mut first, "+a", "SUBSCRIBE", &["a", "b", "end"]).await,
            decide(&publisher, &mut second, "+a", "SUBSCRIBE", &["c", "end"]).await,
        ];
        publisher.send_all(&["a1", "b1", "c1"]).await;
        notes.push(decide(&publisher, &mut first, "-a", "UNSUBSCRIBE", &["b"]).await);
        publisher.send_all(&["a2", "b2", "end"]).await;
        notes.extend([until_end(&mut first).await, until_end(&mut second).await]);
        drop(second);
        notes.push(report(&publisher).await);
        notes
    };
    alike(scenario, &["+a", "+a", "-a", "a1 b1 a2", "c1", "-a"]).await;
}

async fn manual_last_value_sends_once_to_the_requester() {
    let scenario = async |library: &Library| {
        let options = [("XPUB_MANUAL_LAST_VALUE", 1)];
        let (publisher, mut first, mut second) = trio(library, &options).await;
        decide(&publisher, &mut first, "+a", "SUBSCRIBE", &["a", "end"]).await;
        publisher.send_all(&["a1"]).await;
        decide(&publisher, &mut second, "+a", "SUBSCRIBE", &["a", "end"]).await;
        publisher.send_all(&["a2", "a3"]).await;
        decide(&publisher, &mut second, "+b", "SUBSCRIBE", &[]).await;
        publisher.send_all(&["b4", "a5", "end"]).await;
        vec![until_end(&mut first).await, until_end(&mut second).await]
    };
    alike(scenario, &["a1 a3 a5", "a2 a3 a5"]).await;
}
