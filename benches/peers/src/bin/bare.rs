//! The physical limit: ZMTP-sized frames on a bare stream, with no library.
//!
//! MODE: `chunk=KIB` (write size, default 128); `read=KIB` (read size, default
//! the same); `sndbuf=KIB`; `encode` (build every frame instead of resending one
//! buffer); `own` (copy each body into a new allocation on receipt); for
//! req/rep, `tokio` or `spin` instead of blocking.

use std::hint::black_box;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};

use peers::{Args, Laps, Meter, Role, flag, hold_blocking, number, run_tokio};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

fn encode(body: &[u8], out: &mut Vec<u8>) {
    match u8::try_from(body.len()) {
        Ok(len) => out.extend_from_slice(&[0, len]),
        Err(_) => {
            out.push(2);
            out.extend_from_slice(&(body.len() as u64).to_be_bytes());
        }
    }
    out.extend_from_slice(body);
}

fn chunk() -> usize {
    number("chunk").unwrap_or(128) * 1024
}

fn send(args: &Args, mut streams: Vec<impl Write>) {
    let (mut buf, rebuild) = (Vec::new(), flag("encode"));
    encode(&args.body, &mut buf);
    let frame = buf.len();
    let per_write = (chunk() / frame).max(1);
    buf = buf.repeat(per_write);
    for sent in (0..args.count as usize).step_by(per_write) {
        let n = per_write.min(args.count as usize - sent);
        if rebuild {
            buf.clear();
            (0..n).for_each(|_| encode(black_box(&args.body), &mut buf));
        }
        streams.iter_mut().for_each(|stream| stream.write_all(&buf[..n * frame]).unwrap());
    }
    hold_blocking();
}

fn receive(args: &'static Args, mut stream: impl Read) {
    let (mut meter, own) = (Meter::new(args), flag("own"));
    let step = number("read").map_or(chunk(), |kib| kib * 1024);
    let (mut buf, mut end) = (vec![0; step + args.size + 9], 0);
    while meter.wants_more() {
        let n = stream.read(&mut buf[end..end + step]).unwrap();
        assert!(n > 0, "early end of stream");
        end += n;
        let mut rest = &buf[..end];
        loop {
            let (len, tail) = match rest {
                [0, len, tail @ ..] => (*len as usize, tail),
                [2, tail @ ..] if tail.len() >= 8 => {
                    (u64::from_be_bytes(tail[..8].try_into().unwrap()) as usize, &tail[8..])
                }
                _ => break,
            };
            let Some((body, next)) = tail.split_at_checked(len) else { break };
            meter.record(if own { black_box(body.to_vec()).len() } else { body.len() });
            rest = next;
        }
        let used = end - rest.len();
        if used > 0 {
            buf.copy_within(used..end, 0);
            end -= used;
        }
    }
}

/// An empty delimiter frame and the body, as REQ sends them.
fn request(args: &Args) -> Vec<u8> {
    let mut buf = vec![1, 0];
    encode(&args.body, &mut buf);
    buf
}

fn ping_pong(args: &'static Args, mut stream: impl Read + Write) {
    let (mut buf, mut laps, asks) = (request(args), Laps::new(args), !args.binds());
    for _ in 0..args.count {
        if asks {
            stream.write_all(&buf).unwrap();
        }
        let mut got = 0;
        while got < buf.len() {
            match stream.read(&mut buf[got..]) {
                Ok(n) if n > 0 => got += n,
                Err(e) if e.kind() == ErrorKind::WouldBlock => {}
                other => panic!("{other:?}"),
            }
        }
        if asks { laps.record(args.size) } else { stream.write_all(&buf).unwrap() }
    }
}

async fn ping_pong_tokio(
    args: &'static Args,
    mut stream: impl AsyncReadExt + AsyncWriteExt + Unpin,
) {
    let (out, mut laps, asks) = (request(args), Laps::new(args), !args.binds());
    // A short read tells tokio the socket is drained, which saves an EAGAIN.
    let mut buf = vec![0; out.len() + 1];
    for _ in 0..args.count {
        if asks {
            stream.write_all(&out).await.unwrap();
        }
        let mut got = 0;
        while got < out.len() {
            let n = stream.read(&mut buf[got..]).await.unwrap();
            assert!(n > 0, "early end of stream");
            got += n;
        }
        if asks { laps.record(args.size) } else { stream.write_all(&out).await.unwrap() }
    }
}

macro_rules! drive {
    ($args:ident, $Listener:ty, $Stream:ident, $tune:expr) => {{
        let listener = $args.binds().then(|| <$Listener>::bind($args.address()).unwrap());
        let open = |_| match &listener {
            Some(listener) => listener.accept().unwrap().0,
            None => $Stream::connect($args.address()).unwrap(),
        };
        let mut streams: Vec<_> = (0..$args.width).map(open).inspect($tune).collect();
        if let Some(kib) = number("sndbuf") {
            streams
                .iter()
                .for_each(|stream| SockRef::from(stream).set_send_buffer_size(kib * 1024).unwrap());
        }
        match $args.role {
            Role::Push | Role::Pub => send($args, streams),
            Role::Pull | Role::Sub => std::thread::scope(|scope| {
                streams.into_iter().for_each(|stream| drop(scope.spawn(|| receive($args, stream))))
            }),
            Role::Req | Role::Rep => {
                let stream = streams.remove(0);
                stream.set_nonblocking(flag("tokio") || flag("spin")).unwrap();
                if flag("tokio") {
                    run_tokio(async {
                        ping_pong_tokio($args, tokio::net::$Stream::from_std(stream).unwrap()).await
                    })
                } else {
                    ping_pong($args, stream)
                }
            }
            role => panic!("no driver for {role:?}"),
        }
    }};
}

fn main() {
    let args = Args::parse();
    if args.is_tcp() {
        drive!(args, TcpListener, TcpStream, |stream| stream.set_nodelay(true).unwrap())
    } else {
        drive!(args, UnixListener, UnixStream, |_| ())
    }
}
