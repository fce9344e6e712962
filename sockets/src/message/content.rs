//! What a message points to.
//!
//! A message is one pointer, because it is moved many times on its way through futures and results,
//! and moving a hundred bytes each time costs more than sending them. Each thread recycles the
//! memory behind the pointer, so a steady flow of messages allocates nothing.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;

use super::Inline;
use crate::peer::{PeerId, Profile};

const MOST_SPARES: u8 = 128;
const MOST_KEPT_FRAMES: usize = 8;

thread_local! {
    static SPARES: Cell<Option<Box<Content>>> = const { Cell::new(None) };
}

pub(crate) static EMPTY: Content = Content::new();

pub(crate) struct Content {
    /// The frames, unless `shared` has them.
    pub inline: Inline,
    pub shared: Vec<Bytes>,
    /// Its frames are queued by reference however small they are.
    pub is_pinned: bool,
    pub peer: Option<PeerId>,
    /// Left out when it would add nothing, since sharing it costs two atomic operations.
    pub profile: Option<Arc<Profile>>,
    /// While it is a spare: the next one, and how many there are from here on.
    next_spare: Option<Box<Content>>,
    spares: u8,
}

impl Content {
    const fn new() -> Self {
        Self {
            inline: Inline::EMPTY,
            shared: Vec::new(),
            is_pinned: false,
            peer: None,
            profile: None,
            next_spare: None,
            spares: 0,
        }
    }

    /// One with no frames.
    #[inline(always)]
    pub fn obtain() -> Box<Self> {
        let spare = SPARES.try_with(|spares| {
            let mut first = spares.take()?;
            forget_none(spares.replace(first.next_spare.take()));
            Some(first)
        });
        spare.ok().flatten().unwrap_or_else(Self::allocate)
    }

    #[cold]
    fn allocate() -> Box<Self> {
        Box::new(Self::new())
    }

    #[inline]
    pub fn recycle(mut self: Box<Self>) {
        if !self.shared.is_empty() || self.profile.is_some() {
            self.release_references();
        }
        self.inline.clear();
        (self.is_pinned, self.peer) = (false, None);
        let _dropped_if_the_thread_is_ending = SPARES.try_with(|spares| {
            let first = spares.take();
            self.spares = first.as_ref().map_or(0, |first| first.spares) + 1;
            if self.spares > MOST_SPARES {
                return forget_none(spares.replace(first));
            }
            forget_none(std::mem::replace(&mut self.next_spare, first));
            forget_none(spares.replace(Some(self)));
        });
    }

    #[inline(never)]
    fn release_references(&mut self) {
        self.shared.clear();
        self.shared.shrink_to(MOST_KEPT_FRAMES);
        self.profile = None;
    }
}

/// Spares the hot path a call to drop what is known to be nothing.
#[inline(always)]
fn forget_none(nothing: Option<Box<Content>>) {
    debug_assert!(nothing.is_none());
    std::mem::forget(nothing);
}
