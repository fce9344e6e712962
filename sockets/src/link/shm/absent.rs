//! In place of this module, in a build that has no `shm://`.

use std::sync::Arc;

use zestmq_transport::{Stream, WriteHalf};
use zestmq_zmtp::{Decoder, Encoder};

use super::framing::{Decode, Encode};
use crate::Metadata;
use crate::engine::Core;
use crate::pipes::Origin;

pub(super) enum Offer {}

impl Offer {
    pub fn make(_: &Arc<Core>, _: &Origin, _: &mut Stream, _: &mut Metadata) -> Option<Self> {
        None
    }

    pub fn is_in(_: &Metadata) -> bool {
        false
    }

    pub fn wrap(self, _: &WriteHalf, _: Encoder, _: Decoder) -> (Box<dyn Encode>, Box<dyn Decode>) {
        match self {}
    }
}
