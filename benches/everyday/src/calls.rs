//! The roles that ask and answer, with `rpc` or with REQ and REP.

use std::time::Instant;

use tokio::spawn;
use zestmq::rpc::{Client, Server};
use zestmq::{Message, Rep, Req};

use crate::meter::{Meter, report_laps};
use crate::workload::{Workload, flag};

pub async fn serve(work: &Workload) {
    let (server, spawns) = (Server::new(), flag("spawn"));
    server.bind(&work.endpoint).await.unwrap();
    while let Some(request) = server.next().await {
        let answer = Message::clone(&request);
        if spawns {
            spawn(request.reply(answer));
        } else {
            request.reply(answer).await.unwrap();
        }
    }
}

/// Each of WIDTH tasks makes one call after another.
pub fn call(work: &'static Workload) {
    let (client, meter) = (Client::new(), Meter::new(work.count));
    client.connect(&work.endpoint).unwrap();
    for task in 0..work.width {
        let (client, mut buffer) = (client.clone(), vec![0; work.size]);
        spawn(async move {
            for number in (task..).step_by(work.width as usize) {
                let reply = client.call(work.write(number, &mut buffer)).await.unwrap();
                assert_eq!(work.read(&reply), number);
                meter.record();
            }
        });
    }
}

pub async fn reply(work: &Workload) {
    let socket = Rep::new();
    socket.bind(&work.endpoint).await.unwrap();
    loop {
        socket.send(socket.recv().await.unwrap()).await.unwrap();
    }
}

pub async fn time_round_trips(work: &Workload) {
    let (client, req, is_rpc) = (Client::new(), Req::new(), flag("rpc"));
    if is_rpc { client.connect(&work.endpoint) } else { req.connect(&work.endpoint) }.unwrap();
    let (mut buffer, mut laps) = (vec![0; work.size], Vec::new());
    for number in 0..work.count {
        if let Some(pause) = work.pause {
            tokio::time::sleep(pause).await;
        }
        let (start, body) = (Instant::now(), work.write(number, &mut buffer));
        let reply = if is_rpc {
            client.call(body).await.unwrap()
        } else {
            req.send(body).await.unwrap();
            req.recv().await.unwrap()
        };
        assert_eq!(work.read(&reply), number);
        laps.push(start.elapsed());
    }
    report_laps(laps);
}

/// Answers one call with COUNT replies.
pub async fn stream(work: &Workload) {
    let (server, mut buffer) = (Server::new(), vec![0; work.size]);
    server.bind(&work.endpoint).await.unwrap();
    while let Some(request) = server.next().await {
        for number in 0..work.count {
            request.send(work.write(number, &mut buffer)).await.unwrap();
        }
        _ = request.end().await;
    }
}

pub async fn follow(work: &Workload) {
    let (client, meter) = (Client::new(), Meter::new(work.count));
    client.connect(&work.endpoint).unwrap();
    let mut replies = client.call("count").stream();
    for number in 0.. {
        assert_eq!(work.read(&replies.next().await.unwrap().unwrap()), number);
        meter.record();
    }
}
