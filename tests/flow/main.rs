//! Flow control: what each socket does when a queue is full, and how it accounts for that.

mod accounting;
mod common;
mod envelopes;
mod fairness;
mod inproc;
mod last_values;
mod memory;
mod model;
mod parity;
mod peers;
mod proxy;
mod publishing;
mod queues;
mod requests;
