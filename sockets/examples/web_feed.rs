//! A PUB that a web page reads directly. Run these two, and open <http://localhost:8000/web_feed.html>:
//!
//!     cargo run --features zestmq/ws --example web_feed
//!     python3 -m http.server --bind 127.0.0.1 --directory sockets/examples

use std::time::Duration;

use zestmq::Pub;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let publisher = Pub::new();
    println!("publishing at {}", publisher.bind("ws://127.0.0.1:5556").await?);

    let mut prices = [("price.lemon", 50.0), ("price.lime", 30.0), ("price.orange", 80.0)];
    let mut ticks = tokio::time::interval(Duration::from_millis(200));
    loop {
        ticks.tick().await;
        for (topic, price) in &mut prices {
            *price *= 0.99 + 0.02 * fastrand::f64();
            publisher.publish(*topic, format!("{price:.2}")).await?;
        }
    }
}
