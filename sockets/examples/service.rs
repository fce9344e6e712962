//! A service that works on many calls at once, and finishes them before it stops.
//!
//!     cargo run --example service

use std::time::Duration;

use futures::future::join_all;
use tokio::sync::oneshot;
use tokio::time::sleep;
use zestmq::rpc::{Client, Server};

/// In a real program, `stop` would be `tokio::signal::ctrl_c()`.
async fn serve(server: Server, stop: impl Future) {
    let taking = async {
        while let Some(request) = server.next().await {
            tokio::spawn(async move {
                sleep(Duration::from_millis(300)).await;
                let answer = request[0].to_ascii_uppercase();
                if let Err(error) = request.reply(answer).await {
                    eprintln!("a reply was lost: {error}");
                }
            });
        }
    };
    let draining = async {
        stop.await;
        println!("stopping, with {} requests in hand", server.request_stats().in_hand());
        server.drain(Duration::from_secs(10)).await
    };
    let ((), report) = tokio::join!(taking, draining);
    println!("stopped: {report:?}");
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (server, client) = (Server::new(), Client::new());
    client.connect(server.bind("tcp://127.0.0.1:0").await?)?;
    let (stop, stopped) = oneshot::channel::<()>();
    let service = tokio::spawn(serve(server, stopped));

    let call = |word| client.call(word).timeout(Duration::from_secs(1));
    let replies = tokio::spawn(join_all(["lemon", "lime", "orange"].map(call)));
    sleep(Duration::from_millis(100)).await;
    drop(stop);

    for reply in replies.await? {
        println!("{:?}", reply?);
    }
    service.await?;
    println!("a later call: {:?}", call("late").await.map_err(|error| error.to_string()));
    Ok(())
}
