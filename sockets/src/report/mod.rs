//! What a socket knows of its peers and its traffic.

pub(crate) mod delivery;
pub(crate) mod load;
pub(crate) mod peer;
pub(crate) mod reasons;
pub(crate) mod stats;
