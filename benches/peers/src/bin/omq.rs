//! omq-tokio. By default its sockets run on the caller's current-thread runtime.
//!
//! MODE, to place the work: `mt`; `nospawn`; `io=THREADS` (omq's own); `blocking`;
//! `exclusive` (no task at all; REQ/REP over TCP). To tune it: `try` (`try_send` and `try_recv`
//! before waiting); `latency` (that workload profile); `pool` (recycle multipart tables);
//! `spin=MICROS`; `hwm=N`; `copy`; `shm` (in place of ipc); `loan=SLOTS` (a pool in shared memory).
//! The workload: `curve`; `topics=N`; `rate=PER_S`; `everyday` (a checked number in each message).

use std::pin::pin;
use std::task::{self, Waker};
use std::thread;
use std::time::{Duration, Instant};

use omq_tokio::message::MAX_INLINE_MESSAGE;
use omq_tokio::options::WorkloadProfile;
use omq_tokio::{
    Context, ContextConfig, CurveKeypair, CurveSecretKey, Message, MessagePool, Options, Payload,
    Socket, SocketType, TrySendError, exclusive, shm_payload_pool,
};
use peers::{Args, Laps, Meter, Role, flag, hold, hold_blocking, number, run_tokio, timestamp};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(60);
const KNOWN_SERVER_SECRET: [u8; 32] = [7; 32];
const TOPIC_LEN: usize = 8;

fn kind(args: &Args) -> SocketType {
    match args.role {
        Role::Push => SocketType::Push,
        Role::Pull => SocketType::Pull,
        Role::Pub => SocketType::Pub,
        Role::Sub => SocketType::Sub,
        Role::Req => SocketType::Req,
        Role::Rep => SocketType::Rep,
        Role::Dealer => SocketType::Dealer,
        Role::Router => SocketType::Router,
    }
}

fn own_threads() -> Option<Context> {
    number("io").map(|io_threads| Context::with_config(ContextConfig { io_threads }))
}

fn pool() -> Option<MessagePool> {
    flag("pool").then(|| MessagePool::new(4096, 2))
}

fn options(args: &Args) -> Options {
    let mut options = Options {
        xpub_nodrop: true,
        recv_spin: Duration::from_micros(number("spin").unwrap_or(0) as u64),
        recv_message_pool: pool(),
        workload_profile: flag("latency").then_some(WorkloadProfile::Latency),
        ..Options::default()
    };
    if let Some(hwm) = number("hwm") {
        options = options.send_hwm(hwm as u32).recv_hwm(hwm as u32);
    }
    if !flag("curve") {
        return options;
    }
    let secret = CurveSecretKey::from_bytes(KNOWN_SERVER_SECRET);
    let public = secret.derive_public();
    if args.binds() {
        options.curve_server(CurveKeypair { secret, public })
    } else {
        options.curve_client(CurveKeypair::generate(), public)
    }
}

#[inline]
fn message(args: &Args) -> Message {
    if args.size <= MAX_INLINE_MESSAGE {
        Message::from_slice(&args.body)
    } else {
        Message::single(args.payload())
    }
}

fn topic(number: usize) -> String {
    format!("{number:0TOPIC_LEN$}")
}

/// The asynchronous and the blocking socket behind one face, so that each role is written once.
trait Face {
    async fn attach(&self, args: &Args);
    async fn subscribe(&self, topic: String);
    async fn wait_subscribed(&self, subscriptions: u64);
    async fn send(&self, message: Message);
    async fn recv(&self) -> Message;
    /// Lets the socket's I/O run for a moment.
    async fn pause(&self);
}

struct Eager<S> {
    socket: S,
    try_first: bool,
}

fn face<S>(socket: S) -> Eager<S> {
    Eager { socket, try_first: flag("try") }
}

/// The two sockets differ only by `.await`.
macro_rules! impl_face {
    ($Socket:ty, $pause:expr $(, $await:tt)?) => {
        impl Face for Eager<$Socket> {
            async fn attach(&self, args: &Args) {
                if args.binds() {
                    self.socket.bind(&*args.endpoint)$(.$await)?.unwrap();
                } else {
                    self.socket.connect(&*args.endpoint)$(.$await)?.unwrap();
                }
            }

            async fn subscribe(&self, topic: String) {
                self.socket.subscribe(topic)$(.$await)?.unwrap();
            }

            async fn wait_subscribed(&self, subscriptions: u64) {
                self.socket.wait_subscribed(subscriptions, SUBSCRIBE_TIMEOUT)$(.$await)?.unwrap();
            }

            #[inline(always)]
            async fn send(&self, mut message: Message) {
                if self.try_first {
                    match self.socket.try_send(message) {
                        Ok(()) => return,
                        Err(TrySendError::Full(refused)) => message = refused,
                        Err(error) => panic!("{error}"),
                    }
                }
                self.socket.send(message)$(.$await)?.unwrap();
            }

            #[inline(always)]
            async fn recv(&self) -> Message {
                if self.try_first && let Ok(message) = self.socket.try_recv() {
                    return message;
                }
                self.socket.recv()$(.$await)?.unwrap()
            }

            async fn pause(&self) {
                $pause$(.$await)?
            }
        }
    };
}

impl_face!(Socket, tokio::task::yield_now(), await);
impl_face!(omq_tokio::blocking::Socket, thread::yield_now());

async fn send_all(args: &Args, socket: &impl Face) {
    for _ in 0..args.count {
        socket.send(message(args)).await;
    }
}

async fn drain(mut meter: Meter, socket: &impl Face) {
    while meter.wants_more() {
        meter.record(socket.recv().await.byte_len());
    }
}

async fn publish_topics(args: &Args, socket: &impl Face, topics: usize) {
    socket.wait_subscribed(topics as u64).await;
    let (topics, pool): (Vec<_>, _) = ((0..topics).map(topic).collect(), pool());
    for topic in topics.iter().cycle().take((args.count * args.width) as usize) {
        let frames = [Payload::from_slice(topic.as_bytes()), Payload::from_bytes(args.payload())];
        let message = match &pool {
            Some(pool) => pool.multipart_payloads(frames),
            None => Message::multipart_payloads(frames),
        };
        socket.send(message).await;
    }
}

async fn ask_ahead(args: &Args, socket: &impl Face) {
    let mut meter = Meter::new(args);
    for _ in 0..args.width.min(args.count) {
        socket.send(message(args)).await;
    }
    for answered in 0..args.count {
        meter.record(socket.recv().await.byte_len());
        if answered + args.width < args.count {
            socket.send(message(args)).await;
        }
    }
}

async fn push_paced(args: &Args, socket: &impl Face, rate: usize) {
    // One message that is not measured. The wait for the connection falls in the warm-up.
    socket.send(message(args)).await;
    let (start, mut body) = (Instant::now(), args.body.to_vec());
    for sent in 0..args.count {
        while start.elapsed().as_secs_f64() < sent as f64 / rate as f64 {
            socket.pause().await;
        }
        body[..8].copy_from_slice(&timestamp().to_le_bytes());
        socket.send(Message::from_slice(&body)).await;
    }
}

/// Each message is copied once from the sender's buffer, as in `../everyday`.
async fn play_numbered(args: &'static Args, socket: &impl Face) {
    let pool = number("loan").map(|slots| shm_payload_pool([(args.size, slots)]).unwrap());
    let mut body = args.body.to_vec();
    let mut write = |serial: u64| {
        body[..8].copy_from_slice(&serial.to_le_bytes());
        match &pool {
            Some(pool) => pool.message(args.size, |slot| slot.copy_from_slice(&body)).unwrap(),
            None => Message::from_slice(&body),
        }
    };
    let read = |message: Message, serial: u64| {
        assert!(message.get(0).unwrap()[..8] == serial.to_le_bytes());
        message.byte_len()
    };
    let (mut meter, mut laps) = (Meter::new(args), Laps::new(args));
    for serial in 0..args.count {
        if args.role != Role::Pull {
            socket.send(write(serial)).await;
        }
        match args.role {
            Role::Pull => meter.record(read(socket.recv().await, serial)),
            Role::Req => laps.record(read(socket.recv().await, serial)),
            _ => {}
        }
    }
}

/// Plays the role on the `index`th socket of this process.
async fn play(args: &'static Args, socket: &impl Face, index: u64) {
    socket.attach(args).await;
    match (args.role, number("topics"), number("rate")) {
        (Role::Push | Role::Pull | Role::Req, ..) if flag("everyday") => {
            play_numbered(args, socket).await
        }
        (Role::Push, _, None) => send_all(args, socket).await,
        (Role::Push, _, Some(rate)) => push_paced(args, socket, rate).await,
        (Role::Pull, _, None) => drain(Meter::new(args), socket).await,
        (Role::Pull, _, Some(_)) => {
            let mut laps = Laps::new(args);
            socket.recv().await;
            loop {
                laps.record_stamped(socket.recv().await.get(0).unwrap());
            }
        }
        (Role::Pub, None, _) => {
            socket.wait_subscribed(args.width).await;
            send_all(args, socket).await
        }
        (Role::Pub, Some(topics), _) => publish_topics(args, socket, topics).await,
        (Role::Sub, None, _) => {
            socket.subscribe(String::new()).await;
            drain(Meter::new(args), socket).await
        }
        (Role::Sub, Some(topics), _) => {
            for number in (index as usize..topics).step_by(args.width as usize) {
                socket.subscribe(topic(number)).await;
            }
            drain(Meter::of_size(args, TOPIC_LEN + args.size), socket).await
        }
        (Role::Rep | Role::Router, ..) => {
            for _ in 0..args.count {
                socket.send(socket.recv().await).await;
            }
        }
        (Role::Req, ..) => {
            let mut laps = Laps::new(args);
            loop {
                socket.send(message(args)).await;
                laps.record(socket.recv().await.byte_len());
            }
        }
        (Role::Dealer, ..) => ask_ahead(args, socket).await,
    }
}

async fn run_exclusive(args: &'static Args) {
    let (endpoint, options) = (&*args.endpoint, exclusive::Options::default());
    if args.binds() {
        let (mut socket, _) = exclusive::Socket::bind(kind(args), endpoint, options).await.unwrap();
        for _ in 0..args.count {
            let request = socket.recv().await.unwrap();
            socket.send(&request).await.unwrap();
        }
        hold().await
    } else {
        let mut socket = exclusive::Socket::connect(kind(args), endpoint, options).await.unwrap();
        let (request, mut laps) = (message(args), Laps::new(args));
        loop {
            socket.send(&request).await.unwrap();
            laps.record(socket.recv().await.unwrap().byte_len());
        }
    }
}

fn run_blocking(args: &'static Args) {
    let context = own_threads().unwrap_or_default();
    let open = |_| face(context.blocking_socket(kind(args), options(args)));
    let sockets: Vec<_> = (0..args.sockets()).map(open).collect();
    thread::scope(|scope| {
        for (socket, index) in sockets.iter().zip(0..) {
            scope.spawn(move || {
                // Blocking calls make this future complete at its first poll.
                let mut unused = task::Context::from_waker(Waker::noop());
                assert!(pin!(play(args, socket, index)).poll(&mut unused).is_ready());
            });
        }
    });
    hold_blocking()
}

async fn run_async(args: &'static Args, context: Option<Context>) {
    let open = |_| match &context {
        Some(context) => face(context.socket(kind(args), options(args))),
        None => face(Socket::new(kind(args), options(args))),
    };
    let sockets = &*Vec::leak((0..args.sockets()).map(open).collect());
    if let [socket] = sockets {
        play(args, socket, 0).await;
    } else {
        let spawn = |(socket, index)| tokio::spawn(play(args, socket, index));
        for task in sockets.iter().zip(0..).map(spawn).collect::<Vec<_>>() {
            task.await.unwrap();
        }
    }
    hold().await
}

fn main() {
    let args = Args::parse();
    if flag("exclusive") {
        run_tokio(run_exclusive(args))
    } else if flag("blocking") {
        run_blocking(args)
    } else {
        run_tokio(run_async(args, own_threads()))
    }
}
