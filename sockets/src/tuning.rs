//! The constants that trade one cost against another, each with its reason. One that tunes a single
//! mechanism stands in that mechanism's file.
//!
//! Limits that users can change are in `Options`.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Sharing a thread

/// A little more than a write costs. After a pause this long, a caller writes its own message.
pub const QUIET_AFTER: Duration = Duration::from_micros(10);
/// Several times what a write costs.
pub const WORTH_A_WRITE: Duration = Duration::from_micros(50);
/// The topics that one hold of the lock adds, removes, replays or searches: about a millisecond.
pub const TOPICS_IN_A_SLICE: usize = 4096;
/// A long topic counts as one more for each so many bytes.
pub const BYTES_PER_TOPIC: usize = 256;

// Lanes

/// Half of a batch of requests this long is worth a write of its own: pipelining gains 15%.
pub const SHORTEST_HALVED_BATCH: usize = 64;

// Buffers

/// The size of a read buffer, and of the pieces in which a long queue grows. It fits in L2 cache.
pub const CHUNK: usize = 256 * KIB;
/// From this size, an extra piece in a vectored write costs less than a copy.
pub const SHARE_FROM: usize = 4 * KIB;
/// From this size, a message for several peers may be queued to them by reference, which takes 32 bytes.
pub const SHARE_FAN_OUT_FROM: usize = 128;
/// About how much a socket holds in copies of such messages before it shares them instead.
pub const COPIED_FAN_OUT: usize = 4 * MIB;
/// From this size a received frame shares its buffer. Anything smaller is copied, so that keeping
/// it does not pin a large buffer.
pub const SLICE_FROM: usize = 8 * KIB;
/// What the address of such a frame is a multiple of, as with `malloc`.
pub const ALIGNMENT: usize = 16;
/// The sizes of the buffers in which small messages hold their frames. Past the last, an allocation
/// costs little beside the copy. The first has room for a routing id and 64 bytes of body.
pub const PACKED_SIZES: [usize; 4] = [96, 384, KIB, 2 * KIB];
/// How many of each a thread keeps for reuse: at most 250 KiB in all.
pub const PACKED_SPARES: [u8; 4] = [128, 255, 32, 32];

// Reading

/// Reads follow the HWM at this many bytes per message, so a small HWM is not far overshot.
pub const READ_PER_MESSAGE: usize = 256;
pub const SMALLEST_READ: usize = 4 * KIB;
/// A frame this large is read up to its end and no further, so that the next one starts in a
/// buffer of its own and need not be moved there.
pub const LARGE_FRAME: usize = 64 * KIB;

// Writing

/// A caller writes an outbox that has grown to this, while it is still in cache. Smaller writes are
/// slower, since each may have to wake the peer.
pub const WRITE_FROM: usize = 512 * KIB;
/// One turn of a writer ends after about this much, so that room is reported and other work goes on.
pub const WRITE_TURN: usize = MIB;
/// A writer takes no more than this at a time if messages expire, or wait to be replaced, since what it
/// has taken can do neither.
pub const PERISHABLE_BATCH: usize = 64 * KIB;

// Feeds

/// The longest prefix in a feed command, which so stays below any peer's limit on commands.
pub const LONGEST_FEED_PREFIX: usize = 4 * KIB;

// Sessions

/// Once this much has arrived, the sender is told at once what is taken, so that its copies stay few.
pub const ACK_BYTES: usize = MIB;
/// A closing sender stops waiting for confirmations when none has come for this long. A closing receiver waits
/// as long for its sender to hang up, and a closing dialler for the answer that begins a session.
pub const CLOSING_PATIENCE: Duration = Duration::from_millis(200);
/// A closing drop-in takes a peer for gone after this long. It outlasts the common heartbeat of a second.
pub const FROZEN_AFTER: Duration = Duration::from_millis(1200);

// CURVE

/// The bytes that are sealed or opened in one turn: about a millisecond. A message that is larger
/// goes to another thread, since a box cannot be made in parts.
pub const CIPHER_TURN: usize = 256 * KIB;

// Closing

/// Once the program or its runtime has ended, a peer that cannot be reached for this long is given up.
pub const UNREACHED_LINGER: Duration = Duration::from_secs(1);
/// How long a WebSocket that failed has to take the frame that says why.
pub const LAST_WORDS: Duration = Duration::from_secs(1);

// Shared memory

/// From this size, a reference to a frame costs less than the kernel's two copies of it.
pub const SHM_FROM: usize = 64 * KIB;
