//! Kafka topics as an input and as an output.

mod client;
mod group;
mod input;
mod offsets;
mod output;
mod record;

pub use self::input::KafkaInput;
pub use self::offsets::Offsets;
pub use self::output::{Deliveries, KafkaOutput};
