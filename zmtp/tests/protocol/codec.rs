//! Frames, commands, metadata and limits.

use std::borrow::Cow;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zestmq_zmtp::{Command, Decoder, Error, Header, Item, Limit, Limits, Mechanism, Metadata};

use crate::ends::{Delivery, End, config, connected, mechanisms, split_frames};
use crate::{command, frame, greeting};

const NULL: (Mechanism, Mechanism) = (Mechanism::Null, Mechanism::Null);
const SMALL: Limits = Limits { message_size: 100, frame_size: 80, frames: 3, handshake_size: 300 };

fn decoder(limits: Limits) -> Decoder {
    connected(NULL, limits).1.session.unwrap().decoder
}

fn encoded(minor: u8, command: Command<'_>) -> Vec<u8> {
    let mut end = End::new(config(Mechanism::Null));
    end.feed(&[greeting(minor, "NULL"), crate::command(b"\x05READY")].concat());
    let mut wire = Vec::new();
    end.session.unwrap().encoder.command(command, &mut wire);
    wire
}

fn feed_in_pieces(end: &mut End, mut wire: &[u8], sizes: &[usize]) {
    for &size in sizes.iter().cycle() {
        let piece;
        (piece, wire) = wire.split_at(size.min(wire.len()));
        end.feed(piece);
        if wire.is_empty() {
            break;
        }
    }
}

fn body() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![4 => vec(any::<u8>(), 0..20), 1 => vec(any::<u8>(), 220..260)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_encoded_is_decoded(
        mechanism in 0..3usize,
        messages in vec(vec((body(), any::<bool>()), 1..4), 0..6),
        pieces in vec(1..400usize, 1..5),
    ) {
        let (mut client, mut server) = connected(mechanisms()[mechanism].clone(), Limits::default());
        let encoder = &mut client.session.as_mut().unwrap().encoder;
        let (mut wire, mut expected) = (Vec::new(), Vec::new());
        for message in messages {
            for (index, (body, ping_first)) in message.iter().enumerate() {
                if *ping_first {
                    encoder.command(Command::Ping { ttl: Duration::ZERO, context: b"x" }, &mut wire);
                    expected.push(Delivery::Command(b"\x04PING\0\0x".to_vec()));
                }
                encoder.frame(body, index + 1 < message.len(), &mut wire);
            }
            expected.push(Delivery::Message(message.into_iter().map(|(body, _)| body).collect()));
        }
        feed_in_pieces(&mut server, &wire, &pieces);
        prop_assert_eq!((server.delivered, server.error), (expected, None));
    }

    #[test]
    fn any_split_of_any_stream_decodes_alike(
        frames in vec((any::<bool>(), prop::bool::weighted(0.1), 0..84usize), 0..12),
        tail in vec(any::<u8>(), 0..12),
        pieces in vec(1..100usize, 1..5),
    ) {
        let frames = frames.into_iter().map(|(more, command, size)| frame(more, command, &vec![7; size]));
        let wire: Vec<u8> = frames.flatten().chain(tail).collect();
        let [whole, split] = [&[usize::MAX], &pieces[..]].map(|pieces| {
            let (_, mut end) = connected(NULL, SMALL);
            feed_in_pieces(&mut end, &wire, pieces);
            (end.delivered, end.error)
        });
        prop_assert_eq!(whole, split);
    }

    #[test]
    fn headers_round_trip(more: bool, command: bool, size in prop_oneof![0..600u64, any::<u64>()]) {
        let (header, mut wire) = (Header { more, command, size }, Vec::new());
        header.write(&mut wire);
        prop_assert_eq!(Header::parse(&wire), Some((header, if size < 256 { 2 } else { 9 })));
        prop_assert_eq!(Header::parse(&wire[..wire.len() - 1]), None);
    }
}

#[test]
fn whole_messages_come_as_one_run_that_ends_before_a_command() {
    let run = b"\x00\x01a\x01\x02bc\x00\x00\xf2\0\0\0\0\0\0\0\x01d";
    let wire = [run, &command(b"\x04PONG")[..], b"\x00\x01e"].concat();
    let mut decoder = decoder(Limits::default());
    let messages = Item::Messages { wire: run, count: 3, payload: 4 };
    assert_eq!(decoder.decode(&wire), Ok((messages, run.len())));
    assert_eq!(decoder.decode(&wire[run.len()..]), Ok((Item::Command(b"\x04PONG".into()), 7)));
}

#[test]
fn an_unfinished_message_comes_frame_by_frame() {
    let mut decoder = decoder(Limits::default());
    let item = |body, more| Item::Frame { body: Cow::Borrowed(body), more };
    assert_eq!(decoder.decode(b"\x01\x01a\x00\x05b"), Ok((item(&b"a"[..], true), 3)));
    assert_eq!(decoder.decode(b"\x00\x05b"), Ok((Item::Incomplete { needed: 7 }, 0)));
    assert_eq!(decoder.decode(b"\x00\x05bcdef\x00\x00"), Ok((item(b"bcdef", false), 7)));
}

#[test]
fn each_limit_admits_its_value_and_refuses_one_more() {
    let cases: [(&[usize], &[usize], Limit); 3] = [
        (&[80], &[81], Limit::FrameSize(80)),
        (&[50, 50], &[50, 51], Limit::MessageSize(100)),
        (&[0, 0, 0], &[0, 0, 0, 0], Limit::Frames(3)),
    ];
    let message = |sizes: &[usize]| sizes.iter().map(|&size| vec![0; size]).collect::<Vec<_>>();
    for pair in mechanisms() {
        for (allowed, refused, limit) in cases {
            let (mut client, mut server) = connected(pair.clone(), SMALL);
            for sizes in [allowed, allowed, refused, allowed] {
                client.send(&message(sizes));
            }
            server.feed(&client.take());
            assert_eq!(server.delivered, vec![Delivery::Message(message(allowed)); 2]);
            assert_eq!(server.error, Some(Error::Limit(limit)));
        }
    }
}

#[test]
fn a_huge_claim_is_refused_from_its_header() {
    for pair in mechanisms() {
        for (command, size) in [(false, 1 << 63), (false, u64::MAX), (true, 1 << 31)] {
            let (mut client, mut server) = connected(pair.clone(), Limits::default());
            Header { more: false, command, size }.write(&mut client.out);
            server.feed(&client.take());
            assert_eq!(server.error, Some(Error::Limit(Limit::MessageSize(1 << 30))));
        }
    }
}

#[test]
fn a_huge_claim_without_limits_just_waits() {
    let mut decoder = decoder(Limits { message_size: u64::MAX, ..Limits::default() });
    let claim = b"\x02\xff\xff\xff\xff\xff\xff\xff\xff";
    assert_eq!(decoder.decode(claim), Ok((Item::Incomplete { needed: usize::MAX }, 0)));
}

#[test]
fn a_tiny_message_limit_still_admits_commands() {
    for pair in mechanisms() {
        let limits = Limits { message_size: 1, handshake_size: 300, ..Limits::default() };
        let (mut client, mut server) = connected(pair, limits);
        let encoder = &mut client.session.as_mut().unwrap().encoder;
        encoder.command(Command::Subscribe(&[0; 290]), &mut client.out);
        encoder.command(Command::Subscribe(&[0; 291]), &mut client.out);
        server.feed(&client.take());
        assert_eq!(server.delivered.len(), 1);
        assert_eq!(server.error, Some(Error::Limit(Limit::MessageSize(1))));
    }
}

#[test]
fn subscriptions_take_the_form_of_the_peers_version() {
    assert_eq!(encoded(1, Command::Subscribe(b"a")), b"\x04\x0b\x09SUBSCRIBEa");
    assert_eq!(encoded(1, Command::Cancel(b"a")), b"\x04\x08\x06CANCELa");
    assert_eq!(encoded(0, Command::Subscribe(b"a")), b"\x00\x02\x01a");
    assert_eq!(encoded(0, Command::Cancel(b"a")), b"\x00\x02\x00a");
    // The length at which libzmq misframes.
    assert_eq!(split_frames(&encoded(0, Command::Subscribe(&[1; 255])))[0].1, [1; 256]);
}

#[test]
fn a_ping_is_kept_within_what_libzmq_understands() {
    let ping = |ttl, context| encoded(1, Command::Ping { ttl, context });
    assert_eq!(ping(Duration::from_millis(299), b"hi"), command(b"\x04PING\0\x02hi"));
    assert_eq!(ping(Duration::MAX, &[b'x'; 17]), command(b"\x04PING\x02\x8fxxxxxxxxxxxxxxxx"));
}

#[test]
fn commands_are_parsed() {
    let ping = Command::Ping { ttl: Duration::from_millis(25_700), context: b"hi" };
    assert_eq!(Command::parse(b"\x04PING\x01\x01hi"), Ok(ping));
    assert_eq!(Command::parse(b"\x04PONGhi"), Ok(Command::Pong(b"hi")));
    assert_eq!(Command::parse(b"\x09SUBSCRIBE"), Ok(Command::Subscribe(b"")));
    assert_eq!(Command::parse(b"\x06CANCELa"), Ok(Command::Cancel(b"a")));
    assert_eq!(Command::parse(b"\x04JOINa"), Ok(Command::Other));
    assert_eq!(Command::parse(b"\x04PING\0"), Err(Error::Malformed("PING")));
    assert_eq!(Command::parse(b"\x05PING"), Err(Error::Malformed("command")));
    assert_eq!(Command::parse(b""), Err(Error::Malformed("command")));
    let continued = frame(true, true, b"\x04PONG");
    assert_eq!(decoder(SMALL).decode(&continued), Err(Error::Malformed("command")));
}

#[test]
fn metadata_ignores_case_and_insert_removes_every_namesake() {
    let mut metadata = Metadata::parse(b"\x01a\0\0\0\x011\x01b\0\0\0\0\x01A\0\0\0\x012").unwrap();
    assert_eq!(metadata.get("A"), Some(&b"1"[..]));
    metadata.insert("a", b"3");
    assert_eq!(metadata.iter().collect::<Vec<_>>(), [("b", &b""[..]), ("a", b"3")]);
}

#[test]
fn bad_metadata_is_refused() {
    for wire in [&b"\x01a\0\0"[..], b"\x01a\xff\xff\xff\xffx", b"\0\0\0\0\0", b"\x01\xff\0\0\0\0"] {
        assert_eq!(Metadata::parse(wire), Err(Error::Malformed("property")));
    }
}
