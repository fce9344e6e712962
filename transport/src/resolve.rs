//! From hosts to socket addresses.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use dns_lookup::{AddrFamily, AddrInfoHints, LookupErrorKind, SockType, getaddrinfo};

use crate::host::{Host, HostPort};
use crate::offload;

/// Which end of a connection a host stands for. Only the local end can be an interface.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Local,
    Remote,
}

/// Like [`resolve_blocking`], with the system's resolver kept off the runtime's threads.
pub(crate) async fn resolve(place: &HostPort, end: End, ipv6: bool) -> io::Result<Vec<SocketAddr>> {
    if !matches!(place.host, Host::Name(_)) {
        return resolve_blocking(place, end, ipv6);
    }
    let place = place.clone();
    offload(move || resolve_blocking(&place, end, ipv6)).await?
}

/// The distinct addresses of `place`: at least one.
pub(crate) fn resolve_blocking(
    place: &HostPort,
    end: End,
    ipv6: bool,
) -> io::Result<Vec<SocketAddr>> {
    let port = place.port.unwrap_or(0);
    let found = match &place.host {
        Host::Any => {
            vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        }
        Host::Ip(ip) => vec![(ip.to_canonical(), port).into()],
        Host::Zoned(ip, zone) => vec![SocketAddrV6::new(*ip, port, 0, zone_index(zone)?).into()],
        Host::Name(name) => look_up(name, port, end, ipv6)?,
    };
    let mut usable = Vec::new();
    for address in found {
        if (ipv6 || address.is_ipv4()) && !usable.contains(&address) {
            usable.push(address);
        }
    }
    if usable.is_empty() {
        return Err(not_found(format!("{place} has no IPv4 address, and IPv6 is turned off")));
    }
    Ok(usable)
}

/// A wildcard bind reports the unspecified address, which not every system takes to mean itself.
pub(crate) fn reachable(mut target: SocketAddr) -> SocketAddr {
    match target.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => target.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => target.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    target
}

fn look_up(name: &str, port: u16, end: End, ipv6: bool) -> io::Result<Vec<SocketAddr>> {
    if end == End::Local {
        // Sandboxes may forbid listing interfaces, which must not keep host names from working.
        let addresses = interface_addresses(name, port).unwrap_or_default();
        if !addresses.is_empty() {
            return Ok(addresses);
        }
    }
    let sought = if end == End::Local { "interface or host" } else { "host" };
    // Some resolvers drop queries for IPv6 addresses, so none is made needlessly.
    let family = if ipv6 { 0 } else { AddrFamily::Inet.into() };
    let hints =
        AddrInfoHints { address: family, socktype: SockType::Stream.into(), ..Default::default() };
    match getaddrinfo(Some(name), Some(&port.to_string()), Some(hints)) {
        Ok(found) => found.map(|found| Ok(found?.sockaddr)).collect(),
        Err(error) if matches!(error.kind(), LookupErrorKind::System) => Err(error.into()),
        Err(error) if ipv6 => Err(not_found(format!("no {sought} named {name}: {error}"))),
        Err(error) => Err(not_found(format!(
            "no IPv4 {sought} named {name}, and IPv6 is turned off: {error}"
        ))),
    }
}

fn interface_addresses(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let interfaces = if_addrs::get_if_addrs()?.into_iter().filter(|found| found.name == name);
    let addresses = interfaces.map(|interface| match interface.ip() {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => {
            SocketAddrV6::new(ip, port, 0, interface.index.unwrap_or(0)).into()
        }
        ip => SocketAddr::new(ip, port),
    });
    Ok(addresses.collect())
}

pub(crate) fn zone_index(zone: &str) -> io::Result<u32> {
    if let Ok(index) = zone.parse() {
        return Ok(index);
    }
    let interface = if_addrs::get_if_addrs()?.into_iter().find(|found| found.name == zone);
    interface
        .and_then(|interface| interface.index)
        .ok_or_else(|| not_found(format!("no interface named {zone}")))
}

/// The first interface other than loopback that has IPv6, which is where the system routes multicast.
#[cfg(feature = "udp")]
pub(crate) fn first_ipv6_interface() -> io::Result<u32> {
    let interfaces = if_addrs::get_if_addrs()?.into_iter();
    let usable = interfaces.filter(|found| found.ip().is_ipv6() && !found.is_loopback());
    let first = usable.filter_map(|interface| interface.index).min();
    first.ok_or_else(|| not_found("no interface has IPv6".into()))
}

fn not_found(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, message)
}
