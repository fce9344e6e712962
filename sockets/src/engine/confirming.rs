//! Waiting until messages are written or confirmed, and confirming those that were received.

use super::{Core, State};
use crate::pipes::{Awaited, Gauge, Pipe, Pipes};
use crate::{Closed, ConfirmError, DropReason, PeerId};

/// How many messages a socket has lost in its life, apart from those that newer ones replaced.
#[derive(Clone, Copy, Default)]
pub(super) struct Losses {
    dropped: u64,
    unconfirmed: u64,
}

/// How far one pipe has to get.
#[derive(Clone, Copy)]
enum Target {
    Written(u64),
    Confirmed(u64),
}

/// How far all pipes have to get, to be done with what they held at some time.
#[derive(Default)]
struct Targets {
    pipes: Vec<(PeerId, Target)>,
    /// [`Pipes::moves`] at that time. Once it changes, the messages may be in any pipe.
    moves: Option<u64>,
}

impl Targets {
    /// The first pipe that is `awaited` and has yet to get there.
    fn next(
        &mut self,
        pipes: &mut Pipes,
        needs_confirmation: bool,
        awaited: impl Fn(&Pipes, &Pipe) -> bool,
    ) -> Option<PeerId> {
        if self.moves.replace(pipes.moves()) != Some(pipes.moves()) {
            let is_unfinished = |pipe: &&Pipe| {
                pipe.is_behind(pipe.outbox.position())
                    || (needs_confirmation && pipe.outbox.pending() > 0)
            };
            let unfinished = pipes.iter().filter(is_unfinished);
            self.pipes =
                unfinished.map(|it| (it.id, Target::Written(it.outbox.position()))).collect();
            for &(id, _) in self.pipes.iter().filter(|_| needs_confirmation) {
                pipes.ask_for_confirmation(id);
            }
        }
        while let Some((id, target)) = self.pipes.pop() {
            let Some(pipe) = pipes.get(id).filter(|pipe| awaited(pipes, pipe)) else { continue };
            let target = match target {
                Target::Written(position) if needs_confirmation && !pipe.is_behind(position) => {
                    Target::Confirmed(pipe.outbox.written_position())
                }
                target => target,
            };
            let is_reached = match target {
                Target::Written(position) => !pipe.is_behind(position),
                Target::Confirmed(position) => pipe.outbox.is_confirmed(position),
            };
            if !is_reached {
                self.pipes.push((id, target));
                return Some(id);
            }
        }
        None
    }
}

impl Core {
    async fn until_done(
        &self,
        needs_confirmation: bool,
        awaited: impl Fn(&Pipes, &Pipe) -> bool,
    ) -> Result<(), Closed> {
        let mut targets = Targets::default();
        if needs_confirmation {
            self.borrowing.get().give_back_unless_read();
        }
        self.with(|state| targets.next(&mut state.pipes, needs_confirmation, &awaited));
        self.wait_for(|state| {
            if state.failure.is_none()
                && let Some(id) = targets.next(&mut state.pipes, needs_confirmation, &awaited)
            {
                state.pipes.fetch_all();
                return Err(Awaited::Level(Gauge::Progress(id), 0));
            }
            Ok(state.check_open())
        })
        .await
    }

    /// Waits until what was queued at the call has been written or dropped, in the `awaited` pipes. What waits for a
    /// peer that nobody dials is left out.
    pub async fn flush(&self, awaited: fn(&Pipe) -> bool) -> Result<(), Closed> {
        let may_be_written = |pipes: &Pipes, pipe: &Pipe| {
            !pipe.has_ended() || (pipe.is_deserted() && pipes.serving() > 0)
        };
        self.until_done(false, |pipes, pipe| awaited(pipe) && may_be_written(pipes, pipe)).await
    }

    /// Waits until what was sent before the call is confirmed, or never will be.
    pub async fn confirmed(&self) -> Result<(), ConfirmError> {
        let reported = self.with(|state| state.reported_losses);
        self.until_done(true, |_, _| true).await.map_err(|Closed| ConfirmError::Closed)?;
        let losses = self.with(State::report_losses);
        match (losses.dropped - reported.dropped, losses.unconfirmed - reported.unconfirmed) {
            (0, 0) => Ok(()),
            (dropped, unconfirmed) => Err(ConfirmError::Lost { dropped, unconfirmed }),
        }
    }

    pub fn confirm(&self, count: usize) {
        self.with(|state| state.pipes.confirm(count as u64));
    }
}

impl State {
    fn report_losses(&mut self) -> Losses {
        let stats = self.pipes.stats();
        let dropped = stats.dropped().messages - stats.dropped_for(DropReason::Conflated).messages;
        self.reported_losses = Losses { dropped, unconfirmed: stats.unconfirmed() };
        self.reported_losses
    }
}
