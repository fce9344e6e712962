//! The NULL mechanism: each end sends READY.

use crate::command::write_command;
use crate::exchange::{Exchange, Step};
use crate::{Credentials, Error, Metadata};

pub(crate) struct Peer;

impl Exchange for Peer {
    fn start(&mut self, _out: &mut Vec<u8>) -> Result<Step, Error> {
        Ok(Step::Authenticate(Credentials::Null))
    }

    fn admit(&mut self, ours: &Metadata, out: &mut Vec<u8>) -> Step {
        write_command("READY", &[ours.wire()], out);
        Step::Continue
    }

    fn expects(&self) -> &'static str {
        "READY"
    }

    fn receive(&mut self, data: &[u8], _: &Metadata, _: &mut Vec<u8>) -> Result<Step, Error> {
        Metadata::parse(data).map(Step::Finished)
    }
}
