//! tarpc over TCP with bincode. It has no streams.

use bytes::Bytes;
use futures::StreamExt;
use tarpc::server::{BaseChannel, Channel};
use tarpc::tokio_serde::formats::Bincode;
use tarpc::{client, context, serde_transport};
use tokio::net::{TcpListener, TcpStream};

#[tarpc::service]
trait Bench {
    async fn echo(body: Bytes) -> Bytes;
}

#[derive(Clone)]
struct Echo;

impl Bench for Echo {
    async fn echo(self, _: context::Context, body: Bytes) -> Bytes {
        body
    }
}

fn main() {
    calls::run(|work| async move {
        if let "dealer" | "req" = &*work.role {
            let stream = TcpStream::connect(&work.address).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let transport = serde_transport::Transport::from((stream, Bincode::default()));
            let mut config = client::Config::default();
            config.pending_request_buffer = 1000;
            let client = &*Box::leak(Box::new(BenchClient::new(config, transport).spawn()));
            return work
                .call(
                    move |body| async move { client.echo(context::current(), body).await.unwrap() },
                )
                .await;
        }
        let listener = TcpListener::bind(&work.address).await.unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let transport = serde_transport::Transport::from((stream, Bincode::default()));
            let answers = BaseChannel::with_defaults(transport).execute(Echo.serve());
            tokio::spawn(answers.for_each(|answer| async { drop(tokio::spawn(answer)) }));
        }
    });
}
