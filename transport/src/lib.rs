//! Part of zestmq.
#![forbid(unsafe_code)]
