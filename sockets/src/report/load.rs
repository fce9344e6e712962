//! Amounts of messages, and limits on them.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use crate::report::stats::Count;

/// An amount of messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub messages: usize,
    /// The bytes in their frames.
    pub payload: usize,
    /// The bytes in their frames and headers: the memory that they take, even if every frame is empty.
    pub wire: usize,
}

impl Add for Load {
    type Output = Self;

    #[inline]
    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.payload += other.payload;
        self.wire += other.wire;
    }
}

impl Sub for Load {
    type Output = Self;

    #[inline]
    fn sub(mut self, other: Self) -> Self {
        self -= other;
        self
    }
}

impl SubAssign for Load {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.messages -= other.messages;
        self.payload -= other.payload;
        self.wire -= other.wire;
    }
}

impl From<Load> for Count {
    #[inline]
    fn from(load: Load) -> Self {
        Self { messages: load.messages as u64, bytes: load.payload as u64 }
    }
}

/// A level in a queue, such as its high-water mark.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    pub messages: usize,
    pub wire: usize,
}

impl Mark {
    pub const UNLIMITED: Self = Self { messages: usize::MAX, wire: usize::MAX };

    #[inline]
    pub fn is_reached_by(self, load: Load) -> bool {
        load.messages >= self.messages || load.wire >= self.wire
    }

    #[inline]
    pub fn is_exceeded_in_both_by(self, load: Load) -> bool {
        load.messages > self.messages && load.wire > self.wire
    }

    #[inline]
    pub fn is_exceeded_by(self, load: Load) -> bool {
        load.messages > self.messages || load.wire > self.wire
    }

    #[inline]
    pub fn half(self) -> Self {
        Self { messages: self.messages / 2, wire: self.wire / 2 }
    }

    /// What is left below it.
    pub fn less(self, load: Load) -> Self {
        Self {
            messages: self.messages.saturating_sub(load.messages),
            wire: self.wire.saturating_sub(load.wire),
        }
    }
}
