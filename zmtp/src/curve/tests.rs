//! Commands that only a client with access to the ciphers can make.

use super::cipher::Cipher;
use super::*;
use crate::exchange::{Exchange, Step};
use crate::{Credentials, Error, Header, Metadata};

/// What an INITIATE claims, and how it vouches for that.
struct Claim {
    identity: PublicKey,
    voucher: SecretKey,
    vouched_transient: PublicKey,
    vouched_server: PublicKey,
}

fn hello(transient: &PublicKey, cipher: &Cipher) -> Vec<u8> {
    let mut hello = [&HELLO_VERSION[..], &[0; HELLO_PADDING], transient.as_bytes()].concat();
    cipher.seal_counted(HELLO, HELLO_COUNTER, &[&[0; 64]], &mut hello);
    hello
}

/// The server's answer to an honest client's claim after `alter` has had it.
fn initiate(alter: impl FnOnce(&mut Claim)) -> Result<Step, Error> {
    let [server_key, client, transient] = [(); 3].map(|()| SecretKey::generate());
    let mut claim = Claim {
        identity: client.public_key(),
        voucher: client,
        vouched_transient: transient.public_key(),
        vouched_server: server_key.public_key(),
    };
    let to_server = Cipher::agree(&server_key.public_key(), &transient).unwrap();
    let (mut server, none, mut out) = (Server::new(server_key), Metadata::default(), Vec::new());
    server.receive(&hello(&transient.public_key(), &to_server), &none, &mut out)?;
    let welcome = to_server.open(WELCOME, &out[out.len() - WELCOME_DATA..]).unwrap();
    let (server_transient, cookie) = welcome.split_first_chunk().unwrap();
    let to_transient = |key| Cipher::agree(&(*server_transient).into(), key).unwrap();

    alter(&mut claim);
    let vouched = [&claim.vouched_transient.as_bytes()[..], claim.vouched_server.as_bytes()];
    let vouch = to_transient(&claim.voucher).seal_random(VOUCH, &vouched);
    let (mut data, content) = (cookie.to_vec(), [&claim.identity.as_bytes()[..], &vouch]);
    to_transient(&transient).seal_counted(INITIATE, INITIATE_COUNTER, &content, &mut data);
    server.receive(&data, &none, &mut out)
}

#[test]
fn only_an_honest_vouch_reaches_the_authenticator() {
    assert!(matches!(initiate(|_| {}), Ok(Step::Authenticate(Credentials::Curve(_)))));
    let other = SecretKey::generate().public_key();
    let forgeries = [
        initiate(|claim| claim.identity = other),
        initiate(|claim| claim.identity = [0; 32].into()),
        initiate(|claim| claim.vouched_transient = other),
        initiate(|claim| claim.vouched_server = other),
    ];
    for answer in forgeries {
        assert_eq!(answer.err(), Some(Error::Cryptographic("vouch")));
    }
}

#[test]
fn keys_of_small_order_agree_on_nothing() {
    for point in curve25519_dalek::constants::EIGHT_TORSION {
        let key = point.to_montgomery().to_bytes().into();
        assert!(Cipher::agree(&key, &SecretKey::generate()).is_none());
    }
}

#[test]
fn an_authentic_box_without_flags_or_past_the_last_counter_is_refused() {
    let cipher = Cipher::random();
    let open = |last, counter, content: &[u8]| {
        let mut message = b"\x07MESSAGE".to_vec();
        cipher.seal_counted(CLIENT_MESSAGE, counter, &[content], &mut message);
        Sequence::new(cipher.clone(), CLIENT_MESSAGE, last).open(&message)
    };
    let ping = Header { more: false, command: true, size: 5 };
    assert_eq!(open(2, 3, b"\x02\x04PING"), Ok((ping, b"\x04PING".to_vec())));
    assert_eq!(open(2, 3, b""), Err(Error::Malformed("MESSAGE")));
    assert_eq!(open(u64::MAX, 0, b"\0"), Err(Error::Replay));
}
