use std::time::Duration;

use tokio::time::{Instant, advance};

use super::WhenFull::{Drop, KeepLatest};
use super::*;
use crate::Message;
use crate::queue::{LastValues, Selection};

const SECOND: Duration = Duration::from_secs(1);

fn outbox(hwm: usize, expiry: Option<Duration>) -> Outbox {
    let mut outbox = Outbox::new(Mark { messages: hwm, wire: usize::MAX }, expiry, false);
    outbox.meet_peer(true);
    outbox
}

/// Each message is a topic of one letter and a value.
fn push(outbox: &mut Outbox, when_full: WhenFull, messages: &str) {
    for message in messages.split(' ').map(|it| Message::from(it.split_at(1))) {
        let parcel = &mut Parcel::new(Envelope::None, Body::Message(&message));
        outbox.push(parcel, when_full, &mut Effects::default());
    }
}

fn take(outbox: &mut Outbox) -> Batch {
    let mut batch = Batch::default();
    outbox.take(&mut batch, |_| true, Keeping::Reference, &mut Effects::default());
    batch
}

/// All that a writer gets, with each notice as the count of its gap or as `end`.
fn write_all(outbox: &mut Outbox) -> String {
    let mut words = Vec::new();
    while outbox.has_output() {
        let Batch { mut control, mut messages, .. } = take(outbox);
        outbox.written(messages.load());
        words.extend(std::iter::from_fn(|| control.pop_marked()).map(|it| match it.notice() {
            Some(crate::Notice::Missed { count, .. }) => format!("-{count}"),
            _ => "end".into(),
        }));
        let text =
            |message: Message| String::from_utf8(message.frames().flatten().copied().collect());
        words.extend(std::iter::from_fn(|| messages.pop()).map(|it| text(it).unwrap()));
    }
    let mut stats = Stats::default();
    outbox.report(&mut stats);
    assert_eq!(stats.accepted(), stats.sent() + stats.dropped());
    words.join(" ")
}

#[test]
fn a_gap_is_told_at_its_place() {
    let mut outbox = outbox(2, None);
    push(&mut outbox, Drop, "a1 a2 a3 a4");
    outbox.set_rules(Mark { messages: 3, wire: usize::MAX }, false);
    push(&mut outbox, Drop, "a5 a6");
    assert_eq!(write_all(&mut outbox), "a1 a2 -2 a5 -1");
    assert_eq!(outbox.take_unreported(), Some((3, DropReason::Hwm)));
}

#[test]
fn a_newer_message_takes_the_place_of_its_topic() {
    let mut outbox = outbox(1, None);
    push(&mut outbox, KeepLatest, "a1 a2 b1 a3");
    push(&mut outbox, WhenFull::Exceed, "a4");
    push(&mut outbox, KeepLatest, "a5");
    assert_eq!(write_all(&mut outbox), "a1 -1 a3 b1 a4 a5");
}

#[test]
fn conflation_spares_what_is_in_flight() {
    let mut outbox = Outbox::new(Mark { messages: 1, wire: 1 }, None, true);
    push(&mut outbox, Drop, "a1");
    let (position, mut batch) = (outbox.position(), take(&mut outbox));
    push(&mut outbox, Drop, "a2 a3 a4");
    assert!(outbox.is_behind(position));
    outbox.rewind(&mut batch.messages, &mut Effects::default());
    assert_eq!(write_all(&mut outbox), "a1 a4");
}

#[tokio::test(start_paused = true)]
async fn each_message_expires_at_its_own_time_even_after_it_comes_back() {
    let mut outbox = outbox(1, Some(2 * SECOND));
    push(&mut outbox, KeepLatest, "a1 b1 c1 d1");
    advance(SECOND).await;
    push(&mut outbox, KeepLatest, "b2");
    let mut batch = take(&mut outbox);
    outbox.rewind(&mut batch.messages, &mut Effects::default());
    assert_eq!(outbox.first_deadline(), Some(Instant::now() + SECOND));
    advance(SECOND).await;
    assert!(outbox.drop_expired(Instant::now(), &mut Effects::default()));
    assert_eq!(write_all(&mut outbox), "-3 b2");
}

#[test]
fn a_reservation_holds_whatever_is_queued_later() {
    let (mut outbox, one) = (outbox(2, None), Load { messages: 1, ..Load::default() });
    outbox.reserve(one);
    push(&mut outbox, WhenFull::Exceed, "a1 a2");
    assert!(!outbox.has_room());
    outbox.claim(one);
    assert!(outbox.has_room());
    outbox.end_claim();
    assert!(!outbox.has_room());
}

#[test]
fn a_snapshot_is_read_as_it_is_written_and_ends_after_what_superseded_it() {
    let (mut outbox, mut cache) = (outbox(1, None), LastValues::default());
    cache.set_capacity(1 << 20);
    ["a1", "b1", "c1"].iter().for_each(|it| cache.store(&it.split_at(1).into()));
    let read_one = |cache: &LastValues, cursor: &mut _, out: &mut _| {
        cache.read(cursor, out, 1, |_| crate::queue::Choice::Take)
    };
    let cursor = cache.cursor(b"", Selection::Subscribed, 0);
    outbox.push_snapshot(cursor, |cursor: &mut _, out: &mut _, _| read_one(&cache, cursor, out));
    assert!(outbox.has_room() && outbox.waiting().messages == 1);
    cache.store(&("b", "2").into());
    push(&mut outbox, Drop, "b2");

    let first = take(&mut outbox).messages;
    outbox.written(first.load());
    assert!(outbox.needs_snapshot_slice());
    outbox.continue_snapshot(|cursor: &mut _, out: &mut _, _| read_one(&cache, cursor, out));
    assert_eq!(write_all(&mut outbox), "c1 b2 end");
}
