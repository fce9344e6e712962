//! Lanes change nothing that can be seen.
//!
//! Each script is played twice over inproc, where nothing depends on timing. The second time,
//! reading the statistics closes the lanes before every send and receive.

use std::cell::RefCell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::runtime::Builder;
use zestmq::SocketType::{self, *};
use zestmq::raw::{self, Quirks, Switches};
use zestmq::{AnySocket, Context, Message, Options, PeerId, Subscription};

const HUB: &str = "inproc://hub";
const HUB_AND_SPOKE: [(SocketType, SocketType); 8] = [
    (Pull, Push),
    (Push, Pull),
    (Pub, Sub),
    (XPub, XSub),
    (Sub, Pub),
    (Router, Dealer),
    (Dealer, Dealer),
    (Pair, Pair),
];
const LARGEST: usize = 9000;

#[derive(Clone, Debug)]
enum Action {
    /// Now and then to another topic or routing id, and with another size.
    Send {
        count: usize,
        sizes: [usize; 2],
        has_topic: bool,
        odd_one: usize,
    },
    Receive(usize),
    Echo(usize),
    Subscribe(&'static [u8]),
    Cancel(&'static [u8]),
    Switch {
        conflate: bool,
        lossless: bool,
        invert: bool,
    },
    Resize(Limits),
    Disconnect,
}

/// The HWM in messages and in bytes.
type Limits = (usize, usize);

fn limits() -> impl Strategy<Value = Limits> {
    (select(&[0, 30, 30, 100][..]), select(&[0, 0, 3000, 100_000][..]))
}

fn topic() -> impl Strategy<Value = &'static [u8]> {
    select(vec![&b""[..], b"", b"a"])
}

fn switch() -> impl Strategy<Value = Action> {
    let rarely = || prop::bool::weighted(0.2);
    (rarely(), any::<bool>(), rarely()).prop_map(|(conflate, lossless, invert)| Action::Switch {
        conflate,
        lossless,
        invert,
    })
}

fn action() -> impl Strategy<Value = Action> {
    let size = || select(&[8, 8, 64, 94, 95, 300, 5000, LARGEST, LARGEST + 1][..]);
    prop_oneof![
        16 => (1..300_usize, [size(), size()], any::<bool>(), 1..100_usize).prop_map(
            |(count, sizes, has_topic, odd_one)| Action::Send { count, sizes, has_topic, odd_one }
        ),
        10 => (1..200_usize).prop_map(Action::Receive),
        4 => (1..200_usize).prop_map(Action::Echo),
        2 => topic().prop_map(Action::Subscribe),
        3 => topic().prop_map(Action::Cancel),
        2 => switch(),
        2 => limits().prop_map(Action::Resize),
        1 => Just(Action::Disconnect),
    ]
}

struct Player {
    socket: AnySocket,
    socket_type: SocketType,
    has_lanes: bool,
    peers: RefCell<Vec<Option<PeerId>>>,
}

/// What a send or a receive gave.
#[derive(Debug, PartialEq)]
enum Seen {
    Sent(Result<zestmq::Delivery, raw::Refusal>),
    Received(Result<Message, zestmq::RecvError>),
    /// Peers are numbered as they appear, since their ids differ from one play to the next.
    From {
        peer: Option<usize>,
        is_described: bool,
    },
    Counted(Box<zestmq::Stats>),
}

impl Player {
    fn can(&self, action: &Action) -> bool {
        match action {
            Action::Send { .. } => !matches!(self.socket_type, Pull | Sub),
            Action::Receive(_) => !matches!(self.socket_type, Push | Pub),
            Action::Echo(_) => !matches!(self.socket_type, Pull | Sub | Push | Pub),
            Action::Subscribe(_) | Action::Cancel(_) => matches!(self.socket_type, Sub | XSub),
            _ => true,
        }
    }

    fn socket(&self) -> &AnySocket {
        if !self.has_lanes {
            self.socket.stats();
        }
        &self.socket
    }

    fn send(&self, message: &Message, seen: &mut Vec<Seen>) {
        let lone = (message.len() == 1).then(|| self.socket().send_lone_frame(&message[0]));
        seen.push(Seen::Sent(
            lone.flatten().map_or_else(|| self.socket().try_send_unchecked(message), Ok),
        ));
    }

    fn receive(&self, seen: &mut Vec<Seen>) -> Option<Message> {
        let received = self.socket().try_recv();
        seen.push(Seen::Received(received.clone()));
        let (message, mut peers) = (received.ok()?, self.peers.borrow_mut());
        let peer = peers.iter().position(|&peer| peer == message.peer());
        peers.extend(peer.is_none().then(|| message.peer()));
        seen.push(Seen::From { peer, is_described: raw::sender(&message).is_some() });
        Some(message)
    }
}

/// Also returns how many messages the hub sent and received through lanes.
fn play(
    (hub, spoke): (SocketType, SocketType),
    topics: &[&[u8]],
    limits: Limits,
    script: &[(usize, Action)],
    has_lanes: bool,
) -> (Vec<Seen>, (u64, u64)) {
    // Never run, so that nothing happens between the steps. No step takes any time either.
    let runtime = Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let _entered = runtime.enter();
    let context = Context::new();
    let options = |(messages, bytes)| {
        let options = Options::default().context(context.clone()).max_message_size(LARGEST);
        options.send_hwm(messages).recv_hwm(messages).send_hwm_bytes(bytes).recv_hwm_bytes(bytes)
    };
    let types = [hub].into_iter().chain([spoke].repeat(topics.len()));
    let players = Vec::from_iter(types.zip(b'a' - 1..).map(|(socket_type, name)| {
        let socket = AnySocket::on_runtime(socket_type, options(limits), runtime.handle().clone());
        socket.set_switches(&Switches { routing_id: vec![name].into(), ..Switches::default() });
        socket
            .set_quirks(Quirks { describe_every_message: topics.len() == 2, ..Quirks::default() });
        let topic = topics[usize::from(name) % topics.len()];
        let _not_a_subscriber = socket.change_subscription(Subscription::Subscribe(topic));
        match name {
            b'a'.. => socket.connect(HUB).unwrap(),
            _ => drop(socket.bind_blocking(HUB).unwrap()),
        }
        Player { socket, socket_type, has_lanes, peers: RefCell::default() }
    }));

    let mut seen = Vec::new();
    for (who, action) in script {
        let able = Vec::from_iter(players.iter().filter(|player| player.can(action)));
        let Some(player) = able.get(who % able.len().max(1)) else { continue };
        let socket = &player.socket;
        match *action {
            Action::Send { count, sizes, has_topic, odd_one } => (1..=count).for_each(|number| {
                let is_odd = usize::from(number % odd_one == 0);
                let mut body = seen.len().to_be_bytes().to_vec();
                body.resize(sizes[is_odd], b'x');
                let mut message = Message::from(body);
                if has_topic {
                    message.push_front(["a", "b"][is_odd]);
                }
                player.send(&message, &mut seen);
            }),
            Action::Receive(count) => (0..count).for_each(|_| drop(player.receive(&mut seen))),
            Action::Echo(count) => (0..count).for_each(|_| {
                player.receive(&mut seen).inspect(|message| player.send(message, &mut seen));
            }),
            Action::Subscribe(to) => drop(socket.change_subscription(Subscription::Subscribe(to))),
            Action::Cancel(topic) => drop(socket.change_subscription(Subscription::Cancel(topic))),
            Action::Switch { conflate, lossless, invert } => {
                let (nodrop, mandatory) = (lossless, lossless);
                let switches =
                    Switches { conflate, nodrop, mandatory, invert, ..Switches::default() };
                socket.set_switches(&switches);
            }
            Action::Resize(limits) => socket.replace_options(options(limits)),
            Action::Disconnect => drop(socket.disconnect(HUB)),
        }
        seen.extend(players.iter().map(|player| Seen::Counted(player.socket.stats().into())));
    }
    (seen, players[0].socket.carried_by_lanes())
}

fn compare(
    types: (SocketType, SocketType),
    topics: &[&[u8]],
    limits: Limits,
    script: &[(usize, Action)],
) {
    let [(with, _), (without, carried)] =
        [true, false].map(|lanes| play(types, topics, limits, script, lanes));
    assert_eq!(carried, (0, 0));
    for (step, (with, without)) in with.iter().zip(&without).enumerate() {
        assert_eq!(with, without, "{types:?}, at step {step}");
    }
}

#[test]
fn most_of_a_stream_goes_through_them() {
    let send = Action::Send { count: 200, sizes: [8, 8], has_topic: true, odd_one: usize::MAX };
    for types @ (hub, _) in HUB_AND_SPOKE {
        // An XPUB's spoke would send it upstream messages, which have no lane.
        let (sends, receives) = (!matches!(hub, Pull | Sub), !matches!(hub, Push | Pub | XPub));
        // The first messages fill the peer's inbox, so that the later ones have to queue.
        let mut script = Vec::from_iter(receives.then(|| (1, send.clone())));
        script.extend([(0, send.clone()), (0, send.clone()), (0, Action::Receive(200))]);
        let (_, (sent, received)) = play(types, &[b""], (200, 0), &script, true);
        assert_eq!((sent > 150, received > 150), (sends, receives), "{hub}: {sent}, {received}");
    }
}

#[test]
fn what_interrupts_a_stream_has_the_same_effect_without_them() {
    let send = Action::Send { count: 250, sizes: [8, 300], has_topic: true, odd_one: 23 };
    let conflate = Action::Switch { conflate: true, lossless: false, invert: false };
    let interruptions = [
        vec![Action::Subscribe(b"a"), Action::Cancel(b"")],
        vec![Action::Disconnect],
        vec![conflate],
        vec![Action::Resize((40, 0))],
    ];
    for interruption in &interruptions {
        let before = [send.clone(), Action::Echo(30), Action::Receive(15)];
        let after = [Action::Receive(40), send.clone(), Action::Receive(400)];
        // Each step is taken by the hub and then by the spoke, as far as they can.
        let actions = before.iter().chain(interruption).chain(&after);
        let script = Vec::from_iter(actions.flat_map(|it| [(0, it.clone()), (1, it.clone())]));
        HUB_AND_SPOKE.into_iter().for_each(|types| compare(types, &[b""], (200, 0), &script));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_random_script_gives_the_same_without_them(
        types in select(&HUB_AND_SPOKE[..]),
        topic_of_each_spoke in vec(topic(), 1..=3),
        limits in limits(),
        script in vec((0..12_usize, action()), 1..24),
    ) {
        compare(types, &topic_of_each_spoke, limits, &script);
    }
}
