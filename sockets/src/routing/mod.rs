//! The helpers that patterns are composed from.

mod envelope;
mod fan_out;
mod initials;
mod last_values;
mod load_balancer;
mod trie;

pub(crate) use envelope::{has_envelope, hops_of};
pub(crate) use fan_out::FanOut;
pub use last_values::CacheStats;
pub(crate) use last_values::{Choice, LastValues};
pub(crate) use load_balancer::LoadBalancer;
pub use trie::Trie;
