//! The framing of a connection whose ends share memory: ZMTP, with references in place of large
//! frames. `docs/shared-memory.md` gives its commands.

mod borrower;
mod command;
mod lender;

use std::sync::{Arc, Mutex};

use borrower::{Borrower, Returns};
use lender::Lender;
use slab::Slab;
use zestmq_shm::Frame;
use zestmq_transport::{Descriptors, Stream, WriteHalf};
use zestmq_zmtp::{Decoder, Encoder};

use super::framing::{Decode, Encode};
use crate::engine::Core;
use crate::options::or_unlimited;
use crate::peer::SHM_PROPERTY;
use crate::pipes::Origin;
use crate::{Metadata, lock};

const VERSION: &[u8] = b"1";
/// The most frames that one end may have of the other's.
const MOST_LENT: usize = 16 * 1024;
/// The reference to a 1 MiB frame. The kernel's usual buffer holds 26 of those, which would undo a
/// low HWM: frames would arrive stale, and out of the CPU's cache.
const BUFFER_PER_MESSAGE: usize = 8 * 1024;

/// This end's willingness to share memory.
pub(super) struct Offer {
    core: Arc<Core>,
    descriptors: Arc<Descriptors>,
    is_writable: bool,
    kernel_buffer: usize,
}

impl Offer {
    /// Announces it in `ours`, over `shm://` and to a process of the same user.
    pub fn make(
        core: &Arc<Core>,
        origin: &Origin,
        stream: &mut Stream,
        ours: &mut Metadata,
    ) -> Option<Self> {
        let descriptors = origin.endpoint.shares_memory().then(|| stream.pass_descriptors())??;
        ours.insert(SHM_PROPERTY, VERSION);
        let kernel_buffer = match origin.options.send_buffer {
            Some(_) => usize::MAX,
            None => or_unlimited(origin.options.send_hwm).saturating_mul(BUFFER_PER_MESSAGE),
        };
        Some(Self {
            core: Arc::clone(core),
            descriptors,
            is_writable: origin.quirks.writable_frames,
            kernel_buffer,
        })
    }

    pub fn is_in(theirs: &Metadata) -> bool {
        theirs.get(SHM_PROPERTY) == Some(VERSION)
    }

    pub fn wrap(
        self,
        writer: &WriteHalf,
        encoder: Encoder,
        decoder: Decoder,
    ) -> (Box<dyn Encode>, Box<dyn Decode>) {
        let Self { core, descriptors, is_writable, kernel_buffer } = self;
        writer.limit_buffer(kernel_buffer);
        core.pool.add_peer();
        let (lent, returns) = Default::default();
        let ledger = Arc::new(Ledger { core, descriptors, lent, returns });
        let lender = Lender::new(encoder, Arc::clone(&ledger));
        (Box::new(lender), Box::new(Borrower::new(decoder, ledger, is_writable)))
    }
}

/// What the two directions of a connection share.
struct Ledger {
    core: Arc<Core>,
    descriptors: Arc<Descriptors>,
    /// Our frames that the peer has, by ticket.
    lent: Mutex<Slab<Frame>>,
    /// The peer's that we are done with.
    returns: Arc<Returns>,
}

impl Drop for Ledger {
    fn drop(&mut self) {
        lock(&self.lent).drain().for_each(Frame::retire);
        self.core.pool.remove_peer();
    }
}
