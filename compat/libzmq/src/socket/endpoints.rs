//! Binding, connecting and monitoring.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use zestmq::{AttachError, Endpoint, EndpointError, EndpointErrorKind, PeerId};

use super::Socket;
use crate::constants::*;
use crate::errno::{EMTHREAD, ENOCOMPATPROTO, ETERM, Result, code_of, ensure};
use crate::monitor::Format;
use crate::system::{Descriptor, own};

impl Socket {
    /// Gives the engine the options as they are now, for it to keep with this bind or connect.
    /// Returns whether the endpoint is an inproc one.
    fn prepare(&mut self, endpoint: &str, is_bind: bool) -> Result<bool> {
        self.check_alive()?;
        let endpoint = parse(endpoint)?;
        let is_inproc = endpoint.inproc_name().is_some();
        ensure(is_inproc || self.membership.may_use_network, EMTHREAD)?;
        if !is_inproc {
            self.uses_network = true;
            self.commit_earlier_binds(is_bind);
        }
        let options = self.options.for_engine(&self.membership.context.names);
        let mut quirks = self.options.quirks(is_inproc, is_bind);
        self.engine.replace_options(if is_inproc {
            options.redial_interval(None).immediate(false)
        } else {
            let options = self.options.with_network(options, &mut quirks, &endpoint, is_bind)?;
            self.options.with_access_rules(options, &endpoint, &self.membership, &self.monitor)?
        });
        self.engine.set_quirks(quirks);
        Ok(is_inproc)
    }

    pub fn bind(&mut self, endpoint: &str) -> Result<()> {
        let endpoint = up_to_port(endpoint);
        let is_inproc = self.prepare(endpoint, true)?;
        let bound = match self.options[ZMQ_USE_FD] {
            descriptor @ 0.. if !is_inproc => self.adopt(endpoint, descriptor),
            _ => self.engine.bind_blocking(endpoint).map_err(attach_code),
        };
        if let (Err(code), false) = (&bound, is_inproc) {
            // This event alone leaves out the scheme.
            let address = endpoint.split_once("://").map_or(endpoint, |(_, address)| address);
            self.monitor.report_failed_bind(*code, address);
        }
        self.note_attached(bound?.to_string(), is_inproc);
        Ok(())
    }

    /// libzmq's `ZMQ_FD` is readable after any bind or connect that starts a listener or a dialler.
    fn note_attached(&mut self, endpoint: String, is_inproc: bool) {
        self.last_endpoint = endpoint;
        if !is_inproc {
            self.signal.raise();
        }
    }

    /// The engine gets a duplicate, so that a failure leaves the caller's descriptor open, and a
    /// second bind with the same one does not close it twice.
    fn adopt(&mut self, endpoint: &str, descriptor: c_int) -> Result<Endpoint> {
        // SAFETY: a bind with ZMQ_USE_FD hands it over, and only the first to succeed keeps it.
        let given = ManuallyDrop::new(unsafe { own(descriptor as Descriptor) });
        let duplicate = given.try_clone().map_err(|error| code_of(&error))?;
        let bound = self.engine.adopt_at(endpoint, duplicate).map_err(attach_code)?;
        if !self.adopted.iter().any(|&(_, number, _)| number == descriptor) {
            self.adopted.push((bound.to_string(), descriptor, ManuallyDrop::into_inner(given)));
        }
        Ok(bound)
    }

    pub fn connect(&mut self, endpoint: &str) -> Result<PeerId> {
        let is_inproc = self.prepare(up_to_port(endpoint), false)?;
        let mut peer_name = self.options.connect_routing_id.take();
        if peer_name.is_none() && self.socket_type() == ZMQ_STREAM {
            // Programs read the new peer's id from ZMQ_ROUTING_ID.
            self.options.routing_id = fresh_routing_id();
            peer_name = Some(self.options.routing_id.clone());
        }
        let peer =
            self.engine.connect_named(up_to_port(endpoint), peer_name).map_err(attach_code)?;
        if is_inproc {
            self.dialled_names.insert(endpoint.to_owned());
        }
        self.note_attached(endpoint.to_owned(), is_inproc);
        Ok(peer)
    }

    pub fn connect_peer(&mut self, endpoint: &str) -> Result<PeerId> {
        ensure(self.socket_type() == ZMQ_PEER, libc::ENOTSUP)?;
        ensure(!self.options.is_on(ZMQ_IMMEDIATE), libc::EFAULT)?;
        self.connect(endpoint)
    }

    /// `zmq_unbind` and `zmq_disconnect` are one operation in libzmq, and programs mix them up.
    pub fn detach(&mut self, endpoint: &str) -> Result<()> {
        self.check_alive()?;
        let endpoint = up_to_port(endpoint);
        parse(endpoint)?;
        self.adopted.retain(|(bound, ..)| bound != endpoint);
        self.engine
            .unbind(endpoint)
            .or_else(|_| self.engine.disconnect(endpoint))
            .map_err(|_| libc::ENOENT)
    }

    pub fn set_monitor(&mut self, endpoint: Option<&str>, format: Format) -> Result<()> {
        ensure(!self.saw_shutdown && !self.membership.context.is_inherited(), ETERM)?;
        let Some(endpoint) = endpoint else {
            self.monitor.stop();
            return Ok(());
        };
        ensure(parse(endpoint)?.inproc_name().is_some(), libc::EPROTONOSUPPORT)?;
        self.check_alive()?;
        self.monitor.start(endpoint, format, &self.membership).map_err(attach_code)
    }
}

fn fresh_routing_id() -> Bytes {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    [&[0], &NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes()[..]].concat().into()
}

/// libzmq ignores whatever follows a TCP port, such as a path or a comment.
fn up_to_port(endpoint: &str) -> &str {
    let Some(address) = endpoint.strip_prefix("tcp://") else { return endpoint };
    let end = address.find(|it: char| it == '/' || it.is_whitespace()).unwrap_or(address.len());
    &endpoint[.."tcp://".len() + end]
}

fn parse(endpoint: &str) -> Result<Endpoint> {
    endpoint.parse().map_err(|error| endpoint_code(&error))
}

fn endpoint_code(error: &EndpointError) -> c_int {
    match error.kind() {
        EndpointErrorKind::UnknownScheme => libc::EPROTONOSUPPORT,
        EndpointErrorKind::PathTooLong => libc::ENAMETOOLONG,
        _ => libc::EINVAL,
    }
}

fn attach_code(error: AttachError) -> c_int {
    match error {
        AttachError::Endpoint(error) => endpoint_code(&error),
        AttachError::Bind { cause, .. } | AttachError::Adopt(cause) => code_of(&cause),
        AttachError::Incompatible { .. } => ENOCOMPATPROTO,
        _ => libc::EINVAL,
    }
}
