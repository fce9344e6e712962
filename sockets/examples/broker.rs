//! A proxy from ROUTER to DEALER spreads the requests of any clients over any workers.
//!
//!     cargo run --example broker

use zestmq::{Dealer, Proxy, Rep, Req, Router};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (frontend, backend) = (Router::new(), Dealer::new());
    let endpoint = frontend.bind("tcp://127.0.0.1:0").await?;
    backend.bind("inproc://workers").await?;
    let proxy = Proxy::new(&frontend, &backend);
    let running = proxy.clone();
    tokio::spawn(async move { running.run().await });

    for name in ["first", "second"] {
        let worker = Rep::new();
        worker.connect("inproc://workers")?;
        tokio::spawn(async move {
            while let Ok(mut request) = worker.recv().await {
                request.push(format!("served by the {name} worker"));
                if worker.send(request).await.is_err() {
                    break;
                }
            }
        });
    }

    let client = Req::new();
    client.connect(&endpoint)?;
    for number in 1..=4 {
        println!("{:?}", client.request(format!("request {number}")).await?);
    }
    println!("{} requests were forwarded", proxy.stats().to_backend().messages());
    Ok(())
}
