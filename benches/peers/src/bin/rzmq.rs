//! rzmq, with adaptive throttling off as in its own benchmarks.
//!
//! MODE: `mt`; `uring`; `cork`; `hwm=N`; `sndbatch=N`; `copy`.

use std::time::Duration;

use peers::{Args, Laps, Meter, Role, flag, hold, number, run_tokio};
use rzmq::socket::*;
use rzmq::{Context, Msg};

/// Its publisher cannot see subscriptions, so it gives them this long to arrive.
const JOIN_WAIT: Duration = Duration::from_millis(300);

async fn open(args: &Args, context: &Context, kind: SocketType) -> Socket {
    let socket = context.socket(kind).unwrap();
    let on = |name| flag(name).then_some(1);
    for (option, value) in [
        (ADAPTIVE_THROTTLE, Some(0)),
        (XPUB_NODROP, (args.role == Role::Pub).then_some(1)),
        (IO_URING_SESSION_ENABLED, on("uring")),
        (IO_URING_RCVMULTISHOT, on("uring")),
        (TCP_CORK, on("cork")),
        (SNDHWM, number("hwm")),
        (RCVHWM, number("hwm")),
        (SNDBATCH_COUNT, number("sndbatch")),
        (RCVBATCH_COUNT, number("sndbatch")),
    ] {
        if let Some(value) = value {
            socket.set_option(option, value as i32).await.unwrap();
        }
    }
    if args.role == Role::Sub {
        socket.set_option_raw(SUBSCRIBE, b"").await.unwrap();
    }
    if args.binds() {
        socket.bind(&args.endpoint).await
    } else {
        socket.connect(&args.endpoint).await
    }
    .unwrap();
    socket
}

async fn send(args: &Args, socket: Socket) {
    for _ in 0..args.count {
        socket.send(Msg::from_bytes(args.payload())).await.unwrap();
    }
    hold().await
}

async fn receive(args: &'static Args, socket: Socket) {
    let mut meter = Meter::new(args);
    while meter.wants_more() {
        meter.record(socket.recv().await.unwrap().size());
    }
}

fn main() {
    let args = Args::parse();
    run_tokio(async move {
        if flag("uring") {
            rzmq::uring::initialize_uring_backend(Default::default()).unwrap();
        }
        let context = Context::new().unwrap();
        match args.role {
            Role::Push => send(args, open(args, &context, SocketType::Push).await).await,
            Role::Pull => receive(args, open(args, &context, SocketType::Pull).await).await,
            Role::Pub => {
                let socket = open(args, &context, SocketType::Pub).await;
                tokio::time::sleep(JOIN_WAIT).await;
                send(args, socket).await
            }
            Role::Sub => {
                for _ in 0..args.width {
                    tokio::spawn(receive(args, open(args, &context, SocketType::Sub).await));
                }
                std::future::pending().await
            }
            Role::Rep => {
                let socket = open(args, &context, SocketType::Rep).await;
                for _ in 0..args.count {
                    let request = socket.recv().await.unwrap();
                    socket.send(request).await.unwrap();
                }
                hold().await
            }
            Role::Req => {
                let (socket, mut laps) =
                    (open(args, &context, SocketType::Req).await, Laps::new(args));
                for _ in 0..args.count {
                    socket.send(Msg::from_bytes(args.payload())).await.unwrap();
                    laps.record(socket.recv().await.unwrap().size());
                }
            }
            role => panic!("no driver for {role:?}"),
        }
    });
}
