//! In place of this module, in a build that has no `ws://`.

use zestmq_transport::Stream;
use zestmq_zmtp::{Config, Encoder, Handshake, Metadata};

use super::framing::Encode;
use super::sorter::Sorter;
use crate::kind::Definition;
use crate::pipes::Origin;
use crate::queue::Buffer;
use crate::{Cause, Options};

pub(super) struct WebSocket {
    pub wrapped: Buffer,
    never: std::convert::Infallible,
}

pub(super) fn close_frame(_: &Origin, _: &Cause) -> Vec<u8> {
    Vec::new()
}

impl WebSocket {
    pub async fn open(
        _: &Origin,
        _: &Options,
        _: &mut Stream,
        _: Config,
        _: &mut Vec<u8>,
    ) -> Result<(Box<Self>, Handshake), Cause> {
        Err(std::io::Error::from(std::io::ErrorKind::Unsupported).into())
    }

    pub fn is_bare(&self) -> bool {
        match self.never {}
    }

    pub fn seals_heartbeats(&self) -> bool {
        match self.never {}
    }

    pub fn owes_pong(&self) -> bool {
        match self.never {}
    }

    pub fn wrap(&self, _: &mut Vec<u8>) {
        match self.never {}
    }

    pub fn encoder(
        &mut self,
        _: Encoder,
        _: &Metadata,
        _: &Definition,
        _: &Origin,
    ) -> Box<dyn Encode> {
        match self.never {}
    }

    pub fn unwrap(&mut self, _: &mut Vec<u8>, _: &mut Sorter) -> Result<(), Cause> {
        match self.never {}
    }
}
