//! Lingering as the program ends, for sockets that nobody has waited for.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use tokio::task::JoinHandle;

use super::{Core, State};
use crate::pipes::Pipe;
use crate::runtime::process::Global;
use crate::tuning::UNREACHED_LINGER;
use crate::{PeerId, lock};

/// A runtime that has run no task for this long is taken for blocked by the thread that exits.
const UNRESPONSIVE_AFTER: Duration = Duration::from_millis(200);

/// By address. Even a weak reference holds a socket's memory, so each leaves as it is dropped.
static SOCKETS: Global<Mutex<BTreeMap<usize, Weak<Core>>>> = Global::new();

/// One socket that the program waits for. It is not closed, since other threads may still use it.
struct Lingering {
    core: Arc<Core>,
    positions: Vec<(PeerId, u64)>,
    /// These finish if its runtimes still run.
    probes: Vec<JoinHandle<()>>,
}

impl Core {
    pub(super) fn linger_at_exit(self: &Arc<Self>) {
        static IS_HOOKED: AtomicBool = AtomicBool::new(false);
        if !IS_HOOKED.swap(true, Ordering::Relaxed) {
            shutdown_hooks::add_shutdown_hook(at_exit);
        }
        lock(SOCKETS.get()).insert(Arc::as_ptr(self).addr(), Arc::downgrade(self));
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        lock(SOCKETS.get()).remove(&ptr::from_ref(self).addr());
    }
}

impl State {
    /// Whether its pipes may go on closing after their runtime, or the program, has come to its end.
    pub fn lingers_at_exit(&self) -> bool {
        !self.is_drop_in && self.pipes.options().linger_at_exit
    }

    fn is_unfinished(&self) -> bool {
        self.lingers_at_exit()
            && (self.pipes.iter().any(|pipe| is_parting(pipe) || pipe.has_session())
                || !self.positions().is_empty())
    }

    /// The pipes that have anything to write, and how far each has to get to have written it.
    fn positions(&self) -> Vec<(PeerId, u64)> {
        let all = self.pipes.iter().map(|pipe| (pipe.id, pipe.outbox.position()));
        all.filter(|&(id, position)| self.pipes[id].is_behind(position)).collect()
    }

    /// Tells the peers of sessions what was taken, so that the end does not look like a crash.
    fn hand_all_back(&mut self) {
        for id in self.pipes.ids(|pipe| pipe.has_session()) {
            self.pipes.hand_back(id);
            self.pipes.write_now(id);
        }
    }
}

fn is_parting(pipe: &Pipe) -> bool {
    let has_goodbye_to_write = pipe.has_session() && pipe.is_flowing() && pipe.wants_write();
    (pipe.is_closed() && (pipe.is_attached() || pipe.can_resume())) || has_goodbye_to_write
}

extern "C" fn at_exit() {
    let mut sockets = Vec::from_iter(lock(SOCKETS.get()).values().filter_map(Weak::upgrade));
    sockets.retain(|core| core.with(|state| state.is_unfinished()));
    if !sockets.is_empty() {
        // This thread's locals are gone, and logging may need them.
        let _unless_it_cannot_start =
            thread::Builder::new().spawn(|| linger(sockets)).map(|it| it.join());
    }
}

fn linger(sockets: Vec<Arc<Core>>) {
    let start = Instant::now();
    let mut lingering = Vec::from_iter(sockets.into_iter().map(|core| {
        core.with(State::hand_all_back);
        let (positions, runtimes) = core.with(|state| (state.positions(), state.runtimes.clone()));
        let probes = runtimes.iter().map(|runtime| runtime.spawn(async {})).collect();
        Lingering { core, positions, probes }
    }));
    while !lingering.is_empty() {
        thread::sleep(Duration::from_millis(1).max(start.elapsed() / 20));
        lingering.retain(|socket| socket.goes_on(start.elapsed()));
    }
}

impl Lingering {
    fn goes_on(&self, time: Duration) -> bool {
        // Otherwise only the backstop works, which writes but neither dials nor hangs up.
        let has_tasks =
            time < UNRESPONSIVE_AFTER || self.probes.iter().all(JoinHandle::is_finished);
        let (goes_on, unsent) = self.core.with(|State { pipes, .. }| {
            let behind = self.positions.iter().filter_map(|&(id, position)| {
                pipes.get(id).filter(|pipe| pipe.is_behind(position) && !pipe.is_in_process())
            });
            let may_dial = has_tasks && time < UNREACHED_LINGER;

            let is_hopeful = behind.clone().any(|pipe| pipe.has_taker() || may_dial)
                || pipes.iter().any(|pipe| {
                    is_parting(pipe) && (may_dial || (has_tasks && pipe.is_attached()))
                });
            let unsent = behind.map(|pipe| pipe.outbox.queued().messages).sum::<usize>();
            (is_hopeful && pipes.options().linger.is_none_or(|linger| time < linger), unsent)
        });
        if !goes_on {
            if unsent > 0 {
                tracing::warn!(unsent, "the program ends with messages unsent");
            }
            let writers = self.core.with(|state| {
                let links =
                    state.pipes.iter().filter(|it| it.has_session()).flat_map(|it| &it.link);
                Vec::from_iter(links.map(|link| Arc::clone(link.writer())))
            });
            writers.iter().for_each(|writer| writer.ignore_input());
        }
        goes_on
    }
}
