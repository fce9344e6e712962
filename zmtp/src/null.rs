//! The NULL mechanism: each end sends READY.

use crate::command::write_command;
use crate::exchange::{Exchange, Step};
use crate::{Credentials, Error, Metadata};

#[derive(Default)]
pub(crate) struct Peer {
    /// Its READY follows the other end's.
    answers_last: bool,
}

impl Exchange for Peer {
    fn start(&mut self, _out: &mut Vec<u8>) -> Result<Step, Error> {
        Ok(Step::Authenticate(Credentials::Null))
    }

    fn admit(&mut self, ours: &Metadata, out: &mut Vec<u8>) -> Step {
        if !self.answers_last {
            write_command("READY", &[ours.wire()], out);
        }
        Step::Continue
    }

    fn answer_last(&mut self) {
        self.answers_last = true;
    }

    fn expects(&self) -> &'static str {
        "READY"
    }

    fn receive(&mut self, data: &[u8], ours: &Metadata, out: &mut Vec<u8>) -> Result<Step, Error> {
        if self.answers_last {
            write_command("READY", &[ours.wire()], out);
        }
        Metadata::parse(data).map(Step::Finished)
    }
}
