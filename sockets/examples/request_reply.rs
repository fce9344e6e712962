//! REQ asks and REP answers. After a timeout the client just asks again, and never gets the late
//! reply.
//!
//!     cargo run --example request_reply

use std::time::Duration;

use tokio::time::{sleep, timeout};
use zestmq::{Rep, Req};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Rep::new();
    let endpoint = server.bind("tcp://127.0.0.1:0").await?;
    tokio::spawn(async move {
        while let Ok(request) = server.recv().await {
            if &request[0] == b"slow" {
                sleep(Duration::from_millis(600)).await;
            }
            if server.send(request[0].to_ascii_uppercase()).await.is_err() {
                break;
            }
        }
    });

    let client = Req::new();
    client.connect(&endpoint)?;
    for word in ["hello", "slow", "world"] {
        match timeout(Duration::from_millis(400), client.request(word)).await {
            Ok(reply) => println!("{word}: {}", reply?[0].escape_ascii()),
            Err(_) => println!("{word}: no reply in time"),
        }
    }
    Ok(())
}
