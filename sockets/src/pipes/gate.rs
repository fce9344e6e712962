//! Who may come in by one bind or connect.
//!
//! An endpoint that admits anyone takes the guards that its socket gets later, so that the order of a
//! program's calls cannot leave it open. One that has a guard keeps it, since the later one may be
//! looser and meant for the next endpoint.

use std::mem;
use std::sync::{Arc, Mutex};

use crate::{Options, lock};

pub(crate) struct Gate {
    /// The guards that were given to this endpoint alone, and so do not follow the socket's.
    own: Guards,
    state: Mutex<State>,
}

/// One flag for each of the options that say who may come in.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Guards {
    pub security: bool,
    pub accept_filter: bool,
    pub allowed_origins: bool,
    pub tls_server: bool,
}

struct State {
    /// What [`Gate::tighten`] starts from.
    committed: Arc<Options>,
    current: Arc<Options>,
    /// rustls does not tell whether a configuration demands client certificates. So a later one waits
    /// here until a client gets in without any.
    #[cfg(feature = "tls")]
    later_tls: Option<Arc<rustls::ServerConfig>>,
    /// Such a client has got in under the committed configuration.
    #[cfg(feature = "tls")]
    admits_anonymous: bool,
}

impl Guards {
    /// Those that differ between two sets of options.
    pub fn changed(old: &Options, new: &Options) -> Self {
        Self {
            security: !old.security.is_same(&new.security),
            accept_filter: !old.accept_filter.is_same(&new.accept_filter),
            #[cfg(feature = "ws")]
            allowed_origins: !Arc::ptr_eq(&old.allowed_origins, &new.allowed_origins),
            #[cfg(not(feature = "ws"))]
            allowed_origins: false,
            #[cfg(feature = "tls")]
            tls_server: old.tls_server.as_ref().map(Arc::as_ptr)
                != new.tls_server.as_ref().map(Arc::as_ptr),
            #[cfg(not(feature = "tls"))]
            tls_server: false,
        }
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl Gate {
    pub fn new(options: &Options, own: Guards) -> Self {
        let current = Arc::new(options.clone());
        let state = State {
            committed: Arc::clone(&current),
            current,
            #[cfg(feature = "tls")]
            later_tls: None,
            #[cfg(feature = "tls")]
            admits_anonymous: false,
        };
        Self { own, state: Mutex::new(state) }
    }

    /// The options by which to judge a peer that comes now.
    pub fn terms(&self) -> Arc<Options> {
        Arc::clone(&lock(&self.state).current)
    }

    pub fn still_has(&self, terms: &Options) -> bool {
        std::ptr::eq(&*lock(&self.state).current, terms)
    }

    /// Adds those of the `later` guards that it lacked when it was last committed. If its terms change,
    /// it returns the old ones, and whoever came in under those must leave.
    pub fn tighten(&self, later: &Options) -> Option<Arc<Options>> {
        let state = &mut *lock(&self.state);
        let mut next = Options::clone(&state.committed);
        if !self.own.security {
            next.security = next.security.tightened_by(&later.security).unwrap_or(next.security);
        }
        if !self.own.accept_filter && !next.accept_filter.is_set() {
            next.accept_filter = later.accept_filter.clone();
        }
        #[cfg(feature = "ws")]
        if !self.own.allowed_origins && admits_every_page(&next) && !admits_every_page(later) {
            next.allowed_origins = Arc::clone(&later.allowed_origins);
        }
        #[cfg(feature = "tls")]
        if !self.own.tls_server && Guards::changed(&next, later).tls_server {
            state.later_tls = later.tls_server.clone();
            next.tls_server =
                state.later_tls.take_if(|_| state.admits_anonymous).or(next.tls_server);
        }
        let is_change = Guards::changed(&state.current, &next).any();
        is_change.then(|| mem::replace(&mut state.current, Arc::new(next)))
    }

    /// Makes the present terms the least that it will ever have. Returns what they replace.
    pub fn commit(&self) -> Arc<Options> {
        let state = &mut *lock(&self.state);
        #[cfg(feature = "tls")]
        if Guards::changed(&state.committed, &state.current).tls_server {
            state.admits_anonymous = false;
        }
        mem::replace(&mut state.committed, Arc::clone(&state.current))
    }

    /// Notes that a TLS client has passed these `terms` with no certificate.
    #[cfg(feature = "tls")]
    pub fn note_anonymous_client(&self, terms: &Options) {
        let state = &mut *lock(&self.state);
        if Guards::changed(&state.committed, terms).tls_server {
            return;
        }
        state.admits_anonymous = state.later_tls.is_none();
        if let Some(later) = state.later_tls.take() {
            for terms in [&mut state.committed, &mut state.current] {
                *terms = Arc::new(Options::clone(terms).tls_server(Arc::clone(&later)));
            }
        }
    }
}

#[cfg(feature = "ws")]
fn admits_every_page(options: &Options) -> bool {
    options.allowed_origins.iter().any(|origin| origin.trim() == "*")
}
