//! What an application or a drop-in chooses for a socket.

pub(crate) mod context;
pub(crate) mod options;
pub(crate) mod quirks;
