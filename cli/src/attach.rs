//! Binding and connecting a socket, and reporting what becomes of its connections.

use std::collections::HashSet;
use std::io::ErrorKind;

use anyhow::{Result, bail};
use zestmq::{AnySocket, AttachError, Cause, Endpoint, Event, EventKind, Events, Options, rpc};

use crate::console;

/// How many different connection faults are shown without `-v`.
const MOST_FAULTS: usize = 20;

/// A server cannot read what was sealed for another key, so it leaves without a word.
const WRONG_KEY_HINT: &str = "the server key may be wrong: check that --curve-server-file \
    (curve_server_file in a route) is this server's certificate";

/// What sockets and the two ends of `rpc` have in common.
pub trait Attach {
    fn options(&self) -> Options;
    fn events(&self) -> Events;
    async fn bind(&self, endpoint: &Endpoint) -> Result<Endpoint, AttachError>;
    fn connect(&self, endpoint: &Endpoint) -> Result<(), AttachError>;
}

macro_rules! attach_by_own_methods {
    ($($type:ty),*) => {$(
        impl Attach for $type {
            fn options(&self) -> Options {
                self.options()
            }
            fn events(&self) -> Events {
                self.events()
            }
            async fn bind(&self, endpoint: &Endpoint) -> Result<Endpoint, AttachError> {
                self.bind(endpoint).await
            }
            fn connect(&self, endpoint: &Endpoint) -> Result<(), AttachError> {
                self.connect(endpoint)
            }
        }
    )*};
}
attach_by_own_methods!(AnySocket, rpc::Client, rpc::Server);

/// Binds and connects. From then on it prints every connection event if `is_verbose`, and
/// otherwise only the faults that will not pass by themselves. Unconfirmed messages are one if it `expects_confirmations`.
pub async fn attach(
    socket: &impl Attach,
    binds: &[Endpoint],
    connects: &[Endpoint],
    is_verbose: bool,
    expects_confirmations: bool,
) -> Result<()> {
    let options = socket.options();
    let security = options.get_security();
    let is_curve_client = security.mechanism_name() == "CURVE" && !security.is_server();
    tokio::spawn(print_events(socket.events(), is_verbose, is_curve_client, expects_confirmations));
    if let Some(local) = binds.iter().chain(connects).find(|it| it.inproc_name().is_some()) {
        bail!("{local} cannot reach another process: use tcp://, ipc:// or shm://");
    }
    for endpoint in binds {
        let bound = socket.bind(endpoint).await?;
        if bound != *endpoint && !is_verbose {
            console::say(format_args!("{bound}: listening"));
        }
    }
    for endpoint in connects {
        socket.connect(endpoint)?;
    }
    Ok(())
}

async fn print_events(
    mut events: Events,
    is_verbose: bool,
    is_curve_client: bool,
    expects_confirmations: bool,
) {
    let mut faults_shown = HashSet::new();
    while let Some(event) = events.recv().await {
        let hint = match event.cause() {
            Some(Cause::Tls(error)) => zestmq_tls::cure(error),
            _ => (is_curve_client && is_hang_up(&event)).then_some(WRONG_KEY_HINT),
        };
        let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        // A peer's reason for refusing us must not pass for further lines of ours.
        let line = || event.to_string().replace('\n', "\\n") + &hint;
        if is_verbose {
            console::say(line());
        } else if is_fault(&event, expects_confirmations)
            && faults_shown.len() < MOST_FAULTS
            && faults_shown.insert(event.kind().to_string())
        {
            console::warn(line());
        }
    }
}

fn is_hang_up(event: &Event) -> bool {
    matches!(event.kind(), EventKind::HandshakeFailed(Cause::ClosedByPeer | Cause::Io(_)))
}

fn is_fault(event: &Event, expects_confirmations: bool) -> bool {
    match (event.kind(), event.cause()) {
        (EventKind::Unconfirmed(_), _) => expects_confirmations,
        (_, Some(Cause::FalseCount)) => true,
        // If that has cost anything, another event says so.
        (EventKind::SessionEnded(_), _) | (_, Some(Cause::Superseded)) => false,
        (_, None | Some(Cause::Closed | Cause::RequestAbandoned)) => false,
        (EventKind::Disconnected(_), Some(Cause::ClosedByPeer | Cause::Io(_))) => false,
        (EventKind::ConnectFailed(_), Some(Cause::Io(error))) => {
            // A missing ipc:// file is a peer that has yet to start, but an unknown host is not.
            let is_early = error.kind() == ErrorKind::NotFound && event.endpoint().port().is_none();
            !is_early && error.kind() != ErrorKind::ConnectionRefused
        }
        _ => true,
    }
}
