//! `zestmq::rpc`: calls, servers, and jobs that outlive their workers.

mod calls;
mod deadlines;
mod draining;
mod errors;
mod failures;
mod false_peers;
mod hanging;
mod interop;
mod model;
mod serving;
mod streams;
mod typed;

use std::time::Duration;

use futures::{StreamExt, stream};
use zestmq::rpc::{CallError, CallErrorKind, Client, Outcome, PendingCall, Request, Server};
use zestmq_tests::{Place, number};

const BRIEF: Duration = Duration::from_millis(20);
const LONG: Duration = Duration::from_secs(3600);

async fn pair(place: &Place) -> (Client, Server) {
    let (client, server) = (Client::new(), Server::new());
    server.bind(place).await.unwrap();
    client.connect(place).unwrap();
    client.wait_for_peers(1).await.unwrap();
    (client, server)
}

/// Adds a server to a client that has bound `place`.
async fn worker(client: &Client, place: &Place) -> Server {
    let (server, before) = (Server::new(), client.peers().len());
    server.connect(place).unwrap();
    client.wait_for_peers(before + 1).await.unwrap();
    server
}

async fn work_queue(place: &Place) -> Client {
    let client = Client::new();
    client.set_max_in_flight(1);
    client.bind(place).await.unwrap();
    client
}

async fn start(client: &Client, job: usize) -> PendingCall {
    client.call(job.to_string()).queued().await
}

async fn take(server: &Server, job: usize) -> Request {
    let request = server.next().await.unwrap();
    assert_eq!(number(&request[0]), job);
    request
}

async fn start_all(client: &Client, jobs: impl IntoIterator<Item = usize>) -> Vec<PendingCall> {
    stream::iter(jobs).then(|job| start(client, job)).collect().await
}

async fn take_all(server: &Server, jobs: impl IntoIterator<Item = usize>) -> Vec<Request> {
    stream::iter(jobs).then(|job| take(server, job)).collect().await
}

async fn echo(request: Request) {
    let answer = zestmq::Message::clone(&request);
    request.reply(answer).await.unwrap();
}

async fn answer_of(call: PendingCall) -> usize {
    number(&call.await.unwrap()[0])
}

fn told(error: &CallError) -> (CallErrorKind, Outcome, u32) {
    (error.kind(), error.outcome(), error.attempts())
}
