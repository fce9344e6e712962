//! Serves librdkafka's mock of a Kafka broker on loopback, until standard input ends. It prints its
//! address. Each partition keeps only its last 5 MiB. `benches/copy` uses it.
//!
//!     cargo run -p zestmq-cli --features kafka --example mock_kafka -- TOPIC PARTITIONS

use std::{env, io};

use anyhow::{Context, Result};
use rdkafka::mocking::MockCluster;

fn main() -> Result<()> {
    let mut arguments = env::args().skip(1);
    let (topic, partitions) =
        arguments.next().zip(arguments.next()).context("expected TOPIC PARTITIONS")?;
    let cluster = MockCluster::new(1)?;
    cluster.create_topic(&topic, partitions.parse()?, 1)?;
    println!("{}", cluster.bootstrap_servers());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
