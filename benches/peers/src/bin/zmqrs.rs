//! zmq.rs (the `zeromq` crate), and zestmq's shim in its place. PUB has no lossless mode.
//!
//! MODE: `mt`; `nospawn`; `copy`.

use peers::{Args, Laps, Meter, Role, hold, run_tokio};
use zeromq::prelude::*;
use zeromq::{PullSocket, PushSocket, RepSocket, ReqSocket};

async fn open<S: Socket>(args: &Args) -> S {
    let mut socket = S::new();
    if args.binds() {
        socket.bind(&args.endpoint).await.unwrap();
    } else {
        socket.connect(&args.endpoint).await.unwrap();
    }
    socket
}

async fn play(args: &'static Args) {
    match args.role {
        Role::Push => {
            let mut socket: PushSocket = open(args).await;
            for _ in 0..args.count {
                socket.send(args.payload().into()).await.unwrap();
            }
            hold().await
        }
        Role::Pull => {
            let (mut socket, mut meter) = (open::<PullSocket>(args).await, Meter::new(args));
            loop {
                meter.record(socket.recv().await.unwrap().get(0).unwrap().len());
            }
        }
        Role::Rep => {
            let mut socket: RepSocket = open(args).await;
            for _ in 0..args.count {
                let request = socket.recv().await.unwrap();
                socket.send(request).await.unwrap();
            }
            hold().await
        }
        Role::Req => {
            let (mut socket, mut laps) = (open::<ReqSocket>(args).await, Laps::new(args));
            loop {
                socket.send(args.payload().into()).await.unwrap();
                laps.record(socket.recv().await.unwrap().get(0).unwrap().len());
            }
        }
        role => panic!("no driver for {role:?}"),
    }
}

fn main() {
    run_tokio(play(Args::parse()));
}
