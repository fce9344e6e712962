//! The server's side: receives HELLO and INITIATE, sends WELCOME and READY.

use std::mem;

use zeroize::Zeroizing;

use super::cipher::Cipher;
use super::*;
use crate::command::write_command;
use crate::exchange::{Exchange, Step};
use crate::{Credentials, Error, Metadata};

pub(crate) struct Server {
    permanent: SecretKey,
    state: State,
}

enum State {
    Listening,
    /// Both transient keys are in the cookie, which only this connection can open.
    SentWelcome {
        cookie_key: Cipher,
    },
    Initiated {
        session: Cipher,
        client_counter: u64,
        theirs: Metadata,
    },
}

impl Server {
    pub(crate) fn new(permanent: SecretKey) -> Self {
        Self { permanent, state: State::Listening }
    }

    fn hello(&mut self, data: &[u8], out: &mut Vec<u8>) -> Result<Step, Error> {
        let (client, sealed) = Some(data)
            .filter(|data| data.len() == HELLO_DATA)
            .and_then(|data| data.strip_prefix(&HELLO_VERSION))
            .and_then(|rest| rest[HELLO_PADDING..].split_first_chunk())
            .ok_or(Error::Malformed("HELLO"))?;
        let to_client = Cipher::agree(&PublicKey::from(*client), &self.permanent)
            .filter(|cipher| cipher.open(HELLO, sealed).is_some())
            .ok_or(Error::Cryptographic("HELLO"))?;
        let (transient, cookie_key) = (SecretKey::generate(), Cipher::random());
        let cookie = cookie_key.seal_random(COOKIE, &[client, transient.as_bytes()]);
        let welcome = to_client.seal_random(WELCOME, &[transient.public_key().as_bytes(), &cookie]);
        write_command("WELCOME", &[&welcome], out);
        self.state = State::SentWelcome { cookie_key };
        Ok(Step::Continue)
    }

    fn initiate(&mut self, cookie_key: &Cipher, data: &[u8]) -> Result<Step, Error> {
        let malformed = || Error::Malformed("INITIATE");
        let (cookie, sealed) = data.split_at_checked(TWO_KEY_BOX).ok_or_else(malformed)?;
        let (client_transient, transient) =
            open_cookie(cookie_key, cookie).ok_or(Error::Cryptographic("cookie"))?;
        let (session, (client_counter, content)) = Cipher::agree(&client_transient, &transient)
            .and_then(|session| session.open_counted(INITIATE, sealed).map(|box_| (session, box_)))
            .ok_or(Error::Cryptographic("INITIATE"))?;
        let (client, rest) = content.split_first_chunk().ok_or_else(malformed)?;
        let (vouch, theirs) = rest.split_at_checked(TWO_KEY_BOX).ok_or_else(malformed)?;

        // The vouch ties the client's permanent key to this connection and to this server. Without
        // the second, another server could relay a vouch that was meant for it.
        let client = PublicKey::from(*client);
        let due = [*client_transient.as_bytes(), *self.permanent.public_key().as_bytes()];
        Cipher::agree(&client, &transient)
            .and_then(|cipher| cipher.open(VOUCH, vouch))
            .filter(|vouched| vouched == due.as_flattened())
            .ok_or(Error::Cryptographic("vouch"))?;

        self.state = State::Initiated { session, client_counter, theirs: Metadata::parse(theirs)? };
        Ok(Step::Authenticate(Credentials::Curve(client)))
    }
}

/// The client's transient key and ours.
fn open_cookie(cookie_key: &Cipher, cookie: &[u8]) -> Option<(PublicKey, SecretKey)> {
    let keys = Zeroizing::new(cookie_key.open(COOKIE, cookie)?);
    Some((PublicKey::from(*keys.first_chunk()?), SecretKey::from(keys.last_chunk()?)))
}

impl Exchange for Server {
    fn expects(&self) -> &'static str {
        if let State::Listening = self.state { "HELLO" } else { "INITIATE" }
    }

    fn receive(&mut self, data: &[u8], _: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error> {
        match &self.state {
            State::Listening => self.hello(data, out),
            State::SentWelcome { cookie_key } => self.initiate(&cookie_key.clone(), data),
            State::Initiated { .. } => Err(Error::Unexpected("nothing")),
        }
    }

    fn admit(&mut self, ours: &Metadata, out: &mut Vec<u8>) -> Step {
        let State::Initiated { session, theirs, .. } = &mut self.state else {
            unreachable!("a server authenticates only on INITIATE");
        };
        let mut sealed = Vec::new();
        session.seal_counted(READY, READY_COUNTER, &[ours.wire()], &mut sealed);
        write_command("READY", &[&sealed], out);
        Step::Finished(mem::take(theirs))
    }

    fn ciphers(&mut self) -> Option<(Sequence, Sequence)> {
        let State::Initiated { session, client_counter, .. } = &self.state else {
            unreachable!("a server finishes only after INITIATE");
        };
        Some((
            Sequence::new(session.clone(), SERVER_MESSAGE, READY_COUNTER),
            Sequence::new(session.clone(), CLIENT_MESSAGE, *client_counter),
        ))
    }
}
