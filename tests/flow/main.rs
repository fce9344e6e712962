//! Flow control: what each socket does when a queue is full, and who goes on when it has room.

mod fairness;
mod idle_waiters;
mod inproc;
mod model;
mod permits;
mod queue_options;
mod queues;
mod waiters;
