//! Greetings, socket types and verdicts, under every mechanism.

use zestmq_zmtp::{
    Config, Credentials, Error, Handshake, Limit, Login, LoginError, Mechanism, Progress,
    SocketType,
};

use crate::ends::{Delivery, End, client_key, config, converse, mechanisms};
use crate::{command, frame, greeting};

fn error_after(mechanism: Mechanism, wire: &[u8]) -> Option<Error> {
    let mut end = End::new(config(mechanism));
    wire.chunks(1).for_each(|byte| end.feed(byte));
    end.error
}

#[test]
fn null_sends_the_bytes_of_the_specification() {
    let mut end = End::new(Config { socket_type: SocketType::Push, ..config(Mechanism::Null) });
    assert_eq!(end.take(), greeting(1, "NULL"));
    end.feed(&greeting(1, "NULL"));
    assert_eq!(end.take(), b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PUSH");
}

#[test]
fn every_mechanism_carries_metadata_one_byte_at_a_time() {
    for (client, server) in mechanisms() {
        let mut ends = [(client, "client"), (server, "server")].map(|(mechanism, name)| {
            let mut config = Config { routing_id: name.into(), ..config(mechanism) };
            config.metadata.insert("X-Name", name.as_bytes());
            config.metadata.insert("socket-type", b"PUB");
            End::new(config)
        });
        for from in [0, 1].repeat(4) {
            ends[from].take().chunks(1).for_each(|byte| ends[1 - from].feed(byte));
        }
        for (end, peer) in ends.into_iter().zip(["server", "client"]) {
            let (metadata, peer) = (end.session.unwrap().metadata, peer.as_bytes());
            let expected = [("X-Name", peer), ("Socket-Type", b"DEALER"), ("Identity", peer)];
            assert_eq!(metadata.iter().collect::<Vec<_>>(), expected);
        }
    }
}

#[test]
fn a_message_right_behind_ready_is_kept_and_the_version_decides_heartbeats() {
    for (minor, heartbeats) in [(0, false), (1, true), (7, true)] {
        let mut end = End::new(config(Mechanism::Null));
        let wire = [greeting(minor, "NULL"), command(b"\x05READY"), frame(false, false, b"hi")];
        end.feed(&wire.concat());
        assert_eq!(end.delivered, [Delivery::Message(vec![b"hi".to_vec()])]);
        assert_eq!(end.session.unwrap().heartbeats, heartbeats);
    }
}

#[test]
fn strangers_and_old_versions_are_named_without_waiting_for_a_whole_greeting() {
    let cases: [(&[u8], Error); 6] = [
        (b"GET / HTTP/1.1\r\n", Error::NotZmtp),
        (b"\x16\x03\x01", Error::NotZmtp),
        (&[0xff; 10], Error::NotZmtp),
        (b"\x01\x00", Error::OldVersion(1)),
        (b"\xff\0\0\0\0\0\0\x01\0\0", Error::OldVersion(1)),
        (b"\xff\0\0\0\0\0\0\0\x01\x7f\x01", Error::OldVersion(2)),
    ];
    for (wire, error) in cases {
        assert_eq!(error_after(Mechanism::Null, wire), Some(error));
    }
}

#[test]
fn no_mechanism_falls_back_to_another() {
    for mechanism in mechanisms().into_iter().flat_map(<[_; 2]>::from) {
        let ours = mechanism.name();
        for theirs in ["NULL", "PLAIN", "CURVE", "GSSAPI"].into_iter().filter(|&name| name != ours)
        {
            let mismatch = Error::MechanismMismatch { ours, theirs: theirs.into() };
            assert_eq!(error_after(mechanism.clone(), &greeting(1, theirs)), Some(mismatch));
        }
    }
}

#[test]
fn both_ends_name_incompatible_socket_types() {
    for (client, server) in mechanisms() {
        let mut client = End::new(Config { socket_type: SocketType::Pub, ..config(client) });
        let mut server = End::new(Config { socket_type: SocketType::Pull, ..config(server) });
        converse(&mut client, &mut server);
        assert_eq!(client.error.unwrap().to_string(), "a PUB socket cannot talk to a PULL socket");
        assert_eq!(server.error.unwrap().to_string(), "a PULL socket cannot talk to a PUB socket");
    }
}

#[test]
fn compatibility_is_mutual() {
    use SocketType::*;
    let all = [Pair, Pub, Sub, Req, Rep, Dealer, Router, Pull, Push, XPub, XSub];
    let pairs = || all.into_iter().flat_map(|a| all.map(|b| (a, b)));
    assert!(pairs().all(|(a, b)| a.accepts(b) == b.accepts(a)));
    assert_eq!(pairs().filter(|&(a, b)| a.accepts(b)).count(), 21);
}

#[test]
fn bad_handshake_commands_are_refused() {
    let long_identity = [&b"\x05READY\x08Identity\0\0\x01\0"[..], &[1; 256]].concat();
    let cases = [
        (command(b""), Error::Malformed("command")),
        (command(b"\x05READY\x0bSocket-Ty"), Error::Malformed("property")),
        (command(&long_identity), Error::Malformed("Identity property")),
        (command(b"\x04PING\0\0"), Error::Unexpected("READY")),
        (frame(true, true, b"\x05READY"), Error::Unexpected("READY")),
        (b"\x06\0\0\0\0\0\x01\0\x01".to_vec(), Error::Limit(Limit::HandshakeSize(65_536))),
        (command(b"\x05ERROR\x03a\nb"), Error::Refused("a\\nb".into())),
        (command(b"\x5eRROR\x03400"), Error::Refused("400".into())),
    ];
    for (wire, error) in cases {
        let wire = [greeting(1, "NULL"), wire].concat();
        assert_eq!(error_after(Mechanism::Null, &wire), Some(error));
    }
}

#[test]
fn data_at_any_point_before_the_handshake_ends_delivers_nothing() {
    for (client, server) in mechanisms() {
        for (ours, theirs) in [(&client, &server), (&server, &client)] {
            for turns in 1.. {
                let mut end = End::new(config(ours.clone()));
                let mut peer = End::new(config(theirs.clone()));
                for _ in 0..turns {
                    end.feed(&peer.take());
                    peer.feed(&end.take());
                }
                if end.session.is_some() {
                    break;
                }
                end.feed(&frame(false, false, b"early"));
                converse(&mut peer, &mut end);
                assert!(matches!(end.error, Some(Error::Unexpected(_))), "{:?}", end.error);
                assert!(end.session.is_none());
            }
        }
    }
}

#[test]
fn the_server_sees_the_credentials_and_its_verdict_reaches_the_client() {
    for (client, server) in mechanisms() {
        for (verdict, reason) in [(300, None), (400, Some("400")), (500, Some("500"))] {
            let mut client = End::new(config(client.clone()));
            let mut end = End::new(config(server.clone()));
            end.verdict = verdict;
            converse(&mut client, &mut end);
            assert!(client.session.is_none() && end.session.is_none());
            assert_eq!(client.error, reason.map(|reason| Error::Refused(reason.into())));
            match (&server, end.credentials.unwrap()) {
                (Mechanism::Null, Credentials::Null) => {}
                (Mechanism::PlainServer, Credentials::Plain(login)) => {
                    assert_eq!([login.username(), login.password()], [&b"admin"[..], b"hunter2"]);
                }
                (Mechanism::CurveServer { .. }, Credentials::Curve(key)) => {
                    assert_eq!(key, client_key().public_key());
                }
                other => panic!("{other:?}"),
            }
        }
    }
}

#[test]
fn nothing_moves_until_the_verdict_however_eager_the_peer() {
    let mut out = Vec::new();
    let mut handshake = Handshake::new(config(Mechanism::PlainServer), &mut out);
    handshake.admit(&mut out);
    let hello = command(b"\x05HELLO\x01u\x01p");
    let mut input = [greeting(1, "PLAIN"), hello, command(b"\x08INITIATE")].concat();
    assert!(matches!(handshake.advance(&mut input, &mut out), Ok(Progress::Authenticate(_))));
    assert!(matches!(handshake.advance(&mut input, &mut out), Ok(Progress::NeedInput)));
    assert_eq!(out.len(), 64);
    handshake.admit(&mut out);
    assert!(matches!(handshake.advance(&mut input, &mut out), Ok(Progress::Done(_))));
}

#[test]
fn plain_takes_exactly_two_short_strings() {
    for hello in [&b"\x05HELLO\x01u"[..], b"\x05HELLO\x01u\x02p", b"\x05HELLO\x01u\x01pp"] {
        let wire = [greeting(1, "PLAIN"), command(hello)].concat();
        assert_eq!(error_after(Mechanism::PlainServer, &wire), Some(Error::Malformed("HELLO")));
    }
    assert!(Login::new([0; 255], [0; 255]).is_ok());
    assert_eq!(Login::new([0; 256], "").unwrap_err(), LoginError::UsernameTooLong);
    assert_eq!(Login::new("", [0; 256]).unwrap_err(), LoginError::PasswordTooLong);
}
