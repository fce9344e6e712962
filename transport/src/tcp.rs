//! Opening TCP sockets.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::resolve::reachable;
use crate::settings::Settings;
use crate::system::{NO_SUCH_FAMILY, bind_device, claim_port, free_ipv4_port};

/// How often to look for a port that is free on every address of a name.
const FREE_PORT_ATTEMPTS: usize = 16;

/// Listens on all of `addresses` that this host has, on one port. IPv4 comes first in the result,
/// because a libzmq peer uses nothing else by default.
pub(crate) fn listen(
    mut addresses: Vec<SocketAddr>,
    settings: &Settings,
) -> io::Result<Vec<TcpListener>> {
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let mut retries = if addresses[0].port() == 0 { FREE_PORT_ATTEMPTS } else { 0 };
    loop {
        match listen_on_each(&addresses, settings) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && retries > 0 => retries -= 1,
            outcome => return outcome,
        }
    }
}

fn listen_on_each(addresses: &[SocketAddr], settings: &Settings) -> io::Result<Vec<TcpListener>> {
    let mut listeners = Vec::with_capacity(addresses.len());
    let mut port = addresses[0].port();
    let mut absent = None;
    for mut address in addresses.iter().copied() {
        address.set_port(port);
        match listen_on(address, settings) {
            Ok(listener) => {
                port = listener.local_addr()?.port();
                listeners.push(listener);
            }
            Err(error) if is_absent(&error) => absent = absent.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    match absent {
        Some(error) if listeners.is_empty() => Err(error),
        _ => Ok(listeners),
    }
}

/// Listens on every interface: with one dual-stack socket, or with IPv4 on a host without IPv6.
pub(crate) fn listen_everywhere(port: u16, settings: &Settings) -> io::Result<TcpListener> {
    if settings.ipv6 {
        match listen_on((Ipv6Addr::UNSPECIFIED, port).into(), settings) {
            Err(error) if is_absent(&error) => {}
            outcome => return outcome,
        }
    }
    listen_on((Ipv4Addr::UNSPECIFIED, port).into(), settings)
}

/// Whether a bind failed because the host lacks that address or its whole family.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    error.raw_os_error() == Some(NO_SUCH_FAMILY) || error.kind() == ErrorKind::AddrNotAvailable
}

fn listen_on(mut address: SocketAddr, settings: &Settings) -> io::Result<TcpListener> {
    let socket = open(address, settings)?;
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        address.set_port(free_ipv4_port(address.port(), Type::STREAM)?);
    }
    claim_port(&socket)?;
    socket.bind(&address.into())?;
    settings.listen(&socket)?;
    TcpListener::from_std(socket.into())
}

/// Connects to `target`, from the first of `sources` that is of its family, if any are given.
pub(crate) async fn connect(
    target: SocketAddr,
    sources: &[SocketAddr],
    settings: &Settings,
) -> io::Result<TcpStream> {
    let target = reachable(target);
    let socket = open(target, settings)?;
    if !sources.is_empty() {
        let source = sources.iter().find(|source| source.is_ipv4() == target.is_ipv4());
        let mismatch = "the source and the destination are of different IP versions";
        let source = source.ok_or_else(|| io::Error::new(ErrorKind::AddrNotAvailable, mismatch))?;
        claim_port(&socket)?;
        socket.bind(&(*source).into())?;
    }
    let connecting = TcpSocket::from_std_stream(socket.into()).connect(target);
    let stream = match settings.connect_timeout {
        Some(limit) => tokio::time::timeout(limit, connecting).await??,
        None => connecting.await?,
    };
    // Redialling a closed local port in the ephemeral range sooner or later picks that very port
    // as the source, and TCP then connects the socket to itself. A reset frees the port at once.
    if stream.local_addr()? == target {
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}

fn open(address: SocketAddr, settings: &Settings) -> io::Result<Socket> {
    let socket = settings.open(Domain::for_address(address))?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    settings.tune_tcp(&socket, address.is_ipv6())?;
    if let Some(device) = &settings.device {
        bind_device(&socket, device)?;
    }
    Ok(socket)
}
