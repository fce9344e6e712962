//! Groups of zestmq and libzmq sockets exchange numbered messages while they come and go.

use std::cell::RefCell;
use std::time::Duration;

use futures::future::{join, join_all, join5};
use tokio::time::{Instant, interval, sleep, timeout_at};
use zestmq::Options;
use zestmq::SocketType::{self, Dealer, Pub, Pull, Push, Req, Router, Sub};
use zestmq::security::{AllowAny, SecretKey, Security};
use zestmq_tests::Place;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::relay::Relay;
use zestmq_tests::tls::{Authority, Identity};

use crate::chance::Chance;
use crate::ledger::{Channel, Ledger};
use crate::node::Node;
use crate::numbered::{identify, numbered};
use crate::usage::{HEAP, Usage};
use Library::{Libzmq as L, Zestmq as Z};

const BURSTS_PER_SECOND: u32 = 5;
const LONGEST_LIFE: Duration = Duration::from_secs(20);
/// Small queues and buffers, so that pauses fill them.
const HWM: i32 = 30;
const KERNEL_BUFFER: i32 = 128 * 1024;
const PING_MS: i32 = 300;
/// What the runtime and the libraries may set up at first use.
const HEAP_SLACK: usize = 512 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Zestmq,
    Libzmq,
}

type Member = (Library, SocketType);

/// The first of each group binds, and the others connect to it. All are restarted at random.
const MORTAL: [&[Member]; 7] = [
    &[(Z, Pull), (Z, Push), (Z, Push), (L, Push)],
    &[(Z, Push), (Z, Pull), (Z, Pull), (L, Pull)],
    &[(Z, Pub), (Z, Sub), (Z, Sub), (L, Sub)],
    &[(Z, Router), (Z, Req), (Z, Dealer), (L, Dealer)],
    &[(L, Pub), (Z, Sub)],
    &[(L, Pull), (Z, Push)],
    &[(L, Router), (Z, Req), (Z, Dealer)],
];

/// Senders and receivers that last the whole run, so that every message must arrive.
const STEADY: [([Member; 2], &str); 7] = [
    ([(Z, Push), (Z, Pull)], "tcp"),
    ([(Z, Pub), (Z, Sub)], "tcp"),
    ([(Z, Push), (L, Pull)], "tcp"),
    ([(L, Push), (Z, Pull)], "tcp"),
    ([(Z, Push), (Z, Pull)], "shm"),
    ([(Z, Push), (Z, Pull)], "tls"),
    ([(Z, Pub), (Z, Sub)], "ws"),
];

pub struct Soak {
    pub chance: Chance,
    pub length: Duration,
    /// Messages that each sender sends at once.
    burst: u32,
    server_key: SecretKey,
    authority: Authority,
    identity: Identity,
}

struct Group {
    binder: Member,
    places: Vec<Place>,
    /// Leads to the TCP place.
    relay: Relay,
    /// For the readers who share a stream.
    ledger: RefCell<Ledger>,
}

/// One for each transport that has connections. libzmq reaches the first two.
pub fn places() -> Vec<Place> {
    let local = [Place::ipc(), Place::inproc(), Place::shm()];
    let layered = ["tls", "ws", "wss"].map(Place::over_tcp);
    Place::of_libzmq().into_iter().chain(local).chain(layered).collect()
}

/// Runs for `length`, with each sender offering `rate` messages a second. Panics on any fault.
pub async fn run(length: Duration, rate: u32, seed: u64) {
    println!("soak of {} s, {rate} messages/s per sender, seed {seed}", length.as_secs());
    let start = Usage::now().await;
    println!("start: {start}");
    let chance = Chance::new(seed, (length / 10).min(Duration::from_secs(2)));
    let burst = rate.div_ceil(BURSTS_PER_SECOND).max(1);
    let (server_key, authority) = (SecretKey::generate(), Authority::named("soak"));
    let identity = authority.issue("127.0.0.1");
    let soak = Soak { chance, length, burst, server_key, authority, identity };
    // Every node is on this thread. A child process holds its parent's listeners for a moment as
    // it starts, which could fail a bind on another thread.
    let mortal = join_all(MORTAL.map(|members| soak.mortal_group(members)));
    let steady = join_all(STEADY.map(|(pair, scheme)| soak.steady_pair(pair, scheme)));
    let cut = join_all((0..4).map(|case| soak.cut_pair(case % 2 == 0, case >= 2)));
    tokio::select! {
        _ = join5(mortal, steady, cut, soak.calls(), soak.datagrams()) => {}
        () = report_every_minute() => {}
    }
    soak.chance.tally.borrow().iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    assert!(soak.chance.count("messages checked", 0) > 0, "no restarted node got anything");
    drop(soak);
    println!("peak: {} KiB of heap", HEAP.peak_usage() / 1024);
    println!("end: {}", start.regained(HEAP_SLACK).await);
}

async fn report_every_minute() {
    for minute in 1.. {
        sleep(Duration::from_secs(60)).await;
        println!("minute {minute}: {}", Usage::now().await);
    }
}

impl Soak {
    async fn mortal_group(&self, members: &[Member]) {
        let places = places();
        let relay = Relay::to(&places[0]).await;
        // A PUSH gives its other peers what one that left had not taken.
        let ledger = RefCell::new(Ledger::new(members[0] != (Z, Push)));
        let group = Group { binder: members[0], places, relay, ledger };
        let end = Instant::now() + self.length;
        let lives = join_all(members.iter().map(|&member| self.live_and_die(&group, member, end)));
        let cuts = timeout_at(end, async {
            loop {
                sleep(self.lifetime() / 4).await;
                group.relay.cut();
                self.chance.count("relay cuts", 1);
            }
        });
        drop(join(lives, cuts).await);
    }

    pub fn lifetime(&self) -> Duration {
        self.chance.time_below(self.length.min(LONGEST_LIFE))
    }

    async fn live_and_die(&self, group: &Group, member: Member, end: Instant) {
        while Instant::now() < end {
            let node = self.open(member, group.binder == (Z, Router), member == group.binder).await;
            self.attach(&node, group, member).await;
            let death = end.min(Instant::now() + self.lifetime());
            let _ = timeout_at(death, self.work(&node, group, member)).await;
            self.chance.end(node).await;
            sleep(self.lifetime() / 50).await;
        }
    }

    pub async fn open(&self, (library, socket_type): Member, curve: bool, is_server: bool) -> Node {
        let (server_key, own_key) = (self.server_key.public_key(), SecretKey::generate());
        if library == L {
            let options = [
                ("SNDHWM", HWM),
                // libzmq aborts if a ping is due while it is at this mark and its peer has gone.
                ("RCVHWM", 0),
                ("SNDBUF", KERNEL_BUFFER),
                ("RCVBUF", KERNEL_BUFFER),
                ("HEARTBEAT_IVL", PING_MS),
                ("HEARTBEAT_TIMEOUT", 60_000),
            ];
            let node = Node::libzmq(Libzmq::start(), socket_type, &options).await;
            if let (true, Node::Libzmq(_, socket)) = (curve, &node) {
                socket.set("CURVE_SERVERKEY", server_key.as_bytes()).await;
                socket.set("CURVE_PUBLICKEY", own_key.public_key().as_bytes()).await;
                socket.set("CURVE_SECRETKEY", own_key.as_bytes()).await;
            }
            return node;
        }
        let security = match (curve, is_server) {
            (false, _) => Security::default(),
            (true, false) => Security::curve_client(server_key, own_key),
            (true, true) => Security::curve_server(self.server_key.clone(), AllowAny),
        };
        Node::zestmq(socket_type, self.options().security(security))
    }

    pub fn options(&self) -> Options {
        Options::default()
            .send_hwm(HWM as usize)
            .recv_hwm(HWM as usize)
            .send_buffer(KERNEL_BUFFER as usize)
            .recv_buffer(KERNEL_BUFFER as usize)
            .heartbeat_interval(Duration::from_millis(PING_MS as u64))
            .heartbeat_timeout(Duration::from_secs(60))
            .redial_max(Duration::from_millis(300))
            .linger(Duration::from_millis(300))
            .session_timeout(Duration::from_secs(5))
            .tls_server(self.identity.server(None))
            .tls_client(self.authority.client(None))
    }

    async fn attach(&self, node: &Node, group: &Group, member: Member) {
        let mut ways = Vec::from_iter(group.places.iter().map(Place::endpoint));
        if (member.0, group.binder.0) != (Z, Z) {
            ways.truncate(2);
        }
        if member == group.binder {
            for endpoint in ways {
                node.bind(endpoint).await;
            }
            return;
        }
        // A bound libzmq socket does not say which connection a message came on, so there a cut
        // would leave no order to check.
        if group.binder != (L, Pull) && group.binder != (L, Router) {
            ways.push(group.relay.endpoint());
        }
        node.connect(ways[self.chance.below(ways.len())]).await;
    }

    /// Does what this type of socket is for, until it is cancelled.
    async fn work(&self, node: &Node, group: &Group, member: Member) {
        let id = self.chance.count("nodes started", 1) as u32;
        match member.1 {
            Push | Pub => self.send(node, id, u32::MAX).await,
            Req => self.ask(node, id).await,
            Router => self.echo(node, id).await,
            Sub => self.read(node, id, &RefCell::default(), false).await,
            // One accepted connection brings all that its sender sent for as long as it lasted.
            Pull => {
                let is_gapless = member == (Z, Pull) && member == group.binder;
                self.read(node, id, &group.ledger, is_gapless).await;
            }
            _ => self.converse(node, id).await,
        }
    }

    /// How many messages a sender that lasts the whole run sends.
    pub fn steady_total(&self) -> u32 {
        self.length.as_secs() as u32 * BURSTS_PER_SECOND * self.burst
    }

    /// Calls `step` with each number below `total`, in bursts.
    pub async fn paced(&self, total: u32, step: impl AsyncFn(u32)) {
        let mut bursts = interval(Duration::from_secs(1) / BURSTS_PER_SECOND);
        for number in 0..total {
            if number % self.burst == 0 {
                bursts.tick().await;
            }
            step(number).await;
        }
    }

    async fn send(&self, node: &Node, id: u32, total: u32) {
        let step = async |number| {
            self.chance.persist(node, async || node.send(numbered(id, number)).await).await;
        };
        self.paced(total, step).await;
    }

    async fn read(&self, node: &Node, id: u32, ledger: &RefCell<Ledger>, is_gapless: bool) {
        loop {
            let (message, peer) = self.chance.persist(node, async || node.recv().await).await;
            let skipped = ledger.borrow_mut().record(Channel { reader: id, peer }, &message);
            assert!(!is_gapless || skipped == 0, "{skipped} lost before {:?}", identify(&message));
            self.chance.count("messages checked", 1);
            self.chance.maybe_pause(node).await;
        }
    }

    /// Sends, and reads the echoes. It never pauses, since a call to a frozen process could block.
    async fn converse(&self, node: &Node, id: u32) {
        let mut ledger = Ledger::default();
        let read_echoes = async {
            loop {
                let (echo, peer) = self.chance.persist(node, async || node.recv().await).await;
                assert_eq!(identify(&echo).0, id, "the echo went to the wrong peer");
                ledger.record(Channel { reader: id, peer }, &echo);
                self.chance.count("replies checked", 1);
            }
        };
        join(self.send(node, id, u32::MAX), read_echoes).await;
    }

    pub async fn echo(&self, node: &Node, id: u32) {
        let mut ledger = Ledger::default();
        loop {
            let (message, peer) = self.chance.persist(node, async || node.recv().await).await;
            // After the routing id, a REQ has an empty frame.
            let body = &message[1 + usize::from(message[1].is_empty())..];
            if peer.is_some() {
                ledger.record(Channel { reader: id, peer }, body);
            }
            node.send(message).await;
            self.chance.maybe_pause(node).await;
        }
    }

    async fn ask(&self, node: &Node, id: u32) {
        // Each attempt has its own number, so a late reply cannot pass for the right one.
        let numbers = RefCell::new(0..);
        let attempt = async || {
            let request = numbered(id, numbers.borrow_mut().next().unwrap());
            let reply = node.request(request.clone()).await?;
            assert!(reply == request, "{:?} answered {:?}", identify(&reply), identify(&request));
            Some(self.chance.count("replies checked", 1))
        };
        // An abandoned request costs a connection, so requests go at a tenth of the rate.
        let step = async |number| {
            if number % 10 == 0 {
                self.chance.persist(node, attempt).await;
            }
        };
        self.paced(u32::MAX, step).await;
    }

    async fn steady_pair(&self, [from, to]: [Member; 2], scheme: &str) {
        let place = if scheme == "shm" { Place::shm() } else { Place::over_tcp(scheme) };
        let (sender, receiver) =
            join(self.open(from, false, false), self.open(to, false, false)).await;
        sender.bind(place.endpoint()).await;
        receiver.connect(place.endpoint()).await;
        if let Node::Zestmq(audited) = &sender
            && let Some(publisher) = audited.socket.typed::<zestmq::kind::Pub>()
        {
            publisher.set_nodrop(true);
            publisher.wait_for_subscribers("", 1).await.unwrap();
        }
        let id = self.chance.count("nodes started", 1) as u32;
        let total = self.steady_total();
        let read_all = async {
            for number in 0..total {
                let (message, _) =
                    self.chance.persist(&receiver, async || receiver.recv().await).await;
                assert_eq!(identify(&message), (id, number), "from {from:?} to {to:?}");
                self.chance.count("messages checked on steady links, none lost", 1);
                self.chance.maybe_pause(&receiver).await;
            }
        };
        join(self.send(&sender, id, total), read_all).await;
        self.chance.end(sender).await;
        self.chance.end(receiver).await;
    }
}
