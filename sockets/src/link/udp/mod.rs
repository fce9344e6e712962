//! The carrier of `udp://`: one pipe for each bind or connect, and one datagram for each message.

mod port;

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_core::future::BoxFuture;
use futures_lite::FutureExt;
use zestmq_transport::{Multicast, Udp};

use super::carrier::{Bound, Carrier, Outcome, Reached, add_binding};
use super::owner::Owner;
use super::streams::{open_now, settings};
use crate::engine::{Core, State};
use crate::event::Subject;
use crate::kind::{Ability, Definition};
use crate::pipes::{Origin, WakeReason};
use crate::runtime::process::spawn;
use crate::{AttachError, Cause, EventKind};
use port::{Carrying, Port};

pub(super) struct Datagrams;

/// How often a name is resolved again, since no failure shows that a datagram went to an old address.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(2);

/// A DISH only receives.
pub(super) fn will_send(kind: &Definition) -> bool {
    !kind.has(Ability::Subscribes)
}

fn multicast(core: &Core, origin: &Origin) -> Multicast {
    match will_send(core.kind) {
        true => Multicast::sending(origin.options.multicast_hops, origin.options.multicast_loop),
        false => Multicast::receiving(),
    }
}

impl Carrier for Datagrams {
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound {
        let udp = open_now(&origin, |settings| {
            Udp::bind_blocking(&origin.endpoint, settings, multicast(core, &origin))
        });
        listen(core, origin, udp)
    }

    fn bind<'a>(&'a self, core: &'a Arc<Core>, origin: Origin) -> BoxFuture<'a, Bound> {
        let opened = (origin.endpoint.clone(), settings(&origin), multicast(core, &origin));
        let opening =
            spawn(&origin.runtime, async move { Udp::bind(&opened.0, &opened.1, opened.2).await });
        Box::pin(async { listen(core, origin, opening.await.map_err(|_| AttachError::NoRuntime)?) })
    }

    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome> {
        Box::pin(async move {
            loop {
                match send_to_one_address(&owner).await {
                    Ok(Stop::Moved) => {}
                    Ok(Stop::Closed) => {
                        return Outcome { reached: Reached::Ready, cause: Cause::Closed };
                    }
                    Err(cause) => return Outcome::failed(cause),
                }
            }
        })
    }
}

/// Why a RADIO stops sending to an address.
enum Stop {
    /// The endpoint's name now stands for another.
    Moved,
    Closed,
}

async fn send_to_one_address(owner: &Owner) -> Result<Stop, Cause> {
    let (Owner { core, id, origin, .. }, subject) = (owner, owner.subject());
    let (endpoint, settings) = (&origin.endpoint, settings(origin));
    let dialled = owner.while_wanted(Udp::dial(endpoint, &settings, multicast(core, origin)));
    let port = dialled.await.ok_or(Cause::Closed)?.map(|udp| Port::new(core, udp));
    let port = (port.map_err(Cause::from))
        .and_then(|port| port.attach(*id, origin).map(|()| port))
        .inspect_err(|cause| core.events.emit(&subject, EventKind::ConnectFailed(cause.clone())))?;
    core.events.emit(&subject, EventKind::Ready);
    let closed = async {
        Carrying(&port, *id).run(false).await;
        Stop::Closed
    };
    let moved = async {
        while endpoint.has_host_name() {
            tokio::time::sleep(LOOKUP_INTERVAL).await;
            if Udp::has_moved(endpoint, port.address, &settings).await {
                return Stop::Moved;
            }
        }
        pending().await
    };
    let stop = closed.or(moved).await;
    core.events.emit(&subject, EventKind::Disconnected(Cause::Closed));
    Ok(stop)
}

fn listen(core: &Arc<Core>, mut origin: Origin, udp: io::Result<Udp>) -> Bound {
    let requested = origin.endpoint.clone();
    let udp = udp.map_err(|cause| AttachError::Bind { endpoint: requested.clone(), cause })?;
    origin.endpoint = udp.endpoint.clone();
    let (descriptor, origin, port) = (udp.descriptor, Arc::new(origin), Port::new(core, udp));
    let closed = Arc::clone(&port);
    let bound = add_binding(core, &origin, requested, descriptor, move || closed.close())?;
    // The first pipe is there when the bind returns. Another follows `disconnect_peer`.
    let mut next = port.open_pipe(&origin, core.with(|state| state.add_accepted(&origin)));
    spawn(&origin.runtime.clone(), async move {
        loop {
            match next {
                Ok(owner) => {
                    Carrying(&port, owner.id).run(true).await;
                    drop(owner);
                }
                Err(cause @ Cause::Limit(_)) => {
                    let subject = Subject::new(&origin.endpoint, None);
                    port.core.events.emit(&subject, EventKind::AcceptFailed(cause));
                }
                Err(Cause::Closed) => return,
                Err(cause) => {
                    let subject = Subject::new(&origin.endpoint, None);
                    return port.core.events.emit(&subject, EventKind::AcceptFailed(cause));
                }
            }
            let add = |state: &mut State| {
                Some(state.add_accepted(&origin)).filter(|it| !matches!(it, Err(Cause::Limit(_))))
            };
            next = port.open_pipe(&origin, port.core.until(WakeReason::Changed, add).await);
        }
    });
    Ok(bound)
}
