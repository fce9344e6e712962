//! Opening UDP sockets, for one address or for a multicast group.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;

use crate::endpoint::{Endpoint, Form};
use crate::host::{Host, HostPort};
use crate::resolve::{End, first_ipv6_interface, reachable, resolve, resolve_blocking, zone_index};
use crate::settings::Settings;
use crate::system::{
    bind_device, descriptor, free_ipv4_port, hear_only_own_groups, set_tos, share_port,
};
use crate::tcp::is_absent;

/// How far multicast datagrams go.
#[derive(Clone, Copy, Debug)]
pub struct Multicast {
    hops: u8,
    reaches_own_host: bool,
    will_send: bool,
}

impl Multicast {
    /// With 1 hop they stay on the local network.
    pub fn sending(hops: u8, reaches_own_host: bool) -> Self {
        Self { hops, reaches_own_host, will_send: true }
    }

    /// For a socket that sends nothing. Windows applies the loopback option to the receiver, so it stays on.
    pub fn receiving() -> Self {
        Self { hops: 1, reaches_own_host: true, will_send: false }
    }

    /// Whether the socket can be bound to its group's address, which keeps other datagrams out.
    /// Windows refuses that address, and the BSDs would use it as the source of what is sent.
    fn binds_the_group(self) -> bool {
        cfg!(any(target_os = "linux", target_os = "android")) || (cfg!(unix) && !self.will_send)
    }
}

/// A UDP socket. The thread that opens one must have entered a tokio runtime.
#[derive(Debug)]
#[non_exhaustive]
pub struct Udp {
    /// It is never connected, so nobody's absence is an error.
    pub socket: UdpSocket,
    /// What was bound or dialled.
    pub address: SocketAddr,
    /// The endpoint, with that address.
    pub endpoint: Endpoint,
    /// The system's descriptor, for monitoring only.
    pub descriptor: i64,
}

fn parts(endpoint: &Endpoint) -> io::Result<(Option<&Host>, &HostPort)> {
    match endpoint.form() {
        Form::Udp { interface, target } => Ok((interface.as_ref(), target)),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "not a udp:// endpoint")),
    }
}

/// Nothing tells which of a name's addresses is in use, and libzmq's default is IPv4.
fn choose(addresses: Vec<SocketAddr>) -> SocketAddr {
    addresses.iter().copied().find(SocketAddr::is_ipv4).unwrap_or(addresses[0])
}

fn everywhere(address: SocketAddr) -> IpAddr {
    if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() }
}

impl Udp {
    /// Binds a port, and joins the group if the address is one. Several sockets may bind one group's
    /// port. Only resolving a name waits.
    pub async fn bind(
        endpoint: &Endpoint,
        settings: &Settings,
        multicast: Multicast,
    ) -> io::Result<Self> {
        let addresses = resolve(parts(endpoint)?.1, End::Local, settings.ipv6).await?;
        Self::bind_one_of(addresses, endpoint, settings, multicast)
    }

    /// Like [`bind`](Self::bind), but resolves a name on this thread.
    pub fn bind_blocking(
        endpoint: &Endpoint,
        settings: &Settings,
        multicast: Multicast,
    ) -> io::Result<Self> {
        let addresses = resolve_blocking(parts(endpoint)?.1, End::Local, settings.ipv6)?;
        Self::bind_one_of(addresses, endpoint, settings, multicast)
    }

    /// `*` takes both IP versions with one socket, or IPv4 on a host without IPv6.
    fn bind_one_of(
        addresses: Vec<SocketAddr>,
        endpoint: &Endpoint,
        settings: &Settings,
        multicast: Multicast,
    ) -> io::Result<Self> {
        if matches!(parts(endpoint)?.1.host, Host::Any) && addresses[0].is_ipv6() {
            match Self::bind_at(addresses[0], endpoint, settings, multicast) {
                Err(error) if is_absent(&error) => {}
                outcome => {
                    let as_ipv4 = |udp: &Self| (Ipv4Addr::UNSPECIFIED, udp.address.port()).into();
                    return outcome.map(|udp| Self { endpoint: endpoint.at(as_ipv4(&udp)), ..udp });
                }
            }
        }
        Self::bind_at(choose(addresses), endpoint, settings, multicast)
    }

    fn bind_at(
        mut address: SocketAddr,
        endpoint: &Endpoint,
        settings: &Settings,
        multicast: Multicast,
    ) -> io::Result<Self> {
        let (interface, _) = parts(endpoint)?;
        let socket = open(address, interface, settings, multicast)?;
        if address.ip().is_multicast() {
            share_port(&socket)?;
            let group = scoped(address, interface)?;
            let anywhere = SocketAddr::new(everywhere(address), address.port());
            socket.bind(&if multicast.binds_the_group() { group } else { anywhere }.into())?;
            join(&socket, group, interface)?;
        } else {
            if address.ip() == Ipv6Addr::UNSPECIFIED {
                address.set_port(free_ipv4_port(address.port(), Type::DGRAM)?);
            }
            socket.bind(&address.into())?;
        }
        let local = socket.local_addr()?.as_socket();
        address.set_port(local.map_or(0, |local| local.port()));
        Self::new(socket, address, endpoint)
    }

    /// Opens a socket that sends to the endpoint. Only resolving a name waits.
    pub async fn dial(
        endpoint: &Endpoint,
        settings: &Settings,
        multicast: Multicast,
    ) -> io::Result<Self> {
        let (interface, target) = parts(endpoint)?;
        let address = reachable(choose(resolve(target, End::Remote, settings.ipv6).await?));
        let socket = open(address, interface, settings, multicast)?;
        socket.bind(&SocketAddr::new(everywhere(address), 0).into())?;
        Self::new(socket, address, endpoint)
    }

    /// Whether the endpoint's host is a name that now resolves, and no longer to `address`. It waits
    /// for the resolver.
    pub async fn has_moved(endpoint: &Endpoint, address: SocketAddr, settings: &Settings) -> bool {
        let Ok((_, target)) = parts(endpoint) else { return false };
        let found = resolve(target, End::Remote, settings.ipv6).await;
        found.is_ok_and(|found| found.into_iter().all(|it| reachable(it) != address))
    }

    /// Sends one datagram without waiting, from any thread, whether or not the runtime has looked at
    /// the socket yet. After [`ErrorKind::WouldBlock`], wait until it is ready to send.
    pub fn try_send(&self, datagram: &[u8], to: SocketAddr) -> io::Result<usize> {
        match socket2::SockRef::from(&self.socket).send_to(datagram, &to.into()) {
            // This clears the readiness.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.socket.try_send_to(datagram, to)
            }
            outcome => outcome,
        }
    }

    fn new(socket: Socket, address: SocketAddr, endpoint: &Endpoint) -> io::Result<Self> {
        let socket = UdpSocket::from_std(socket.into())?;
        let descriptor = descriptor(&socket);
        Ok(Self { socket, address, endpoint: endpoint.at(address), descriptor })
    }
}

fn open(
    address: SocketAddr,
    interface: Option<&Host>,
    settings: &Settings,
    multicast: Multicast,
) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    settings.size_buffers(&socket)?;
    settings.device.iter().try_for_each(|device| bind_device(&socket, device))?;
    settings.tos.into_iter().try_for_each(|tos| set_tos(&socket, tos.into(), address.is_ipv6()))?;
    // On Linux these also govern the IPv4 traffic of an IPv6 socket.
    if address.is_ipv4() || (cfg!(target_os = "linux") && address.ip().is_unspecified()) {
        socket.set_broadcast(multicast.will_send)?;
        socket.set_multicast_ttl_v4(multicast.hops.into())?;
        socket.set_multicast_loop_v4(multicast.reaches_own_host)?;
        if let Some(interface) = interface {
            socket.set_multicast_if_v4(&interface_address(interface)?)?;
        }
    }
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
        socket.set_multicast_hops_v6(multicast.hops.into())?;
        socket.set_multicast_loop_v6(multicast.reaches_own_host)?;
        if let index @ 1.. = interface_index(interface, address)? {
            socket.set_multicast_if_v6(index)?;
        }
    }
    hear_only_own_groups(&socket, address.is_ipv6())?;
    Ok(socket)
}

/// An IPv6 group that does not reach beyond one link can be bound only together with its interface.
fn scoped(mut group: SocketAddr, interface: Option<&Host>) -> io::Result<SocketAddr> {
    const LINK_SCOPE: u16 = 2;
    if let SocketAddr::V6(v6) = &mut group
        && v6.ip().segments()[0] & 0xF <= LINK_SCOPE
    {
        let index = interface_index(interface, (*v6).into())?;
        v6.set_scope_id(if index == 0 { first_ipv6_interface()? } else { index });
    }
    Ok(group)
}

fn join(socket: &Socket, group: SocketAddr, interface: Option<&Host>) -> io::Result<()> {
    match group.ip() {
        IpAddr::V4(ip) => {
            socket.join_multicast_v4(&ip, &interface_address(interface.unwrap_or(&Host::Any))?)
        }
        IpAddr::V6(ip) => socket.join_multicast_v6(&ip, interface_index(interface, group)?),
    }
}

fn interface_address(interface: &Host) -> io::Result<Ipv4Addr> {
    let place = HostPort { host: interface.clone(), port: None };
    match resolve_blocking(&place, End::Local, false)?[0] {
        SocketAddr::V4(address) => Ok(*address.ip()),
        SocketAddr::V6(_) => Err(ErrorKind::AddrNotAvailable.into()),
    }
}

fn interface_index(interface: Option<&Host>, group: SocketAddr) -> io::Result<u32> {
    match (interface, group) {
        (None | Some(Host::Any), SocketAddr::V6(group)) => Ok(group.scope_id()),
        (Some(Host::Name(name)), _) => zone_index(name),
        _ => {
            Err(io::Error::new(ErrorKind::InvalidInput, "an IPv6 group's interface must be a name"))
        }
    }
}
