//! Changing a socket's options.

use std::collections::BTreeSet;

use super::Socket;
use crate::Options;
use crate::pipes::{Guards, Role};

impl<K> Socket<K> {
    /// The current options.
    pub fn options(&self) -> Options {
        self.core.options()
    }

    /// Changes some options, and keeps the others. Queue sizes apply at once to every peer, and
    /// lowering them drops nothing; see [`Options`] for the rest. `change` must not set this
    /// socket's options in any other way, or it deadlocks.
    ///
    /// ```
    /// let push = zestmq::Push::new();
    /// push.update_options(|options| options.send_hwm(5));
    /// ```
    ///
    /// # Security
    ///
    /// An earlier bind or connect that admits anyone takes the new [security](Options::security), and
    /// a bind likewise the accept filter, the allowed origins and the TLS configuration. Its peers
    /// are disconnected, and their unread messages are discarded and counted. An endpoint that
    /// already has such a guard keeps it, and a warning says so. To give endpoints different
    /// guards, use [`bind_with`](Self::bind_with) and [`connect_with`](Self::connect_with).
    ///
    /// Returning `Options::default()` from `change` keeps the security and the accept filter.
    pub fn update_options(&self, change: impl FnOnce(Options) -> Options) {
        let [old, new] = self.core.update_options(|old| old.changed_by(change));
        let changed = Guards::changed(&old, &new);
        if !changed.any() {
            return;
        }
        let mut unchanged = BTreeSet::new();
        for origin in self.core.guarded_origins() {
            let before = origin.gate.terms();
            self.core.with(|state| state.guard(&origin));
            let taken = Guards::changed(&before, &origin.gate.terms());
            let is_bind = origin.role == Role::Bind;
            for (option, is_kept) in [
                ("security", changed.security && !taken.security),
                ("accept_filter", is_bind && changed.accept_filter && !taken.accept_filter),
            ] {
                unchanged.extend(is_kept.then(|| (origin.endpoint.to_string(), option)));
            }
        }
        for (endpoint, option) in unchanged {
            tracing::warn!(
                "{endpoint} keeps its earlier {option}; the new one is for later endpoints"
            );
        }
    }
}
