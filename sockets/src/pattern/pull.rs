//! PULL: messages come from each peer in turn.

use super::Pattern;
use crate::pipes::Pipes;

pub(crate) struct Pull;

impl Pattern for Pull {
    fn open_inbound_lane(&mut self, pipes: &mut Pipes) {
        pipes.open_inbound_lane(&[]);
    }
}
