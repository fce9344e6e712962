//! A hub, its peers, the lines between them and the tasks that use them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use fastrand::Rng;
use futures_lite::future::{BoxedLocal, FutureExt};
use tokio::task::yield_now;

use super::audit::{Audit, body};
use super::line::Line;
use super::scenario::{EXPIRY, LARGEST_HWM, Scenario, any_hwm};
use crate::engine::{Core, Waiter};
use crate::kind::Ability;
use crate::pattern::Subscriber;
use crate::pipes::{Body, Refusal};
use crate::{Delivery, Message, Policy, RecvError, SocketType, Subscription, lock};

/// Each peer starts with its own topic and the last, which all share.
const TOPICS: [&[u8]; 4] = [b"a", b"b", b"c", b"news"];
/// Work that has not ended after this many rounds never will.
const MOST_ROUNDS: usize = 20_000;
/// What a kernel holds in each direction.
pub const CAPACITIES: [usize; 3] = [700, 6000, 40_000];

/// The tasks that have been woken, in order.
type RunQueue = Arc<Mutex<VecDeque<usize>>>;

struct TaskWaker(usize, RunQueue);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        lock(&self.1).push_back(self.0);
    }
}

enum Task {
    Send { topic: usize, future: BoxedLocal<Result<Delivery, Refusal>> },
    Recv { peer: usize, future: BoxedLocal<Result<Message, RecvError>> },
}

struct Peer {
    core: Arc<Core>,
    topics: [bool; 4],
    line: Line,
}

pub struct World {
    scenario: Scenario,
    rng: Rng,
    hub: Arc<Core>,
    peers: Vec<Peer>,
    tasks: BTreeMap<usize, Task>,
    started: usize,
    woken: RunQueue,
    snapshots: usize,
    audit: Audit,
}

impl World {
    pub async fn new(scenario: Scenario, rng: Rng) -> Self {
        let hub = scenario.hub();
        let peers = Vec::from_iter((0..scenario.peers).map(|index| {
            let core = scenario.peer();
            core.with(|state| state.routing_id = TOPICS[index].into());
            let cores = if scenario.hub_dials { [&hub, &core] } else { [&core, &hub] };
            Peer { line: Line::new(cores, index, scenario.has_sessions), core, topics: [false; 4] }
        }));
        let (tasks, started, woken, snapshots, audit) = Default::default();
        let mut world = Self { scenario, rng, hub, peers, tasks, started, woken, snapshots, audit };
        for peer in 0..world.peers.len() {
            [peer, 3].into_iter().for_each(|topic| world.toggle_topic(peer, topic));
            world.connect(peer).await;
        }
        world.settle(false).await;
        world
    }

    /// Does one thing that an application or a network might.
    pub async fn step(&mut self) {
        let (peer, topic) = (self.rng.usize(..self.peers.len()), self.rng.usize(..6).min(3));
        let is_rough = !self.scenario.is_calm;
        match self.rng.u8(..100) {
            0..20 => (0..self.rng.usize(1..5)).for_each(|_| self.send(topic, true)),
            20..30 => (0..self.rng.usize(1..20)).for_each(|_| self.send(topic, false)),
            30..45 => (0..self.rng.usize(1..8)).for_each(|_| _ = self.run_task()),
            45..65 => _ = self.run_line(peer),
            65..72 => (0..self.rng.usize(1..20)).for_each(|_| _ = self.read(peer)),
            72..76 => self.wait_to_read(peer),
            76..82 => match &mut self.peers[peer].line {
                line if !line.is_up() => self.connect(peer).await,
                line if line.is_stalled => line.resume(),
                line => line.is_stalled = true,
            },
            82..85 => {
                drop(self.rng.choice(self.tasks.keys().copied()).map(|it| self.tasks.remove(&it)))
            }
            85..87 => {
                let (core, hwm) = (
                    if self.rng.bool() { &self.hub } else { &self.peers[peer].core },
                    any_hwm(&mut self.rng),
                );
                core.update_options(|it| it.clone().send_hwm(hwm).recv_hwm(hwm));
            }
            87..90 => self.let_time_pass().await,
            90..93 if is_rough => self.cut(peer),
            93..96 if is_rough => self.toggle_topic(peer, topic),
            96..98 if is_rough && self.scenario.has_cache => {
                self.snapshots += 1;
                self.peers[peer]
                    .core
                    .with_pattern(|it: &mut Subscriber, pipes| it.refresh(pipes, b""));
            }
            _ => yield_now().await,
        }
        self.check();
    }

    /// Mends every link, and checks that all work ends with the right result.
    pub async fn finish(mut self) -> u64 {
        for peer in 0..self.peers.len() {
            self.peers[peer].line.resume();
            self.settle(false).await;
            self.connect(peer).await;
        }
        self.settle(true).await;
        assert!(self.tasks.values().all(|it| matches!(it, Task::Recv { .. })), "a send never ends");
        let stats = self.hub.stats();
        let received =
            self.peers.iter().map(|it| it.core.stats().received().messages()).sum::<u64>();
        let side = 1 - self.hub_side();
        let lost = match self.scenario.has_sessions {
            true => stats.unconfirmed(),
            false => self.peers.iter_mut().map(|it| it.line.take_lost(side)).sum(),
        };
        assert_eq!((stats.queued().messages(), stats.sent().messages()), (0, received + lost));
        assert_eq!((stats.pending(), stats.kept_bytes(), stats.absent_bytes()), (0, 0, 0));
        assert!(lost == 0 || !self.scenario.has_sessions || self.scenario.policy == Policy::Drop);
        if self.scenario.is_lossless() {
            self.audit.check_all_arrived();
        }
        for (index, peer) in self.peers.iter().enumerate().filter(|_| self.scenario.converges()) {
            (0..4)
                .filter(|&it| peer.topics[it])
                .for_each(|it| self.audit.check_last_value(index, it));
        }
        if (self.scenario.is_calm || self.scenario.has_sessions) && self.scenario.peers_take_notices
        {
            let missed = self.peers.iter().map(|it| it.core.stats().missed()).sum::<u64>();
            assert_eq!(
                missed,
                stats.dropped().messages() + stats.unconfirmed(),
                "a gap was not announced"
            );
        }
        self.hub.begin_close();
        self.settle(true).await;
        assert!(self.peers.iter().all(|peer| !peer.line.is_up()), "a close never ends");
        self.audit.digest()
    }

    fn check(&self) {
        Audit::check_sender(&self.hub.stats());
        // Replaceable messages and snapshots are outside the HWM.
        let most = LARGEST_HWM + 2 * TOPICS.len() * (1 + self.snapshots);
        // So are messages that have come back, and those for an absent peer that must not hold up others.
        let is_bounded = self.scenario.is_calm || !self.scenario.has_sessions;
        let is_within = |it: &crate::Peer| it.stats().queued().messages() <= most as u64;
        assert!(!is_bounded || self.hub.peers().iter().all(is_within));
        for (index, peer) in self.peers.iter().enumerate() {
            let stats = peer.core.stats();
            self.audit.check_receiver(index, &stats);
            assert!(
                !self.scenario.peers_keep_latest
                    || stats.unread().messages() <= TOPICS.len() as u64
            );
        }
    }

    /// Runs everything that is woken until nothing is.
    async fn settle(&mut self, reads: bool) {
        let mut quiet_rounds = 0;
        for _ in 0..MOST_ROUNDS {
            let mut is_busy = self.run_task();
            for peer in 0..self.peers.len() {
                is_busy |= self.run_line(peer) | (reads && self.read(peer));
            }
            quiet_rounds = if is_busy { 0 } else { quiet_rounds + 1 };
            if quiet_rounds > 3 && reads && self.peers.iter().any(|it| it.line.has_timer()) {
                tokio::time::sleep(EXPIRY).await;
                quiet_rounds = 0;
            } else if quiet_rounds > 3 {
                return self.check();
            } else if !is_busy {
                yield_now().await;
            }
        }
        panic!("livelock: tasks keep waking each other, and {} never end", self.tasks.len());
    }

    async fn let_time_pass(&mut self) {
        let has_passed_expiry = self.rng.bool();
        tokio::time::sleep(if has_passed_expiry { 2 * EXPIRY } else { EXPIRY * 2 / 3 }).await;
        if self.scenario.has_expiry && has_passed_expiry && !self.scenario.has_cache {
            let in_flight =
                self.peers.iter().map(|it| it.line.in_flight(self.hub_side())).sum::<usize>();
            assert_eq!(
                self.hub.stats().queued().messages(),
                in_flight as u64,
                "a message has not expired"
            );
        }
    }

    fn send(&mut self, topic: usize, waits: bool) {
        self.started += 1;
        let (number, to) = (self.started, topic % self.peers.len());
        let message = match self.scenario.types[0] {
            SocketType::Router => Message::from((TOPICS[to], body(number))),
            SocketType::Server => match self.peers[to].line.id(self.hub_side()) {
                Some(id) => Message::from(body(number)).with_peer(id),
                None => return,
            },
            _ if self.scenario.hub_has(Ability::Publishes) => (TOPICS[topic], body(number)).into(),
            _ => body(number).into(),
        };
        let hub = Arc::clone(&self.hub);
        if waits {
            let future = async move { hub.send(Body::Message(&message)).await }.boxed_local();
            self.tasks.insert(number, Task::Send { topic, future });
            self.poll(number, false);
        } else if let Ok(delivery) = hub.try_send(Body::Message(&message)) {
            self.audit.note_sent(number, topic, delivery.taken());
        }
    }

    fn wait_to_read(&mut self, peer: usize) {
        self.started += 1;
        let core = Arc::clone(&self.peers[peer].core);
        let future = async move { core.recv(Waiter::default()).await }.boxed_local();
        self.tasks.insert(self.started, Task::Recv { peer, future });
        self.poll(self.started, false);
    }

    fn read(&mut self, peer: usize) -> bool {
        self.peers[peer].core.try_recv().map(|message| self.note_read(peer, &message)).is_ok()
    }

    fn note_read(&mut self, peer: usize, message: &Message) {
        if message.notice().is_none() {
            self.audit.note_read(&self.scenario, peer, message);
        }
    }

    fn run_task(&mut self) -> bool {
        let next = lock(&self.woken).pop_front();
        next.map(|number| self.poll(number, true)).is_some()
    }

    fn poll(&mut self, number: usize, has_waited: bool) {
        let waker = Waker::from(Arc::new(TaskWaker(number, Arc::clone(&self.woken))));
        let cx = &mut Context::from_waker(&waker);
        match self.tasks.get_mut(&number) {
            Some(&mut Task::Send { topic, ref mut future }) => {
                let Poll::Ready(outcome) = future.poll(cx) else { return };
                outcome.into_iter().for_each(|it| self.audit.note_sent(number, topic, it.taken()));
                let is_overtaken =
                    |task: &Task| matches!(task, Task::Send { topic: it, .. } if *it == topic);
                let has_overtaken = self.tasks.range(..number).any(|(_, task)| is_overtaken(task));
                assert!(
                    !(has_waited && has_overtaken && self.scenario.is_calm),
                    "send {number} is out of turn"
                );
            }
            Some(&mut Task::Recv { peer, ref mut future }) => {
                let Poll::Ready(message) = future.poll(cx) else { return };
                self.note_read(peer, &message.unwrap());
            }
            None => {}
        }
        self.tasks.remove(&number);
    }

    fn run_line(&mut self, peer: usize) -> bool {
        let (first, most) = (self.rng.usize(..2), self.rng.usize(1..12_000));
        self.peers[peer].line.run(first, most)
    }

    fn hub_side(&self) -> usize {
        usize::from(!self.scenario.hub_dials)
    }

    async fn connect(&mut self, index: usize) {
        // As a dialler does, it lets the pattern finish with the last connection.
        yield_now().await;
        self.peers[index].line.dial(CAPACITIES[self.started % 3], [None; 2]);
        self.snapshots += TOPICS.len();
    }

    /// Without a session, nothing would end a connection that is half open.
    fn cut(&mut self, peer: usize) {
        let spared = [(); 2].map(|()| self.rng.usize(..8000));
        let is_half_open = self.scenario.has_sessions && self.rng.bool();
        self.peers[peer].line.cut(spared, is_half_open);
        if !self.scenario.has_sessions {
            self.run_line(peer);
        }
    }

    fn toggle_topic(&mut self, peer: usize, topic: usize) {
        let Peer { core, topics, .. } = &mut self.peers[peer];
        if self.scenario.hub_has(Ability::Publishes) {
            topics[topic] = !topics[topic];
            let change = if topics[topic] { Subscription::Subscribe } else { Subscription::Cancel };
            core.change_subscription(change(TOPICS[topic])).unwrap();
            self.snapshots += 1;
        }
    }
}
