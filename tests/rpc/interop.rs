//! libzmq's plain sockets as peers.

use futures::future::join_all;
use zestmq::rpc::{Client, Server};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{Place, both_flavours, frames};

use crate::*;

both_flavours!(
    rep_and_router_answer_a_client,
    req_and_dealer_call_a_server,
    a_killed_workers_job_goes_to_another
);

async fn rep_and_router_answer_a_client() {
    let libzmq = Libzmq::start();
    for socket_type in ["REP", "ROUTER"] {
        let (server, client) = (libzmq.socket(socket_type).await, Client::new());
        client.connect(server.bind("tcp://127.0.0.1:0").await).unwrap();
        let calls = start_all(&client, 0..50).await;
        for job in 0..50 {
            let request = server.recv().await;
            assert!(request.ends_with(&frames([job.to_string()])));
            assert_eq!(request.len(), if socket_type == "REP" { 1 } else { 4 });
            server.send(request).await;
        }
        assert_eq!(join_all(calls.into_iter().map(answer_of)).await, Vec::from_iter(0..50));
    }
}

async fn req_and_dealer_call_a_server() {
    let (libzmq, server) = (Libzmq::start(), Server::new());
    let endpoint = server.bind("tcp://127.0.0.1:0").await.unwrap();
    let [plain, correlated, dealer] =
        [libzmq.socket("REQ").await, libzmq.socket("REQ").await, libzmq.socket("DEALER").await];
    correlated.set("REQ_CORRELATE", 1).await;
    let asked =
        [(plain, frames(["0"])), (correlated, frames(["1"])), (dealer, frames(["id", "", "2"]))];
    let mut requests = Vec::new();
    for (job, (socket, message)) in asked.iter().enumerate() {
        // A ROUTER would turn away all but the first.
        socket.set("ROUTING_ID", "same").await;
        socket.connect(&endpoint).await;
        socket.send(message).await;
        requests.push(take(&server, job).await);
    }
    _ = tokio::join!(biased; server.drain(LONG), join_all(requests.into_iter().rev().map(echo)));
    for (socket, message) in asked {
        assert_eq!(socket.recv().await, message);
    }
}

async fn a_killed_workers_job_goes_to_another() {
    let place = Place::tcp();
    let client = work_queue(&place).await;
    client.set_attempts(3);
    let call = start(&client, 7).await;
    for survives in [false, false, true] {
        let process = Libzmq::start();
        let worker = process.socket("REP").await;
        worker.connect(&place).await;
        assert_eq!(worker.recv().await, frames(["7"]));
        if survives {
            worker.send(["7"]).await;
            return assert_eq!((answer_of(call).await, client.call_stats().repeated()), (7, 2));
        }
        process.kill();
    }
}
