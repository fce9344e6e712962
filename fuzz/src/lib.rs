//! What the fuzz targets share with the protocol tests.

#[path = "../../zmtp/tests/protocol/ends.rs"]
mod ends;

pub use ends::*;
