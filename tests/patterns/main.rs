//! What each socket type does with a message: its peers, routes, envelopes and turns.

mod any_socket;
mod drafts;
mod envelopes;
mod groups;
mod identities;
mod late_replies;
mod pairings;
mod proxy;
mod requests;
mod routing;
mod routing_options;
