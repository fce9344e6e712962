//! The wake-up protocol: one process advances a position, and the other may sleep until it has.
//!
//! Each writes its own word, fences, and then reads the other's. So either the sleeper sees the new position, or
//! the one who advanced it sees that it has to wake the sleeper.

use std::sync::atomic::{self, AtomicU64, Ordering};

/// An atomic word. The test puts loom's in its place.
pub(super) trait Word {
    fn get(&self) -> u64;
    fn set(&self, value: u64);
    fn fence();
}

macro_rules! impl_word {
    ($word:ty, $fence:path) => {
        impl Word for $word {
            #[inline]
            fn get(&self) -> u64 {
                self.load(Ordering::Acquire)
            }

            #[inline]
            fn set(&self, value: u64) {
                self.store(value, Ordering::Release);
            }

            #[inline]
            fn fence() {
                $fence(Ordering::SeqCst);
            }
        }
    };
}

impl_word!(AtomicU64, atomic::fence);

/// A word with two cache lines to itself, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Alone<W = AtomicU64>(pub W);

/// Both words start at zero, so the first advance wakes the other process.
#[derive(Default)]
#[repr(C)]
pub(super) struct Progress<W = AtomicU64> {
    position: Alone<W>,
    wake_after: Alone<W>,
}

impl<W: Word> Progress<W> {
    #[inline]
    pub fn position(&self) -> u64 {
        self.position.0.get()
    }

    /// Returns whether the other process must be woken. That is true once for each [`watch`](Self::watch).
    #[inline]
    pub fn advance(&self, from: u64, to: u64) -> bool {
        self.position.0.set(to);
        W::fence();
        (from..to).contains(&self.wake_after.0.get())
    }

    /// Asks to be woken when the position passes `mark`. Returns true if it has already, and no wake-up may come.
    pub fn watch(&self, mark: u64) -> bool {
        self.wake_after.0.set(mark);
        W::fence();
        self.position() > mark
    }
}

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::atomic::{AtomicU64, fence};
    use loom::sync::{Arc, Condvar, Mutex};

    use super::*;

    impl_word!(AtomicU64, fence);

    /// The socket: what is rung stays until it is heard.
    #[derive(Default)]
    struct Bell(Mutex<bool>, Condvar);

    impl Bell {
        fn ring(&self) {
            *self.0.lock().unwrap() = true;
            self.1.notify_one();
        }

        fn sleep(&self) {
            let mut has_rung = self.0.lock().unwrap();
            while !std::mem::take(&mut *has_rung) {
                has_rung = self.1.wait(has_rung).unwrap();
            }
        }
    }

    #[derive(Default)]
    struct Cursor(Progress<AtomicU64>, Bell);

    impl Cursor {
        fn step(&self, from: u64) {
            if self.0.advance(from, from + 1) {
                self.1.ring();
            }
        }

        fn await_past(&self, mark: u64) {
            while self.0.position() <= mark && !self.0.watch(mark) {
                self.1.sleep();
            }
        }
    }

    /// A ring of one byte, so that both ends sleep. loom fails on a deadlock, and on a race for the byte.
    #[test]
    fn no_wake_up_is_lost_and_no_byte_is_raced_for() {
        const BYTES: u64 = 2;
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let ring = Arc::new((Cursor::default(), Cursor::default(), UnsafeCell::new(0)));
            let writers = Arc::clone(&ring);
            let writer = loom::thread::spawn(move || {
                let (written, read, byte) = &*writers;
                for position in 0..BYTES {
                    position.checked_sub(1).inspect(|&last| read.await_past(last));
                    // SAFETY: loom checks this access.
                    byte.with_mut(|byte| unsafe { *byte = position });
                    written.step(position);
                }
            });
            let (written, read, byte) = &*ring;
            for position in 0..BYTES {
                written.await_past(position);
                // SAFETY: loom checks this access.
                assert_eq!(byte.with(|byte| unsafe { *byte }), position);
                read.step(position);
            }
            writer.join().unwrap();
        });
    }
}
