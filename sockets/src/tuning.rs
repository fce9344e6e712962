//! The constants that trade one cost against another, each with its reason.
//!
//! Limits that users can change are in `Options`.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Sharing a thread

/// How long a task may go on without yielding. A yield costs a write and a poll of the runtime,
/// which is about 3% of this.
pub const TIME_SLICE: Duration = Duration::from_micros(500);
/// A slice that will end in many writes grows by [`WORTH_A_WRITE`] for each, up to this.
pub const LONGEST_TIME_SLICE: Duration = Duration::from_millis(3);
/// A few times what a write costs. After a pause this long, a caller writes its own message.
pub const WORTH_A_WRITE: Duration = Duration::from_micros(50);
/// The most operations between two readings of the clock. It makes a reading cost about a
/// nanosecond an operation, and bounds how long a loop that slows down goes unnoticed.
pub const LONGEST_RUN: u32 = 64;
/// The topics that one hold of the lock adds, removes, replays or searches: about a millisecond.
pub const TOPICS_IN_A_SLICE: usize = 4096;
/// A long topic counts as one more for each so many bytes.
pub const BYTES_PER_TOPIC: usize = 256;

/// The most that a batch call moves in one hold of the lock: about 50 µs.
pub const BATCH_MESSAGES: usize = 1024;
pub const BATCH_BYTES: usize = 512 * KIB;

/// How long a blocking receive stays awake for an inproc peer's answer. It must outlast the
/// waking of that peer, or the two would never be awake together.
pub const LONGEST_SPIN: Duration = Duration::from_micros(100);
/// While answers take longer, it tries that only this seldom.
pub const MOST_WAITS_BETWEEN_SPINS: u32 = 128;

// The backstop

/// How long a woken connection may go without running before the backstop steps in. While traffic
/// flows, that doubles up to the longest.
pub const OVERDUE: Duration = Duration::from_micros(120);
pub const LONGEST_OVERDUE: Duration = Duration::from_micros(1920);
/// A caller that has sent this much meanwhile is streaming.
pub const STREAM_MESSAGES: u64 = 32;
pub const STREAM_BYTES: u64 = 128 * KIB as u64;
/// How often the backstop checks that a busy connection's task still runs.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(if cfg!(unix) { 25 } else { 100 });

// Waiting before a drop

/// The longest that lossy sends yield to one full peer. A reader on the same thread needs a few
/// milliseconds to free enough of TCP's buffers for the kernel to report room.
pub const MOST_PATIENCE: Duration = Duration::from_millis(10);
/// What a yield counts for at least, so that an idle runtime spins 128 times and no more.
pub const LEAST_YIELD: Duration = Duration::from_micros(80);
/// A peer earns patience by what it takes, so waiting cannot slow a sender below 250,000 small
/// messages, or 250 MB, a second.
pub const PATIENCE_NANOS_PER_MESSAGE: usize = 4000;
pub const PATIENCE_NANOS_PER_BYTE: usize = 4;

// Lanes

/// Opening and closing lanes costs about as much as two messages, so it is tried this seldom.
pub const OPERATIONS_BEFORE_LANES: u8 = 8;
/// The most that one lane gathers before its pipes get it.
pub const LANE_MESSAGES: usize = 4096;
pub const LANE_BYTES: usize = 512 * KIB;
/// Below this many messages from each peer, moving the inboxes would cost more than it saves.
pub const SHORTEST_INBOUND_LANE: usize = 8;
pub const MOST_LANE_SOURCES: usize = 64;
/// Behind this many bytes a lane's messages will wait, so their buffer is cut down to size.
pub const TRIM_BEHIND: usize = 2 * MIB;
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
/// How many of each a thread keeps for reuse: at most 200 KiB in all.
pub const PACKED_SPARES: [u8; 4] = [128, 128, 32, 32];
/// The spare buffers that the process keeps, because fresh ones page-fault.
pub const POOL_BYTES: usize = 8 * MIB;
/// The same for buffers of more than half that, which only frames as large need.
pub const LARGE_POOL_BYTES: usize = 32 * MIB;

// Reading

/// Reads follow the HWM at this many bytes per message, so a small HWM is not far overshot.
pub const READ_PER_MESSAGE: usize = 256;
pub const SMALLEST_READ: usize = 4 * KIB;
/// After a read shorter than this the next is no longer, and goes into a buffer that is kept.
pub const QUIET_READ: usize = 256;
/// A frame this large is read up to its end and no further, so that the next one starts in a
/// buffer of its own and need not be moved there.
pub const LARGE_FRAME: usize = 64 * KIB;
/// For this many bytes after such a frame reads are short, to find the next before its body comes.
pub const AFTER_LARGE_FRAME: usize = 16 * KIB;
/// The most that is set aside for a frame because the peer has sent one as large before.
pub const MOST_TRUSTED: usize = 16 * MIB;
/// What a message larger than this must leave for the allocations that cannot fail softly.
pub const HEADROOM: usize = 32 * MIB;
/// Under busy polling: how many reads, of what size, come between two turns of the runtime.
pub const SPINS: usize = 32;
pub const SPIN_READ: usize = KIB;

// Writing

/// A caller writes an outbox that has grown to this, while it is still in cache. Smaller writes are
/// slower, since each may have to wake the peer.
pub const WRITE_FROM: usize = 512 * KIB;
/// One turn of a writer ends after about this much, so that room is reported and other work goes on.
pub const WRITE_TURN: usize = MIB;
/// A writer takes no more than this at a time if messages expire, or wait to be replaced, since what it
/// has taken can do neither.
pub const PERISHABLE_BATCH: usize = 64 * KIB;
/// After this many turns, a caller leaves the rest to the connection's task.
pub const CALLER_TURNS: usize = 8;
/// A caller that filled a pipe longer ago than this is no longer streaming.
pub const STREAMING_GAP: Duration = Duration::from_millis(1);

// Feeds

/// The longest prefix in a feed command, which so stays below any peer's limit on commands.
pub const LONGEST_FEED_PREFIX: usize = 4 * KIB;

// CURVE

/// The bytes that are sealed or opened in one turn: about a millisecond. A message that is larger
/// goes to another thread, since a box cannot be made in parts.
pub const CIPHER_TURN: usize = 256 * KIB;
/// About how much a socket's connections hold sealed, together: boxes cannot be shared.
pub const SEALED_FAN_OUT: usize = 8 * MIB;
/// A read of this size may hold nothing but empty boxes, and still be opened in about a turn.
pub const SEALED_READ: usize = 64 * KIB;
/// Setting up a box costs as much as 400 bytes in it, and its frame has a header of two.
pub const CIPHER_BYTES_PER_HEADER_BYTE: usize = 200;

// Closing

/// Once the program or its runtime has ended, a peer that cannot be reached for this long is given up.
pub const UNREACHED_LINGER: Duration = Duration::from_secs(1);
/// A drop-in takes a peer for frozen after this much silence. It outlasts the common heartbeat of a second.
pub const FROZEN_AFTER: Duration = Duration::from_millis(1200);
/// A drop-in leaves a peer that lives but visibly reads nothing after this long. It also bounds how
/// long a stream is read in the background, once nobody waits for it.
pub const LONGEST_DRAIN: Duration = Duration::from_secs(60);
/// How long a WebSocket that failed has to take the frame that says why.
pub const LAST_WORDS: Duration = Duration::from_secs(1);

// Shared memory

/// From this size, a reference to a frame costs less than the kernel's two copies of it.
pub const SHM_FROM: usize = 64 * KIB;
