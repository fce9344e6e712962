//! Calls that users reach for, and mistakes that they make.

mod any_socket;
mod batches;
mod conversions;
mod options;
mod outcomes;
mod text;
mod waiting;

const ANY_PORT: &str = "tcp://127.0.0.1:0";
