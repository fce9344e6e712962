//! The usual case of each send and receive, and no more.
//!
//! These results fit in registers. After `None` an operation takes the lock again, to find out why
//! and perhaps to wait.

use std::sync::MutexGuard;

use super::{Core, Lanes, State};
use crate::queue::{Queue, SHARE_FROM};
use crate::{Delivery, Message, SocketType, lock};

/// Opening and closing lanes costs about as much as two messages, so it is not tried for each.
pub(super) const STREAK: u8 = 8;

impl Core {
    #[inline(never)]
    pub fn send_quickly(&self, message: &Message) -> Option<Delivery> {
        Self::quickly(
            lock(&self.state),
            |state| state.allows(message.len(), message.byte_len()),
            |lanes| lanes.outbound.push(message),
            |state| {
                let delivery = state.pattern.send(&mut state.pipes, message).ok()?;
                Some(state.credit.spend_on_send(message.byte_len(), delivery))
            },
        )
    }

    /// Sends one frame without making a message of it, on a socket that is of this type.
    #[inline(always)]
    pub fn send_lone_frame(&self, socket_type: SocketType, frame: &[u8]) -> Option<Delivery> {
        use SocketType::{Dealer, Pair, Pub, Push, XPub};
        let has_no_envelope = matches!(socket_type, Push | Dealer | Pair | Pub | XPub);
        (has_no_envelope && frame.len() < SHARE_FROM).then(|| self.send_frame(frame))?
    }

    #[inline(never)]
    fn send_frame(&self, frame: &[u8]) -> Option<Delivery> {
        Self::quickly(
            lock(&self.state),
            |state| frame.len() <= state.pipes.largest_message.1,
            |lanes| lanes.outbound.push_frame(frame),
            |state| {
                let delivery = state.pattern.send_frame(&mut state.pipes, frame)?;
                Some(state.credit.spend_on_send(frame.len(), delivery))
            },
        )
    }

    #[inline(never)]
    pub(super) fn recv_quickly(&self) -> Option<Message> {
        let mut state = lock(&self.state);
        state.pipes.lanes.inbound.take(Queue::pop_small).or_else(|| Self::recv_any(state))
    }

    /// Apart, so that the commonest case need not make room for all this.
    #[inline(never)]
    fn recv_any(state: MutexGuard<'_, State>) -> Option<Message> {
        Self::quickly(
            state,
            |_| true,
            |lanes| lanes.inbound.take(Queue::pop_any),
            |state| {
                let message = state.pattern.recv(&mut state.pipes)?;
                let bytes = if message.shared().is_empty() { 0 } else { message.byte_len() };
                state.credit.spend(1, bytes);
                Some(message)
            },
        )
    }

    /// Tries a lane, and then the pattern.
    #[inline(always)]
    fn quickly<T>(
        mut state: MutexGuard<'_, State>,
        is_allowed: impl FnOnce(&State) -> bool,
        by_lane: impl FnOnce(&mut Lanes) -> Option<T>,
        by_pattern: impl FnOnce(&mut State) -> Option<T>,
    ) -> Option<T> {
        if !is_allowed(&state) {
            return None;
        } else if let Some(outcome) = by_lane(&mut state.pipes.lanes) {
            return Some(outcome);
        } else if state.pipes.lanes.ends_halfway {
            // Not left to whoever closes the lanes, since that may be the writer itself.
            state.pipes.write_first_half();
        }
        Self::act(state, |state| {
            let outcome = (!state.credit.is_spent()).then(|| by_pattern(state))??;
            state.consider_lanes();
            Some(outcome)
        })
    }
}

impl State {
    #[inline(always)]
    fn allows(&self, frames: usize, bytes: usize) -> bool {
        let (most_frames, most_bytes) = self.pipes.largest_message;
        frames.wrapping_sub(1) < most_frames && bytes <= most_bytes
    }

    #[inline(always)]
    fn consider_lanes(&mut self) {
        self.until_lanes -= 1;
        if self.until_lanes == 0 {
            self.open_lanes();
        }
    }

    #[inline(never)]
    fn open_lanes(&mut self) {
        self.until_lanes = STREAK;
        if !self.credit.is_spent() {
            self.pattern.open_lanes(&mut self.pipes);
            self.pipes.halve_batch();
        }
    }

    #[inline(always)]
    pub(super) fn close_lanes(&mut self) {
        #[inline(never)]
        fn close(state: &mut State) {
            let (carried, turns) = state.pipes.close_lanes();
            state.pattern.end_turns(turns);
            state.credit.spend(carried.messages, carried.payload);
        }
        if self.pipes.lanes.is_open {
            close(self);
        }
    }
}
