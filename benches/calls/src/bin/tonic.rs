//! tonic over one HTTP/2 connection, with windows that never make it wait.

use bytes::Bytes;
use calls::Workload;
use futures::stream::{self, BoxStream, StreamExt};
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Response, Result};

include!(concat!(env!("OUT_DIR"), "/calls.Bench.rs"));

const WINDOW: u32 = 16 << 20;

#[derive(Clone, prost::Message)]
pub struct Payload {
    #[prost(bytes = "bytes", tag = "1")]
    body: Bytes,
}

struct Echo(&'static Workload);

#[tonic::async_trait]
impl bench_server::Bench for Echo {
    type CountStream = BoxStream<'static, Result<Payload>>;

    async fn echo(&self, request: Request<Payload>) -> Result<Response<Payload>> {
        Ok(Response::new(request.into_inner()))
    }

    async fn count(&self, _: Request<Payload>) -> Result<Response<Self::CountStream>> {
        let work = self.0;
        let replies = (0..work.count).map(|number| Ok(Payload { body: work.body(number) }));
        Ok(Response::new(stream::iter(replies).boxed()))
    }
}

fn main() {
    calls::run(|work| async move {
        if let "router" | "rep" | "pub" = &*work.role {
            let mut server = (Server::builder().tcp_nodelay(true).max_concurrent_streams(None))
                .initial_stream_window_size(WINDOW)
                .initial_connection_window_size(WINDOW);
            let router = server.add_service(bench_server::BenchServer::new(Echo(work)));
            return router.serve(work.address.parse().unwrap()).await.unwrap();
        }
        let endpoint = (Endpoint::new(format!("http://{}", work.address)).unwrap())
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW);
        let mut client = bench_client::BenchClient::new(endpoint.connect().await.unwrap());
        if work.role == "sub" {
            let mut replies = client.count(Payload::default()).await.unwrap().into_inner();
            for number in 0.. {
                work.record(&replies.message().await.unwrap().unwrap().body, number);
            }
        }
        work.call(move |body| {
            let mut client = client.clone();
            async move { client.echo(Payload { body }).await.unwrap().into_inner().body }
        })
        .await;
    });
}
