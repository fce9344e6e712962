//! Runs the built `zestmq` against mq-bridge, libzmq and PostgreSQL. It needs `tests/run --setup` first.

mod bridge;
mod cat;
#[cfg(all(unix, feature = "kafka"))]
mod cluster;
mod connections;
#[cfg(unix)]
mod database;
mod delivery;
mod files;
mod formats;
#[cfg(all(unix, feature = "kafka"))]
mod kafka;
#[cfg(all(unix, feature = "kafka"))]
mod kafka_faults;
mod notation;
#[cfg(unix)]
mod numbers;
mod perf;
#[cfg(unix)]
mod postgres;
#[cfg(unix)]
mod postgres_faults;
mod process;
mod proxy;
mod queue;
mod record;
mod replay;
#[cfg(unix)]
mod restarts;
mod routes;
#[cfg(unix)]
mod shell;
mod top;
mod transports;
