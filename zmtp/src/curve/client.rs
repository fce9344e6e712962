//! The client's side: sends HELLO and INITIATE, receives WELCOME and READY.

use super::cipher::Cipher;
use super::*;
use crate::command::write_command;
use crate::exchange::{Exchange, Step};
use crate::{Error, Metadata};

pub(crate) struct Client {
    server: PublicKey,
    permanent: SecretKey,
    state: State,
}

enum State {
    Idle,
    SentHello { transient: SecretKey, to_server: Cipher },
    SentInitiate { session: Cipher },
    Ready { session: Cipher, server_counter: u64 },
}

impl Client {
    pub(crate) fn new(server: PublicKey, permanent: SecretKey) -> Self {
        Self { server, permanent, state: State::Idle }
    }

    /// Answers WELCOME with INITIATE, and returns the cipher of the two transient keys.
    fn initiate(
        &self,
        welcome: &[u8],
        transient: &SecretKey,
        ours: &Metadata,
        out: &mut Vec<u8>,
    ) -> Option<Cipher> {
        let (server_transient, cookie) = welcome.split_first_chunk()?;
        let server_transient = PublicKey::from(*server_transient);
        let session = Cipher::agree(&server_transient, transient)?;
        let vouch = Cipher::agree(&server_transient, &self.permanent)?
            .seal_random(VOUCH, &[transient.public_key().as_bytes(), self.server.as_bytes()]);
        let identity = self.permanent.public_key();
        let mut sealed = Vec::new();
        let content = [&identity.as_bytes()[..], &vouch, ours.wire()];
        session.seal_counted(INITIATE, INITIATE_COUNTER, &content, &mut sealed);
        write_command("INITIATE", &[cookie, &sealed], out);
        Some(session)
    }
}

impl Exchange for Client {
    fn start(&mut self, out: &mut Vec<u8>) -> Result<Step, Error> {
        let transient = SecretKey::generate();
        let to_server =
            Cipher::agree(&self.server, &transient).ok_or(Error::Cryptographic("server key"))?;
        let mut sealed = Vec::new();
        to_server.seal_counted(HELLO, HELLO_COUNTER, &[&[0; 64]], &mut sealed);
        let key = transient.public_key();
        write_command(
            "HELLO",
            &[&HELLO_VERSION, &[0; HELLO_PADDING], key.as_bytes(), &sealed],
            out,
        );
        self.state = State::SentHello { transient, to_server };
        Ok(Step::Continue)
    }

    fn expects(&self) -> &'static str {
        if let State::SentHello { .. } = self.state { "WELCOME" } else { "READY" }
    }

    fn receive(&mut self, data: &[u8], ours: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error> {
        match &self.state {
            State::SentHello { transient, to_server } => {
                if data.len() != WELCOME_DATA {
                    return Err(Error::Malformed("WELCOME"));
                }
                let session = to_server
                    .open(WELCOME, data)
                    .and_then(|welcome| self.initiate(&welcome, transient, ours, out))
                    .ok_or(Error::Cryptographic("WELCOME"))?;
                self.state = State::SentInitiate { session };
                Ok(Step::Continue)
            }
            State::SentInitiate { session } => {
                let (server_counter, theirs) =
                    session.open_counted(READY, data).ok_or(Error::Cryptographic("READY"))?;
                self.state = State::Ready { session: session.clone(), server_counter };
                Metadata::parse(&theirs).map(Step::Finished)
            }
            State::Idle | State::Ready { .. } => Err(Error::Unexpected("nothing")),
        }
    }

    fn ciphers(&mut self) -> Option<(Sequence, Sequence)> {
        let State::Ready { session, server_counter } = &self.state else {
            unreachable!("a client finishes only on READY");
        };
        Some((
            Sequence::new(session.clone(), CLIENT_MESSAGE, INITIATE_COUNTER),
            Sequence::new(session.clone(), SERVER_MESSAGE, *server_counter),
        ))
    }
}
