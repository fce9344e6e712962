//! monocoque. A socket is one connection, driven by its caller. PUB has no lossless mode.
//!
//! MODE: `coalesce` (PUSH holds messages until 64 KiB or an explicit flush);
//! `read=KIB`; `vectored=BYTES`; `copy`.

use monocoque::rt::{LocalRuntime, TcpListener, TcpStream, UnixListener, UnixStream};
use monocoque::zmq::{PullSocket, PushSocket, RepSocket, ReqSocket, SocketOptions};
use peers::{Args, Laps, Meter, Role, flag, hold, number};

fn options() -> SocketOptions {
    let mut options = SocketOptions::default().with_write_coalescing(flag("coalesce"));
    if let Some(kib) = number("read") {
        options = options.with_read_buffer_size(kib * 1024);
    }
    if let Some(bytes) = number("vectored") {
        options = options.with_vectored_write_threshold(bytes);
    }
    options
}

macro_rules! drive {
    ($args:ident, $Listener:ty, $Stream:ty, $from:ident) => {{
        let stream = if $args.binds() {
            <$Listener>::bind($args.address()).await.unwrap().accept().await.unwrap().0
        } else {
            <$Stream>::connect($args.address()).await.unwrap()
        };
        match $args.role {
            Role::Push => {
                let mut socket = PushSocket::$from(stream, options()).await.unwrap();
                for _ in 0..$args.count {
                    socket.send_one($args.payload()).await.unwrap();
                }
                socket.flush().await.unwrap();
                hold().await
            }
            Role::Pull => {
                let mut socket = PullSocket::$from(stream, options()).await.unwrap();
                let (mut meter, mut frames) = (Meter::new($args), Vec::new());
                loop {
                    assert!(socket.recv_into(&mut frames).await.unwrap());
                    meter.record(frames[0].len());
                }
            }
            Role::Rep => {
                let mut socket = RepSocket::$from(stream, options()).await.unwrap();
                for _ in 0..$args.count {
                    let request = socket.recv().await.unwrap().unwrap();
                    socket.send(request).await.unwrap();
                }
                hold().await
            }
            Role::Req => {
                let mut socket = ReqSocket::$from(stream, options()).await.unwrap();
                let (mut laps, mut frames) = (Laps::new($args), Vec::new());
                for _ in 0..$args.count {
                    socket.send_one($args.payload()).await.unwrap();
                    assert!(socket.recv_into(&mut frames).await.unwrap());
                    laps.record(frames[0].len());
                }
            }
            role => panic!("no driver for {role:?}"),
        }
    }};
}

fn main() {
    let args = Args::parse();
    LocalRuntime::new().unwrap().block_on(async {
        if args.is_tcp() {
            drive!(args, TcpListener, TcpStream, from_tcp_with_options)
        } else {
            drive!(args, UnixListener, UnixStream, from_unix_stream_with_options)
        }
    });
}
