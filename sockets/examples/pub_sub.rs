//! PUB sends each message to the subscribers of its topic, and says how many took it.
//!
//!     cargo run --example pub_sub

use zestmq::{Pub, Sub};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let publisher = Pub::new();
    let endpoint = publisher.bind("tcp://127.0.0.1:0").await?;

    let (all_orders, european_orders) = (Sub::new(), Sub::new());
    for (subscriber, topic) in [(&all_orders, "orders."), (&european_orders, "orders.eu")] {
        subscriber.subscribe(topic)?;
        subscriber.connect(&endpoint)?;
    }

    publisher.wait_for_subscribers("orders.eu", 2).await?;
    for (topic, payload) in [("orders.eu", "3 lemons"), ("orders.us", "1 lime"), ("news", "rain")] {
        let delivery = publisher.publish(topic, payload).await?;
        println!("{topic} went to {} subscribers", delivery.taken());
    }

    println!("all orders: {:?}, {:?}", all_orders.recv().await?, all_orders.recv().await?);
    println!("European orders: {:?}", european_orders.recv().await?);
    Ok(())
}
