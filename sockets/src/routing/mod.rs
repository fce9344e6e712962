//! The helpers that patterns are composed from.

mod envelope;
mod fan_out;
mod initials;
mod load_balancer;
mod trie;

pub(crate) use envelope::{has_envelope, hops_of};
pub(crate) use fan_out::FanOut;
pub(crate) use load_balancer::LoadBalancer;
pub use trie::Trie;
