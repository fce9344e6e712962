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

use super::Inline;
use crate::peer::{PeerId, Profile};

const MOST_SPARES: u8 = 128;
const MOST_KEPT_FRAMES: usize = 8;

thread_local! {
    /// Has no destructor, which would cost each use a check. The janitor stands in for one.
    static SPARES: ManuallyDrop<Spares> =
        const { ManuallyDrop::new(Spares { first: Cell::new(None), room: Cell::new(0) }) };
    static JANITOR: Janitor = Janitor::begin();
}

struct Spares {
    first: Cell<Option<Box<Content>>>,
    /// How many more may be kept: none before the janitor begins, or after it ends.
    room: Cell<u8>,
}

struct Janitor;

impl Janitor {
    fn begin() -> Self {
        with_spares(|spares| spares.room.set(MOST_SPARES));
        Self
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        while Content::reuse().is_some() {}
        with_spares(|spares| spares.room.set(0));
    }
}

pub(crate) static EMPTY: Content = Content::new();

pub(crate) struct Content {
    /// The frames, unless `shared` has them.
    pub inline: Inline,
    pub shared: VecDeque<Bytes>,
    /// Its frames are queued by reference however small they are.
    pub is_pinned: bool,
    pub peer: Option<PeerId>,
    /// Left out when it would add nothing, since sharing it costs two atomic operations.
    pub profile: Option<Arc<Profile>>,
    next_spare: Option<Box<Content>>,
}

impl Content {
    const fn new() -> Self {
        Self {
            inline: Inline::EMPTY,
            shared: VecDeque::new(),
            is_pinned: false,
            peer: None,
            profile: None,
            next_spare: None,
        }
    }

    /// One with no frames.
    #[inline(always)]
    pub fn obtain() -> Box<Self> {
        Self::reuse().unwrap_or_else(Self::allocate)
    }

    /// One with no frames, if this thread has a spare.
    #[inline(always)]
    pub fn reuse() -> Option<Box<Self>> {
        with_spares(|spares| {
            let mut first = spares.first.take()?;
            forget_none(spares.first.replace(first.next_spare.take()));
            spares.room.set(spares.room.get() + 1);
            Some(first)
        })?
    }

    #[cold]
    fn allocate() -> Box<Self> {
        Box::new(Self::new())
    }

    /// Sets the profile of one that has none.
    #[inline(always)]
    pub fn describe(&mut self, profile: &Arc<Profile>) {
        forget_none(self.profile.replace(Arc::clone(profile)));
    }

    #[inline(always)]
    pub fn recycle(self: Box<Self>) {
        if self.shared.is_empty() && self.profile.is_none() && has_room() {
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
        if has_room() || (JANITOR.try_with(|_| ()).is_ok() && has_room()) {
            self.keep();
        }
    }

    #[inline(always)]
    fn keep(mut self: Box<Self>) {
        self.inline.clear();
        (self.is_pinned, self.peer) = (false, None);
        with_spares(|spares| {
            spares.room.set(spares.room.get() - 1);
            forget_none(mem::replace(&mut self.next_spare, spares.first.take()));
            forget_none(spares.first.replace(Some(self)));
        });
    }
}

/// Fails only on systems where every thread-local ends with its thread's destructors.
#[inline(always)]
fn with_spares<T>(action: impl FnOnce(&Spares) -> T) -> Option<T> {
    SPARES.try_with(|spares| action(spares)).ok()
}

#[inline(always)]
fn has_room() -> bool {
    with_spares(|spares| spares.room.get() > 0) == Some(true)
}

/// Spares the hot path a call to drop what is known to be nothing.
#[inline(always)]
fn forget_none<T>(nothing: Option<T>) {
    debug_assert!(nothing.is_none());
    mem::forget(nothing);
}
