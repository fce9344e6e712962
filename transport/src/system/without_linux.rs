//! What other systems do in place of `linux.rs`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::io::{Interest, Ready};

/// Unread data hides a hang-up from every kind of wait, so it is looked for this often.
pub const HANG_UP_CHECK: Duration = Duration::from_millis(50);

pub fn set_retransmit_timeout(_: &Socket, _: Duration) -> io::Result<()> {
    needs_linux("a retransmit timeout")
}

pub fn bind_device(_: &Socket, _: &str) -> io::Result<()> {
    needs_linux("binding to a device")
}

pub fn ignore_input(_: &Socket) -> io::Result<()> {
    needs_linux("ignoring input")
}

/// The port for a dual-stack bind, once it is known to be free for IPv4. That bind would succeed
/// beside another process's IPv4 one, which would then get all the IPv4 traffic.
pub fn free_ipv4_port(port: u16, kind: Type) -> io::Result<u16> {
    let probe = Socket::new(Domain::IPV4, kind, None)?;
    if kind == Type::STREAM {
        super::claim_port(&probe)?;
    }
    probe.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
    Ok(probe.local_addr()?.as_socket().map_or(port, |bound| bound.port()))
}

/// Only Linux needs to be told.
#[cfg(feature = "udp")]
pub fn hear_only_own_groups(_: &Socket, _: bool) -> io::Result<()> {
    Ok(())
}

fn needs_linux(what: &str) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, format!("{what} needs Linux")))
}

/// Waits until a socket's peer has stopped sending, given the socket's `ready`.
pub async fn hung_up<F>(ready: impl Fn(Interest) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<Ready>>,
{
    while !ready(Interest::READABLE).await?.is_read_closed() {
        tokio::time::sleep(HANG_UP_CHECK).await;
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};
    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_port_that_is_taken_for_ipv4_is_refused() {
        let (tcp, udp) =
            (std::net::TcpListener::bind("0.0.0.0:0"), std::net::UdpSocket::bind("0.0.0.0:0"));
        let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
        for (taken, kind) in [(tcp.local_addr(), Type::STREAM), (udp.local_addr(), Type::DGRAM)] {
            let refusal = free_ipv4_port(taken.unwrap().port(), kind).unwrap_err();
            assert_eq!(refusal.kind(), io::ErrorKind::AddrInUse);
            assert_ne!(free_ipv4_port(0, kind).unwrap(), 0);
        }
    }

    #[tokio::test]
    async fn an_orderly_end_shows_behind_unread_data() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (far, _) = listener.accept().await.unwrap();
        near.write_all(b"unread").await.unwrap();
        let mut waiting = Box::pin(hung_up(|interest| far.ready(interest)));
        assert!(timeout(2 * HANG_UP_CHECK, &mut waiting).await.is_err());
        drop(near);
        waiting.await.unwrap();
    }
}
