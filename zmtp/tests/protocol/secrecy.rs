//! What CURVE promises when the keys are wrong or the bytes are interfered with.

use zestmq_zmtp::{Error, KeyError, Limits, Mechanism, PublicKey, SecretKey};

use crate::ends::{
    Delivery, End, client_key, config, connected, converse, mechanisms, server_key, split_frames,
};
use crate::{command, frame};

fn curve() -> (Mechanism, Mechanism) {
    let [.., curve] = mechanisms();
    curve
}

fn fresh() -> [End; 2] {
    <[_; 2]>::from(curve()).map(|mechanism| End::new(config(mechanism)))
}

/// A client, a server, and the boxes of the client's messages `0`, `1` and `2`.
fn three_boxes() -> (End, End, [Vec<u8>; 3]) {
    let (mut client, server) = connected(curve(), Limits::default());
    let boxes = [0, 1, 2].map(|number| {
        client.send(&[[number]]);
        client.take()
    });
    (client, server, boxes)
}

#[test]
fn commands_have_the_specified_sizes_and_hide_their_content() {
    let [mut client, mut server] = fresh();
    server.feed(&client.take());
    let mut sizes = Vec::new();
    let mut carry = |from: &mut End, to: &mut End| {
        let wire = from.take();
        assert!(!wire.windows(6).any(|text| text == b"DEALER" || text == b"secret"));
        sizes.extend(split_frames(&wire).iter().map(|(header, _)| (header.command, header.size)));
        to.feed(&wire);
    };
    client.feed(&server.take());
    for _ in 0..2 {
        carry(&mut client, &mut server);
        carry(&mut server, &mut client);
    }
    client.send(&["secret"]);
    carry(&mut client, &mut server);
    let properties = 35;
    let handshake = [200, 168, 257 + properties, 30 + properties].map(|size| (true, size));
    assert_eq!(sizes, [&handshake[..], &[(false, 33 + 6)]].concat());
}

#[test]
fn a_wrong_server_key_gets_no_answer() {
    let server_key = SecretKey::generate().public_key();
    let wrong = Mechanism::CurveClient { server_key, secret_key: client_key() };
    let (mut client, mut server) = (End::new(config(wrong)), End::new(config(curve().1)));
    converse(&mut client, &mut server);
    assert_eq!(server.error, Some(Error::Cryptographic("HELLO")));
    assert!(client.session.is_none() && client.error.is_none() && server.credentials.is_none());
}

#[test]
fn a_server_key_of_small_order_is_refused() {
    let weak = Mechanism::CurveClient { server_key: [0; 32].into(), secret_key: client_key() };
    let mut client = End::new(config(weak));
    client.feed(&End::new(config(curve().1)).take());
    assert_eq!(client.error, Some(Error::Cryptographic("server key")));
}

#[test]
fn altering_any_field_of_the_handshake_stops_it() {
    // Turns 0 and 1 carry the greetings. Offsets are into the command's body.
    let fields: [(usize, &[usize]); 4] = [
        (2, &[1, 6, 80, 119, 120, 199]),
        (3, &[1, 8, 24, 40, 167]),
        (4, &[1, 9, 25, 104, 112, 113, 129, 177, 291]),
        (5, &[1, 13, 14, 64]),
    ];
    for (altered_turn, offsets) in fields {
        for offset in offsets {
            let mut ends = fresh();
            for turn in 0..6 {
                let mut wire = ends[turn % 2].take();
                if turn == altered_turn {
                    let start = wire.len() - split_frames(&wire)[0].1.len();
                    wire[start + offset] ^= 1;
                }
                ends[1 - turn % 2].feed(&wire);
            }
            let victim = &ends[1 - altered_turn % 2];
            assert!(victim.error.is_some() && victim.session.is_none(), "{altered_turn} {offset}");
        }
    }
}

#[test]
fn a_recorded_connection_cannot_be_played_again() {
    let [mut client, mut server] = fresh();
    let mut recordings = [Vec::new(), Vec::new()];
    for _ in 0..3 {
        recordings[0].extend_from_slice(&client.out);
        server.feed(&client.take());
        recordings[1].extend_from_slice(&server.out);
        client.feed(&server.take());
    }
    assert!(client.session.is_some());
    let [mut client, mut server] = fresh();
    server.feed(&recordings[0]);
    client.feed(&recordings[1]);
    assert_eq!(server.error, Some(Error::Cryptographic("cookie")));
    assert_eq!(client.error, Some(Error::Cryptographic("WELCOME")));
}

#[test]
fn a_replayed_reordered_or_removed_box_ends_delivery() {
    for (order, delivered) in [([0, 0, 1], 1), ([1, 0, 2], 0), ([0, 2, 1], 1), ([0, 1, 0], 2)] {
        let (_, mut server, boxes) = three_boxes();
        order.into_iter().for_each(|index| server.feed(&boxes[index]));
        let expected: Vec<_> = (0..delivered).map(|n| Delivery::Message(vec![vec![n]])).collect();
        assert_eq!((server.delivered, server.error), (expected, Some(Error::Replay)));
    }
}

#[test]
fn altering_any_byte_of_a_box_delivers_nothing() {
    for index in 2..36 {
        let (_, mut server, [mut sealed, ..]) = three_boxes();
        sealed[index] ^= 0x01;
        server.feed(&sealed);
        assert!(server.error.is_some() && server.delivered.is_empty(), "byte {index}");
    }
}

#[test]
fn more_outside_the_box_alone_is_refused() {
    let (_, mut server, [mut sealed, ..]) = three_boxes();
    sealed[0] |= 0x01;
    server.feed(&sealed);
    assert!(server.error.unwrap().to_string().contains("MORE") && server.delivered.is_empty());
}

#[test]
fn the_unauthenticated_command_flag_changes_nothing() {
    let (_, mut server, [mut sealed, ..]) = three_boxes();
    sealed[0] |= 0x04;
    server.feed(&sealed);
    assert_eq!(server.delivered, [Delivery::Message(vec![vec![0]])]);
}

#[test]
fn a_box_opens_neither_for_its_sender_nor_on_another_connection() {
    let (mut client, _, [sealed, ..]) = three_boxes();
    let (_, mut other_server, _) = three_boxes();
    for end in [&mut client, &mut other_server] {
        end.feed(&sealed);
        assert_eq!(end.error, Some(Error::Cryptographic("MESSAGE")));
    }
}

#[test]
fn plain_frames_are_refused_after_the_handshake() {
    for wire in [frame(false, false, &[b'x'; 50]), command(b"\x09SUBSCRIBE")] {
        let (_, mut server, _) = three_boxes();
        server.feed(&wire);
        assert_eq!((server.delivered, server.error), (vec![], Some(Error::Unexpected("MESSAGE"))));
    }
}

#[test]
fn keys_match_the_example_in_libzmqs_manual() {
    let text = "D:)Q[IlAW!ahhC2ac:9*A}h:p?([4%wOTJ%JR%cs";
    let secret: SecretKey = text.parse().unwrap();
    assert_eq!(*secret.to_z85(), text);
    assert_eq!(secret.public_key().to_string(), "Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID");
}

#[test]
fn bad_key_text_is_refused() {
    let parse = |tail: &str| format!("{}{tail}", "0".repeat(35)).parse::<PublicKey>();
    assert_eq!(parse("00000"), Ok([0; 32].into()));
    assert_eq!(parse("0000"), Err(KeyError::Length(39)));
    for tail in ["0000~", "0000é", "%nSc1", "#0000", "###00", "#####"] {
        assert_eq!(parse(tail), Err(KeyError::NotZ85), "{tail}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let text = format!("{:?} {:?}", mechanisms(), connected(curve(), Limits::default()).0.session);
    let keys = [client_key(), server_key()].map(|key| key.to_z85().clone());
    for secret in ["hunter2", "104, 117", "1, 1, 1", "2, 2, 2", &keys[0], &keys[1]] {
        assert!(!text.contains(secret), "{text}");
    }
    assert!(text.contains("Cipher { .. }"));
}
