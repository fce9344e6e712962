//! PULL and GATHER: messages come from each peer in turn.

use super::Pattern;
use crate::pipes::Pipes;

pub(crate) struct Pull<const MULTIPART: bool>;

impl<const MULTIPART: bool> Pattern for Pull<MULTIPART> {
    fn takes_multipart(&self) -> bool {
        MULTIPART
    }

    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        if MULTIPART {
            pipes.open_inbound_lane(&[]);
        }
    }
}
