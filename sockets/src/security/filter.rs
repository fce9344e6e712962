//! Turning connections away before any handshake.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use zestmq_transport::Address;

type Rule = dyn Fn(&Address) -> bool + Send + Sync;

/// The value of [`Options::accept_filter`](crate::Options::accept_filter).
#[derive(Clone, Default)]
pub struct AcceptFilter(Option<Arc<Rule>>);

impl AcceptFilter {
    /// Whether a connection from `address` is kept. A panic counts as no.
    pub fn admits(&self, address: &Address) -> bool {
        let ask = |rule: &Arc<Rule>| catch_unwind(AssertUnwindSafe(|| rule(address)));
        self.0.as_ref().is_none_or(|rule| ask(rule).unwrap_or(false))
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// Whether one is a clone of the other.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let address = |filter: &Self| filter.0.as_ref().map(|rule| Arc::as_ptr(rule).addr());
        address(self) == address(other)
    }
}

impl<F: Fn(&Address) -> bool + Send + Sync + 'static> From<F> for AcceptFilter {
    fn from(rule: F) -> Self {
        Self(Some(Arc::new(rule)))
    }
}

impl fmt::Debug for AcceptFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AcceptFilter").field("is_set", &self.is_set()).finish()
    }
}
