use super::*;
use crate::Message;
use crate::Stats;
use crate::message::FeedCommand;
use crate::{Address, Metadata, Notice};

fn inbox(hwm: usize, keep: Keep) -> Inbox {
    Inbox::new(Mark { messages: hwm, wire: usize::MAX }, keep, false)
}

/// Each message is a topic of one letter and a value, or `end` for a notice.
fn append(inbox: &mut Inbox, messages: &str) {
    let mut arrivals = Queue::default();
    for message in messages.split(' ') {
        match message {
            "end" => arrivals.push_command(&FeedCommand::Notice(Notice::SnapshotEnd(b"")).body()),
            _ => drop(arrivals.push(&message.split_at(1).into())),
        }
    }
    let notices = arrivals.measure_commands();
    inbox.append(&mut arrivals, notices, None, &mut Effects::default());
    inbox.tend();
}

fn read(inbox: &mut Inbox, most: usize) -> String {
    let mut next = || {
        let message = Message::with_content(inbox.pop()?);
        inbox.tend();
        let text =
            String::from_utf8_lossy(&Vec::from_iter(message.frames().flatten().copied())).into();
        Some(if message.notice().is_some() { "end".to_owned() } else { text })
    };
    Vec::from_iter((0..most).map_while(|_| next())).join(" ")
}

/// Received, unread and discarded.
fn counts(inbox: &Inbox) -> [u64; 3] {
    let mut stats = Stats::default();
    inbox.report(&mut stats);
    [stats.received(), stats.unread(), stats.discarded()].map(Count::messages)
}

fn sender(name: &str) -> Arc<Profile> {
    Arc::new(Profile {
        user_id: Some(name.into()),
        ..Profile::new(Address::Inproc, None, Metadata::default())
    })
}

#[test]
fn reading_pauses_at_the_hwm_and_goes_on_at_half() {
    let mut inbox = inbox(4, Keep::All);
    append(&mut inbox, "a1 a2 a3");
    assert_eq!((inbox.is_paused(), inbox.room().messages), (false, 1));
    append(&mut inbox, "a4");
    read(&mut inbox, 1);
    assert!(inbox.is_paused());
    read(&mut inbox, 1);
    assert!(!inbox.is_paused());
}

#[test]
fn only_the_newest_is_kept() {
    for (keep, kept, discarded) in [(Keep::Newest, "b2", 3), (Keep::NewestOfEachTopic, "a2 b2", 2)]
    {
        let mut inbox = inbox(1, keep);
        append(&mut inbox, "a1 b1");
        append(&mut inbox, "a2 b2");
        assert!(!inbox.is_paused());
        assert_eq!((&*read(&mut inbox, 9), counts(&inbox)), (kept, [4, 0, discarded]));
    }
}

#[test]
fn a_notice_keeps_its_place_and_counts_as_no_message() {
    for keep in [Keep::All, Keep::NewestOfEachTopic] {
        let mut inbox = inbox(9, keep);
        append(&mut inbox, "a1 end b1 end c1");
        assert_eq!((counts(&inbox), &*read(&mut inbox, 2)), ([3, 3, 0], "a1 end"));
        inbox.discard(2, DiscardReason::Unwanted, &mut Effects::default());
        assert_eq!((counts(&inbox), &*read(&mut inbox, 9)), ([3, 1, 1], "c1"));
    }
}

#[test]
fn leftovers_keep_their_senders_and_count_as_backlog_until_read() {
    let mut inbox = inbox(9, Keep::All);
    for name in ["first", "second"] {
        append(&mut inbox, "a1 a2");
        inbox.forget_peer(sender(name));
    }
    append(&mut inbox, "a3");
    for name in [Some("first"), Some("first"), Some("second"), Some("second"), None] {
        assert_eq!(inbox.earlier_sender().and_then(|it| it.user_id.as_deref()), name);
        assert_eq!(inbox.backlog() > 0, name.is_some());
        read(&mut inbox, 1);
    }
}
