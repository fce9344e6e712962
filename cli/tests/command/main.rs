//! Runs the built `zestmq` against mq-bridge and libzmq. It needs `tests/run --setup` first.

#![cfg(target_os = "linux")]

mod bridge;
mod cat;
mod delivery;
mod files;
mod formats;
mod perf;
mod process;
mod proxy;
mod queue;
mod record;
mod replay;
mod routes;
mod shell;
mod top;
mod transports;
