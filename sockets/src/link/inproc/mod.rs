//! The carrier of `inproc://`: a directory of names, and a channel for each connection.

mod channel;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::{io, mem};

use futures_core::future::BoxFuture;

use super::carrier::{Bound, Carrier, Outcome};
use super::owner::Owner;
use crate::engine::{Binding, Core};
use crate::event::Subject;
use crate::pipes::Origin;
use crate::{AttachError, Cause, Context, EventKind, PeerId, lock};
use channel::{Channel, Side};

type Directory = Mutex<BTreeMap<String, Entry>>;

#[derive(Default)]
struct Entry {
    bound: Option<Side>,
    /// The connects that came before the bind, oldest first.
    waiting: BTreeMap<PeerId, Arc<Channel>>,
}

fn name(origin: &Origin) -> &str {
    origin.endpoint.inproc_name().unwrap_or_default()
}

fn with_entry<T>(origin: &Origin, change: impl FnOnce(&mut Entry) -> T) -> T {
    let mut names = lock(origin.options.context.directory::<Directory>());
    let entry = names.entry(name(origin).to_owned()).or_default();
    let result = change(entry);
    if entry.bound.is_none() && entry.waiting.is_empty() {
        names.remove(name(origin));
    }
    result
}

pub(crate) fn is_bound(context: &Context, name: &str) -> bool {
    lock(context.directory::<Directory>()).get(name).is_some_and(|entry| entry.bound.is_some())
}

pub(super) struct Inproc;

impl Carrier for Inproc {
    fn bind_blocking(&self, core: &Arc<Core>, origin: Origin) -> Bound {
        let (endpoint, origin) = (origin.endpoint.clone(), Arc::new(origin));
        let side = Side { core: Arc::clone(core), origin: Arc::clone(&origin) };
        let bound = side.clone();
        let stop = Box::new(move || bound.free_name());
        let binding = Binding { origin, requested: endpoint.clone(), stop };
        // Claimed under the socket's lock, so that whoever finds the name finds the binding too.
        let claimed = core.with(|state| Some((side.claim_name()?, state.add_binding(binding))));
        let Some((waiting, added)) = claimed else {
            return Err(AttachError::Bind { endpoint, cause: io::ErrorKind::AddrInUse.into() });
        };
        if added.is_ok() {
            core.events.emit(&Subject::new(&endpoint, None), EventKind::Listening);
        }
        waiting.values().for_each(|channel| channel.open(&side));
        added.map(|()| endpoint)
    }

    fn dial(&self, owner: Arc<Owner>) -> BoxFuture<'static, Outcome> {
        let channel = Channel::new(&owner);
        let binder = with_entry(&owner.origin, |entry| {
            if entry.bound.is_none() {
                entry.waiting.insert(owner.id, Arc::clone(&channel));
            }
            entry.bound.clone()
        });
        if let Some(binder) = binder {
            channel.open(&binder);
        }
        Box::pin(Attempt { channel, owner }.outcome())
    }
}

impl Side {
    /// Returns the connects that waited for the name, or `None` if it is in use.
    fn claim_name(&self) -> Option<BTreeMap<PeerId, Arc<Channel>>> {
        with_entry(&self.origin, |entry| {
            entry.bound.is_none().then(|| {
                entry.bound = Some(self.clone());
                mem::take(&mut entry.waiting)
            })
        })
    }

    fn free_name(self) {
        let is_ours = |bound: &mut Self| Arc::ptr_eq(&bound.origin, &self.origin);
        drop(with_entry(&self.origin, |entry| entry.bound.take_if(is_ours)));
        self.core.events.emit(&Subject::new(&self.origin.endpoint, None), EventKind::Unbound);
    }
}

/// A dialler's attempt to reach a name. Dropping it ends the connection.
struct Attempt {
    channel: Arc<Channel>,
    owner: Arc<Owner>,
}

impl Attempt {
    async fn outcome(self) -> Outcome {
        let ended = self.owner.while_wanted(poll_fn(|cx| self.channel.poll_outcome(cx)));
        ended.await.flatten().unwrap_or(Outcome::failed(Cause::Closed))
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        drop(with_entry(&self.owner.origin, |entry| entry.waiting.remove(&self.owner.id)));
        self.channel.close();
    }
}
