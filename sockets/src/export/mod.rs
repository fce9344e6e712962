//! Counters and events for other systems. `docs/monitoring.md` gives the names, which never change.

mod figures;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "serde")]
mod serialize;
