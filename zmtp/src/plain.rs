//! The PLAIN mechanism: HELLO with a password, WELCOME, INITIATE, READY.

use crate::command::{split_short, write_command};
use crate::exchange::{Exchange, Step};
use crate::{Credentials, Error, Login, Metadata};

pub(crate) struct Client {
    login: Login,
    welcomed: bool,
}

impl Client {
    pub(crate) fn new(login: Login) -> Self {
        Self { login, welcomed: false }
    }
}

impl Exchange for Client {
    fn start(&mut self, out: &mut Vec<u8>) -> Result<Step, Error> {
        let (username, password) = (self.login.username(), self.login.password());
        let parts = [&[username.len() as u8], username, &[password.len() as u8], password];
        write_command("HELLO", &parts, out);
        Ok(Step::Continue)
    }

    fn expects(&self) -> &'static str {
        if self.welcomed { "READY" } else { "WELCOME" }
    }

    fn receive(&mut self, data: &[u8], ours: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error> {
        if self.welcomed {
            return Metadata::parse(data).map(Step::Finished);
        }
        if !data.is_empty() {
            return Err(Error::Malformed("WELCOME"));
        }
        self.welcomed = true;
        write_command("INITIATE", &[ours.wire()], out);
        Ok(Step::Continue)
    }
}

#[derive(Default)]
pub(crate) struct Server {
    admitted: bool,
}

impl Exchange for Server {
    fn expects(&self) -> &'static str {
        if self.admitted { "INITIATE" } else { "HELLO" }
    }

    fn receive(&mut self, data: &[u8], ours: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error> {
        if !self.admitted {
            let login = parse_hello(data).ok_or(Error::Malformed("HELLO"))?;
            return Ok(Step::Authenticate(Credentials::Plain(login)));
        }
        let theirs = Metadata::parse(data)?;
        write_command("READY", &[ours.wire()], out);
        Ok(Step::Finished(theirs))
    }

    fn admit(&mut self, _ours: &Metadata, out: &mut Vec<u8>) -> Step {
        self.admitted = true;
        write_command("WELCOME", &[], out);
        Step::Continue
    }
}

fn parse_hello(data: &[u8]) -> Option<Login> {
    let (username, rest) = split_short(data)?;
    let (password, []) = split_short(rest)? else { return None };
    Login::new(username, password).ok()
}
