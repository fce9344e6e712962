//! The framing of a connection whose ends share memory: ZMTP, with references in place of large
//! frames. `docs/shared-memory.md` gives its commands.

mod answers;
mod decoder;
mod encoder;
mod outstanding;

use std::sync::{Arc, Mutex};

use answers::Answers;
use decoder::ShmDecoder;
use encoder::ShmEncoder;
use outstanding::Outstanding;
use zestmq_transport::{Descriptors, Stream, WriteHalf};
use zestmq_zmtp::{Decoder, Encoder, ShmCommand};

use super::framing::{Decode, Encode};
use crate::Metadata;
use crate::engine::Core;
use crate::pipes::Origin;
use crate::report::peer::SHM_PROPERTY;
use crate::settings::options::or_unlimited;

/// The most references that one end may have received and not yet freed.
const MOST_OUTSTANDING: usize = 16 * 1024;
/// The reference to a 1 MiB frame. The kernel's usual buffer holds 26 of those, which would undo a
/// low HWM: frames would arrive stale, and out of the CPU's cache.
const BUFFER_PER_MESSAGE: usize = 8 * 1024;

/// This end's willingness to share memory.
pub(super) struct Offer {
    core: Arc<Core>,
    descriptors: Descriptors,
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
        let is_wanted = origin.endpoint.shares_memory() && origin.options.extensions;
        let descriptors = is_wanted.then(|| stream.pass_descriptors())??;
        ours.insert(SHM_PROPERTY, ShmCommand::VERSION);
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
        theirs.get(SHM_PROPERTY) == Some(ShmCommand::VERSION)
    }

    pub fn wrap(
        self,
        writer: &WriteHalf,
        encoder: Encoder,
        decoder: Decoder,
    ) -> (Box<dyn Encode>, Box<dyn Decode>) {
        let Self { core, descriptors, is_writable, kernel_buffer } = self;
        writer.limit_buffer(kernel_buffer);
        let answers = Arc::<Answers>::default();
        let pool_key = core.pool.add_peer(Arc::clone(&answers).into());
        let common = Arc::new(Common {
            core,
            pool_key,
            descriptors,
            outstanding: Mutex::default(),
            answers,
        });
        let encoder = ShmEncoder::new(encoder, Arc::clone(&common));
        (Box::new(encoder), Box::new(ShmDecoder::new(decoder, common, is_writable)))
    }
}

/// What the two directions of a connection share.
struct Common {
    core: Arc<Core>,
    pool_key: usize,
    descriptors: Descriptors,
    outstanding: Mutex<Outstanding>,
    answers: Arc<Answers>,
}

impl Drop for Common {
    fn drop(&mut self) {
        self.core.pool.remove_peer(self.pool_key);
    }
}
