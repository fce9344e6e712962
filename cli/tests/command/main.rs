//! Runs the built `zestmq` against mq-bridge and libzmq. It needs `tests/run --setup` first.

mod bridge;
mod cat;
mod delivery;
mod files;
mod formats;
mod notation;
mod perf;
mod process;
mod proxy;
mod queue;
mod record;
mod replay;
mod routes;
#[cfg(unix)]
mod shell;
mod top;
mod transports;
