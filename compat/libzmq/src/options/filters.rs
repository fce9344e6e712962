//! Which peers a listener lets in, before any handshake.

use std::ffi::c_int;
use std::net::IpAddr;

use ipnet::IpNet;
use zestmq::Address;

use super::integer_of;
use super::network::text;
use crate::constants::{ZMQ_IPC_FILTER_GID, ZMQ_IPC_FILTER_PID, ZMQ_IPC_FILTER_UID};
use crate::errno::{Result, ensure};
use crate::system::is_member;

/// A transport with no filters admits everyone; otherwise any one match is enough.
#[derive(Clone, Default)]
pub struct Filters {
    networks: Vec<IpNet>,
    /// Each is an option and the id that was given for it.
    processes: Vec<(c_int, c_int)>,
}

impl Filters {
    /// No value clears the list.
    pub fn set_network(&mut self, value: Option<&[u8]>, ipv6: bool) -> Result<()> {
        let Some(value) = value else {
            self.networks.clear();
            return Ok(());
        };
        let text = text(value)?.replace(['[', ']'], "");
        let network: IpNet =
            text.parse().or(text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| libc::EINVAL)?;
        ensure(ipv6 || network.addr().is_ipv4(), libc::EINVAL)?;
        self.networks.push(network);
        Ok(())
    }

    pub fn set_process(&mut self, option: c_int, value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => self.processes.push((option, integer_of(value)?)),
            None => self.processes.retain(|&(other, _)| other != option),
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.networks.is_empty() && self.processes.is_empty()
    }

    pub fn admit(&self, peer: &Address) -> bool {
        match *peer {
            Address::Tcp(address) if !self.networks.is_empty() => {
                // An IPv4 peer also answers to its IPv6 form.
                let mapped = match address.ip() {
                    IpAddr::V4(ip) => ip.to_ipv6_mapped().into(),
                    ip => ip,
                };
                self.networks.iter().any(|net| net.contains(&address.ip()) || net.contains(&mapped))
            }
            Address::Ipc { pid, uid, gid } if !self.processes.is_empty() => {
                self.processes.iter().any(|&(option, id)| match option {
                    ZMQ_IPC_FILTER_PID => pid == Some(id),
                    ZMQ_IPC_FILTER_UID => uid == Some(id as u32),
                    ZMQ_IPC_FILTER_GID => {
                        gid == Some(id as u32) || uid.is_some_and(|uid| is_member(uid, id as u32))
                    }
                    _ => false,
                })
            }
            _ => true,
        }
    }
}
