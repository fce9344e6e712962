//! DGRAM: each message leaves from a bound port, for the address in its first frame.

use super::Pattern;
use crate::message::datagram::{LARGEST_DATAGRAM, parse_address};
use crate::pipes::{Body, Destination, Pipes, Refusal, Route, WhenFull};
use crate::{Cause, PeerId};

#[derive(Default)]
pub(crate) struct Dgram {
    /// The binds, oldest first, and whether each is of IPv4.
    ports: Vec<(PeerId, bool)>,
}

impl Pattern for Dgram {
    fn route(&mut self, _: &mut Pipes, body: Option<Body<'_>>) -> Result<Route<'_>, Refusal> {
        let is_ipv4 = match body.map(|it| (it.first_frame(), it.bytes())) {
            Some((address, bytes)) if bytes - address.len() > LARGEST_DATAGRAM => {
                return Err(Refusal::TooLargeForUdp);
            }
            Some((address, _)) => {
                Some(parse_address(address).ok_or(Refusal::Unroutable)?.is_ipv4())
            }
            None => None,
        };
        let port = self.ports.iter().find(|port| Some(port.1) == is_ipv4).or(self.ports.first());
        Ok(Route::new(Destination::Peer(port.ok_or(Refusal::Full)?.0), WhenFull::Wait))
    }

    fn joined(&mut self, pipes: &mut Pipes, id: PeerId) {
        let ip = pipes[id].profile().and_then(|port| port.address.ip());
        self.ports.push((id, ip.is_some_and(|ip| ip.is_ipv4())));
    }

    fn left(&mut self, _: &mut Pipes, id: PeerId, _: &Cause) {
        self.ports.retain(|port| port.0 != id);
    }
}
