//! What a message points to.
//!
//! A message is one pointer, because it is moved many times on its way through futures and results,
//! and moving a hundred bytes each time costs more than sending them. Each thread recycles the
//! memory behind the pointer, so a steady flow of messages allocates nothing.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use bytes::Bytes;

use super::Packed;
use crate::report::peer::{PeerId, Profile};
use crate::tuning::PACKED_SPARES;

const CLASSES: usize = PACKED_SPARES.len();
const MOST_KEPT_FRAMES: usize = 8;

thread_local! {
    /// Has no destructor, which would cost each use a check. The janitor stands in for one.
    static SPARES: ManuallyDrop<[Spares; CLASSES]> = const {
        ManuallyDrop::new([const { Spares { first: Cell::new(None), room: Cell::new(0) } }; CLASSES])
    };
    static JANITOR: Janitor = Janitor::begin();
}

/// Those of one size, so that a message which is kept pins little more than it uses.
struct Spares {
    first: Cell<Option<Box<Content>>>,
    /// How many more may be kept: none before the janitor begins, or after it ends.
    room: Cell<u8>,
}

struct Janitor;

impl Janitor {
    fn begin() -> Self {
        for (class, most) in PACKED_SPARES.into_iter().enumerate() {
            with_spares(class, |spares| spares.room.set(most));
        }
        Self
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        for class in 0..CLASSES {
            while Content::reuse(class).is_some() {}
            with_spares(class, |spares| spares.room.set(0));
        }
    }
}

pub(crate) static EMPTY: Content = Content::new();

pub(crate) struct Content {
    /// The frames, unless `shared` has them.
    pub packed: Packed,
    pub shared: VecDeque<Bytes>,
    /// Its frames are queued by reference however small they are.
    pub is_pinned: bool,
    /// Its one frame is the body of a command.
    pub is_command: bool,
    /// What an `rpc` server knows a request by.
    pub label: u32,
    pub peer: Option<PeerId>,
    /// Left out when it would add nothing, since sharing it costs two atomic operations.
    pub profile: Option<Arc<Profile>>,
    next_spare: Option<Box<Content>>,
}

impl Content {
    const fn new() -> Self {
        Self {
            packed: Packed::EMPTY,
            shared: VecDeque::new(),
            is_pinned: false,
            is_command: false,
            label: 0,
            peer: None,
            profile: None,
            next_spare: None,
        }
    }

    /// One with no frames.
    #[inline]
    pub fn obtain(class: usize) -> Box<Self> {
        Self::reuse(class).unwrap_or_else(|| Self::allocate(class))
    }

    /// One with no frames, if this thread has a spare.
    #[inline]
    pub fn reuse(class: usize) -> Option<Box<Self>> {
        with_spares(class, |spares| {
            let mut first = spares.first.take()?;
            forget_none(spares.first.replace(first.next_spare.take()));
            spares.room.set(spares.room.get() + 1);
            Some(first)
        })?
    }

    #[cold]
    fn allocate(class: usize) -> Box<Self> {
        Box::new(Self { packed: Packed::new(class), ..Self::new() })
    }

    /// Makes room to pack one more frame. Returns false if it has to be shared instead.
    #[inline]
    pub fn make_room(&mut self, frame: &[u8]) -> bool {
        self.shared.is_empty() && (self.packed.has_room_for(frame) || self.enlarge_for(frame))
    }

    #[inline(never)]
    fn enlarge_for(&mut self, frame: &[u8]) -> bool {
        let Some(mut other) = self.packed.class_with(frame).map(Self::obtain) else { return false };
        other.packed.copy_from(&self.packed);
        mem::swap(&mut self.packed, &mut other.packed);
        other.recycle();
        true
    }

    /// Sets the profile of one that has none.
    #[inline]
    pub fn describe(&mut self, profile: &Arc<Profile>) {
        forget_none(self.profile.replace(Arc::clone(profile)));
    }

    #[inline]
    pub fn recycle(self: Box<Self>) {
        if self.shared.is_empty() && self.profile.is_none() && self.has_room() {
            self.keep();
        } else {
            self.release_and_recycle();
        }
    }

    #[inline(never)]
    fn release_and_recycle(mut self: Box<Self>) {
        self.shared.clear();
        self.shared.shrink_to(MOST_KEPT_FRAMES);
        self.profile = None;
        if self.has_room() || (JANITOR.try_with(|_| ()).is_ok() && self.has_room()) {
            self.keep();
        }
    }

    #[inline]
    fn has_room(&self) -> bool {
        with_spares(self.packed.class(), |spares| spares.room.get() > 0) == Some(true)
    }

    #[inline]
    fn keep(mut self: Box<Self>) {
        self.packed.clear();
        (self.is_pinned, self.is_command, self.peer) = (false, false, None);
        with_spares(self.packed.class(), |spares| {
            spares.room.set(spares.room.get() - 1);
            forget_none(mem::replace(&mut self.next_spare, spares.first.take()));
            forget_none(spares.first.replace(Some(self)));
        });
    }
}

/// Fails only on systems where every thread-local ends with its thread's destructors.
#[inline]
fn with_spares<T>(class: usize, action: impl FnOnce(&Spares) -> T) -> Option<T> {
    SPARES.try_with(|spares| action(&spares[class % CLASSES])).ok()
}

/// Spares the hot path a call to drop what is known to be nothing.
#[inline]
fn forget_none<T>(nothing: Option<T>) {
    debug_assert!(nothing.is_none());
    mem::forget(nothing);
}
