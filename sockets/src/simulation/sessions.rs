//! Two sockets that both send, over a line that is cut, while either pauses, restarts or is killed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::audit::{Audit, body};
use super::line::Line;
use super::scenario::{any_hwm, socket};
use super::world::CAPACITIES;
use super::{seeds, simulate};
use crate::engine::Core;
use crate::pipes::Body;
use crate::tuning::CLOSING_PATIENCE;
use crate::{Options, SocketType};

/// One side, through all its restarts.
struct Party {
    core: Arc<Core>,
    options: Options,
    sent: usize,
    /// What its application has dealt with, and what it has received and is yet to confirm.
    taken: Vec<usize>,
    in_hand: Vec<usize>,
    /// What its earlier sockets counted as lost, or held when they were killed.
    accounted: u64,
}

struct Duet {
    parties: [Party; 2],
    line: Line,
    rng: Rng,
    /// A socket has been killed, or a session has timed out.
    has_lost_track: bool,
}

fn losses(core: &Core) -> u64 {
    let stats = core.stats();
    Audit::check_sender(&stats);
    stats.dropped().messages() + stats.unconfirmed()
}

impl Duet {
    fn new(options: Options, rng: Rng) -> Self {
        let parties = [(); 2].map(|()| {
            let (core, options) = (socket(SocketType::Dealer, options.clone()), options.clone());
            Party { core, options, sent: 0, taken: Vec::new(), in_hand: Vec::new(), accounted: 0 }
        });
        let line = Line::new([&parties[0].core, &parties[1].core], 0, true);
        Self { parties, line, rng, has_lost_track: false }
    }

    fn send(&mut self, side: usize, count: usize) {
        let party = &mut self.parties[side];
        for _ in 0..count {
            party.sent += usize::from(party.core.try_send(Body::Frame(&body(party.sent))).is_ok());
        }
    }

    /// Returns whether there was anything to read.
    fn read(&mut self, side: usize, most: usize) -> bool {
        let party = &mut self.parties[side];
        let before = party.in_hand.len();
        for message in std::iter::from_fn(|| party.core.try_recv().ok()).take(most) {
            let number = u64::from_be_bytes(message[0][..8].try_into().unwrap()) as usize;
            assert!(message[0] == body(number), "message {number} is damaged");
            party.in_hand.push(number);
        }
        let has_read = party.in_hand.len() > before;
        if !party.options.confirm_later {
            party.taken.append(&mut party.in_hand);
        }
        has_read
    }

    fn confirm(&mut self, side: usize, most: usize) {
        let party = &mut self.parties[side];
        party.taken.extend(party.in_hand.drain(..most.min(party.in_hand.len())));
        party.core.confirm(most);
    }

    /// Runs every task until none has work. If it `reads`, so do the applications, and time passes for
    /// acknowledgements.
    async fn settle(&mut self, reads: bool) {
        for _ in 0..20_000 {
            let mut is_busy = self.line.run(self.rng.usize(..2), self.rng.usize(1..12_000));
            for side in (0..2).filter(|_| reads) {
                is_busy |= self.read(side, usize::MAX);
                self.confirm(side, usize::MAX);
            }
            yield_now().await;
            if is_busy || self.line.run(0, 12_000) {
            } else if self.line.has_timer() {
                sleep(Duration::from_millis(50)).await;
            } else {
                return;
            }
        }
        panic!("tasks keep waking each other, or a timer never rests");
    }

    async fn run_without_waiting(&mut self) {
        yield_now().await;
        while self.line.run(0, 12_000) {
            yield_now().await;
        }
    }

    async fn mend(&mut self, reads: bool) {
        self.line.resume();
        for _ in 0..2 {
            self.settle(reads).await;
            self.line.dial(CAPACITIES[self.rng.usize(..3)], [None; 2]);
        }
        self.settle(reads).await;
    }

    async fn restart(&mut self, side: usize, is_killed: bool) {
        let core = Arc::clone(&self.parties[side].core);
        if is_killed {
            let stats = core.stats();
            self.parties[side].accounted += stats.queued().messages() + stats.pending();
            self.has_lost_track = true;
        } else {
            // In good order means that its goodbye can be heard, on a connection that is not due to be cut.
            self.line.cut([0; 2], false);
            self.mend(false).await;
            core.begin_close();
            while core.with(|state| !state.pipes.have_all_ended()) {
                self.read(1 - side, usize::MAX);
                self.settle(false).await;
                sleep(Duration::from_millis(100)).await;
            }
            self.line.resume();
        }
        let party = &mut self.parties[side];
        party.accounted += losses(&core);
        (party.core, party.in_hand) =
            (socket(SocketType::Dealer, party.options.clone()), Vec::new());
        self.line.replace(side, &party.core);
    }

    async fn step(&mut self, restarts: [bool; 2], has_kills: bool) {
        let (side, count) = (self.rng.usize(..2), self.rng.usize(1..30));
        match self.rng.u8(..100) {
            0..25 => self.send(side, count),
            25..55 => _ = self.line.run(side, self.rng.usize(1..12_000)),
            55..65 => _ = self.read(side, count),
            65..70 => self.confirm(side, count),
            70..82 => {
                let allowances =
                    [(); 2].map(|()| (self.rng.u8(..3) == 0).then(|| self.rng.usize(..300)));
                self.line.dial(CAPACITIES[count % 3], allowances);
            }
            82..88 => self.line.cut([(); 2].map(|()| self.rng.usize(..8000)), self.rng.bool()),
            88..91 if self.line.is_stalled => self.line.resume(),
            88..90 => self.line.is_stalled = true,
            91..95 => sleep(Duration::from_millis(10 * count as u64)).await,
            95..97 if restarts[side] => self.restart(side, has_kills && count % 2 == 0).await,
            97 if has_kills => {
                sleep(Duration::from_secs(20)).await;
                self.has_lost_track = true;
            }
            _ => yield_now().await,
        }
    }

    async fn finish(mut self, restarts: [bool; 2]) {
        self.mend(true).await;
        self.line.reveal_cuts();
        self.settle(true).await;
        sleep(Duration::from_secs(20)).await;
        self.mend(true).await;
        for (side, sender) in self.parties.iter().enumerate() {
            let taken = &self.parties[1 - side].taken;
            let (stats, distinct) = (sender.core.stats(), BTreeSet::from_iter(taken).len());
            assert_eq!((stats.queued().messages(), stats.pending(), stats.kept_bytes()), (0, 0, 0));
            assert_eq!((stats.absent_peers(), stats.absent_bytes()), (0, 0));
            let (lost, counted) =
                ((sender.sent - distinct) as u64, sender.accounted + losses(&sender.core));
            let resends = sender.options.resend_unconfirmed;
            assert!(lost <= counted, "side {side} has lost {lost}, and counted {counted}");
            assert!(resends || distinct == taken.len(), "side {side} has repeated a message");
            if !restarts[side] && (resends || !self.has_lost_track) {
                assert_eq!(counted, 0, "side {side} has counted a loss: {stats:?}");
            }
            if !restarts[side] && !self.has_lost_track {
                assert_eq!(*taken, Vec::from_iter(0..sender.sent), "from side {side}");
            }
        }
    }
}

#[test]
fn nothing_is_lost_uncounted_whatever_happens_to_either_end() {
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let options = Options::default().send_hwm(any_hwm(&mut rng)).recv_hwm(any_hwm(&mut rng));
        let options = options.confirm_later(rng.bool()).resend_unconfirmed(rng.u8(..4) == 0);
        let (restarts, has_kills) = ([rng.bool(), rng.bool()], rng.u8(..3) == 0);
        let description = format!(
            "seed {seed}: restarts {restarts:?}, kills {has_kills}, resends {}",
            options.resend_unconfirmed
        );
        simulate(&description, async {
            let mut duet = Duet::new(options, rng);
            for _ in 0..200 {
                duet.step(restarts, has_kills).await;
            }
            duet.finish(restarts).await;
        });
    }
}

#[test]
fn a_cut_at_any_byte_of_a_resume_loses_nothing() {
    // Each greeting, an acknowledgement, and the start of the messages.
    let offsets = (0..2).flat_map(|side| (0..130).map(move |offset| (side, offset)));
    for ((side, offset), case) in offsets.flat_map(|it| (0..4).map(move |case| (it, case))) {
        let (is_first_connection, is_paused) = (case % 2 == 0, case >= 2);
        simulate(&format!("side {side}, byte {offset}, case {case}"), async {
            let options = Options::default().recv_hwm(if is_paused { 1 } else { 1000 });
            let mut duet = Duet::new(options, Rng::with_seed(offset as u64));
            if !is_first_connection {
                duet.mend(false).await;
                (0..2).for_each(|side| duet.send(side, 20));
                duet.settle(false).await;
                (0..2).for_each(|side| duet.send(side, 5));
                duet.line.cut([0, 0], offset % 2 == 0);
                duet.settle(false).await;
            }
            let mut allowances = [None; 2];
            allowances[side] = Some(offset);
            duet.line.dial(CAPACITIES[1], allowances);
            for _ in 0..3 {
                duet.line.run(1, 50);
                (0..2).for_each(|side| duet.send(side, 3));
            }
            duet.settle(!is_paused).await;
            assert!(!duet.line.is_up() && duet.parties[0].sent > 0);
            duet.finish([false; 2]).await;
        });
    }
}

#[test]
fn the_more_has_arrived_the_sooner_it_is_confirmed() {
    // The message's size, and the milliseconds after its arrival at which it is taken and confirmed.
    for (size, taken, confirmed) in [(1 << 10, 0, 40), (1 << 16, 0, 5), (1 << 20, 10, 10)] {
        simulate(&format!("{size} bytes"), async {
            let mut duet = Duet::new(Options::default(), Rng::with_seed(0));
            duet.line.dial(CAPACITIES[2], [None; 2]);
            duet.settle(false).await;
            let [sender, receiver] = [0, 1].map(|side| Arc::clone(&duet.parties[side].core));
            sender.try_send(Body::Frame(&vec![0; size])).unwrap();
            for now in 0..=confirmed {
                duet.run_without_waiting().await;
                if now == taken {
                    receiver.try_recv().unwrap();
                    duet.run_without_waiting().await;
                }
                assert_eq!(sender.stats().pending(), u64::from(now < confirmed), "at {now} ms");
                sleep(Duration::from_millis(1)).await;
            }
        });
    }
}

/// The dialler ends, and leaves its peer in no doubt about the messages that it has `sent`.
async fn expect_the_diallers_goodbye(mut duet: Duet, sent: usize) {
    duet.settle(false).await;
    let (peer, stats) = (&duet.parties[1], duet.parties[1].core.stats());
    assert_eq!((peer.sent, stats.absent_peers(), stats.unconfirmed()), (sent, 0, 0));
    assert!(duet.parties[0].core.with(|state| state.pipes.have_all_ended()));
}

#[test]
fn a_closing_dialler_says_goodbye_to_a_session_that_it_did_not_want() {
    simulate("a successor that has never heard of the session", async {
        let mut duet = Duet::new(Options::default(), Rng::with_seed(0));
        duet.mend(false).await;
        duet.send(0, 1);
        duet.restart(1, true).await;
        duet.parties[0].core.begin_close();
        duet.run_without_waiting().await;
        duet.line.dial(CAPACITIES[2], [None; 2]);
        // It stays for its message in doubt, however late the answer is.
        sleep(3 * CLOSING_PATIENCE).await;
        duet.line.run(0, 12_000);
        duet.send(1, 3);
        expect_the_diallers_goodbye(duet, 3).await;
    });
}

#[test]
fn a_dialler_that_closes_before_its_session_is_answered_says_goodbye() {
    simulate("a peer that sends as soon as it has answered", async {
        let mut duet = Duet::new(Options::default(), Rng::with_seed(0));
        duet.line.dial(CAPACITIES[2], [None; 2]);
        duet.line.run(0, 12_000);
        duet.send(1, 3);
        duet.parties[0].core.begin_close();
        expect_the_diallers_goodbye(duet, 3).await;
    });
}

#[test]
fn a_closing_dialler_waits_for_that_answer_briefly_and_within_its_linger_time() {
    let short = CLOSING_PATIENCE / 4;
    for (linger, wait) in [(None, CLOSING_PATIENCE), (Some(short), short)] {
        for proposes_first in [true, false] {
            simulate(&format!("no answer: linger {linger:?}, {proposes_first}"), async {
                let mut duet = Duet::new(Options::default().linger(linger), Rng::with_seed(0));
                let core = &duet.parties[0].core;
                if !proposes_first {
                    core.begin_close();
                }
                duet.line.dial(CAPACITIES[2], [None; 2]);
                core.begin_close();
                let done = || core.with(|it| it.pipes.ids(|pipe| it.pipes.is_done(pipe.id)).len());
                sleep(wait - Duration::from_millis(2)).await;
                assert_eq!(done(), 0);
                sleep(Duration::from_millis(4)).await;
                assert_eq!(done(), 1);
            });
        }
    }
}
