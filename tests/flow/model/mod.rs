//! Random work on one sender and its receivers, checked after each step against the test's own
//! record of every message. A failure prints its seed and steps; timing still varies between runs.

mod audit;
mod world;

use fastrand::Rng;
use zestmq::Message;
use zestmq::kind::{self, Receives, Sends};
use zestmq_tests::polling::yield_times;
use zestmq_tests::{KIB, Place, both_flavours, payload};

use world::{RECEIVERS, World};

both_flavours!(push_accounts_for_all, xpub_accounts_for_all, router_accounts_for_all);

const TOPICS: [&str; 4] = ["", "a", "ab", "b"];
const STEPS: usize = 150;

async fn push_accounts_for_all() {
    explore::<kind::Push, kind::Pull>().await;
}

async fn xpub_accounts_for_all() {
    explore::<kind::XPub, kind::XSub>().await;
}

async fn router_accounts_for_all() {
    explore::<kind::Router, kind::Dealer>().await;
}

#[derive(Debug)]
enum Step {
    /// With no `patience` it is a `try_send`, and otherwise cancelled after so many turns.
    Send {
        to: usize,
        topic: &'static str,
        sizes: Vec<usize>,
        patience: Option<usize>,
    },
    Receive {
        receiver: usize,
        most: usize,
        patience: usize,
    },
    ToggleSubscription {
        receiver: usize,
        topic: &'static str,
    },
    /// Nodrop or mandatory.
    SetWaiting(bool),
    SetSendHwm {
        messages: usize,
        bytes: usize,
    },
    SetReceiveHwm {
        receiver: usize,
        messages: usize,
        bytes: usize,
    },
    SenderDisconnects(usize),
    ReceiverDisconnects(usize),
    Idle(usize),
}

impl Step {
    fn random(random: &mut Rng, receivers_disconnect: bool) -> Self {
        let (receiver, topic) = (random.usize(..RECEIVERS), random.choice(TOPICS).unwrap());
        let messages = random.choice([0, 1, 2, 3, 10]).unwrap();
        let bytes = random.choice([0, 1, 300, 20 * KIB]).unwrap();
        let patience = random.usize(..3);
        match random.u8(..100) {
            0..62 => {
                let sizes = (0..random.usize(..4)).map(|_| frame_size(random)).collect();
                let patience = random.bool().then_some(patience);
                Self::Send { to: random.usize(..=RECEIVERS), topic, sizes, patience }
            }
            62..74 => Self::Receive { receiver, most: random.usize(1..6), patience },
            74..80 => Self::ToggleSubscription { receiver, topic },
            80..83 => Self::SetWaiting(random.bool()),
            83..86 => Self::SetSendHwm { messages, bytes },
            86..88 => Self::SetReceiveHwm { receiver, messages, bytes },
            88..90 if receivers_disconnect => Self::ReceiverDisconnects(receiver),
            88..92 => Self::SenderDisconnects(receiver),
            _ => Self::Idle(1 + patience),
        }
    }
}

/// Around each size at which a frame is held differently, and beyond the kernel's buffers.
fn frame_size(random: &mut Rng) -> usize {
    let edge = random.choice([0, 0, 80, 250, 4 * KIB - 5, 8 * KIB - 5, 30 * KIB, 66 * KIB]);
    edge.unwrap() + random.usize(..12)
}

/// Shows the steps that led to a panic.
struct Trail(u64, Vec<Step>);

impl Drop for Trail {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}: {:?}", self.0, self.1);
        }
    }
}

async fn explore<S: Sends, R: Receives>() {
    let seeds = std::env::var("ZESTMQ_MODEL_SEEDS").map_or(24, |text| text.parse().unwrap());
    let (mut refused, mut torn) = (0, 0);
    for seed in 0..seeds {
        let (mut random, mut trail) = (Rng::with_seed(seed), Trail(seed, Vec::new()));
        let place = [Place::inproc, Place::tcp, Place::ipc][seed as usize % 3];
        let sender_dials = seed % 2 == 0;
        let mut world = World::<S, R>::new(place, sender_dials).await;
        for serial in 0..STEPS {
            trail.1.push(Step::random(&mut random, seed % 4 < 2));
            take(&mut world, serial, &trail.1[serial]).await;
            world.audit();
        }
        refused += world.refused;
        torn += world.finish().await.unconfirmed();
    }
    eprintln!("{refused} sends were refused, and {torn} messages were never confirmed");
    assert!(refused > 0 && torn > 0, "the queues never filled, so little was tested");
}

async fn take<S: Sends, R: Receives>(world: &mut World<S, R>, serial: usize, step: &Step) {
    match *step {
        Step::Send { to, topic, ref sizes, patience } => {
            let mut message = Message::from(format!("{topic}{serial}"));
            message.extend(sizes.iter().copied().map(payload));
            world.send(to, message, patience).await;
        }
        Step::Receive { receiver, most, patience } => world.receive(receiver, most, patience).await,
        Step::ToggleSubscription { receiver, topic } => world.toggle(receiver, topic).await,
        Step::SetWaiting(waits) => world.set_waiting(waits),
        Step::SetSendHwm { messages, bytes } => {
            let options = world.sender.options().send_hwm(messages).send_hwm_bytes(bytes);
            world.sender.update_options(|_| options);
        }
        Step::SetReceiveHwm { receiver, messages, bytes } => {
            let socket = &world.receivers[receiver].socket;
            socket.update_options(|it| it.recv_hwm(messages).recv_hwm_bytes(bytes));
        }
        Step::SenderDisconnects(receiver) => world.disconnect(receiver, true).await,
        Step::ReceiverDisconnects(receiver) => world.disconnect(receiver, false).await,
        Step::Idle(turns) => yield_times(turns).await,
    }
}
