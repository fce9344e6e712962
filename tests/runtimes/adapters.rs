//! Sockets as `Stream` and `Sink`.

use futures::{SinkExt, StreamExt};
use zestmq::{Options, Pull, Push, Rep, SendError};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::sockets::peer_of;
use zestmq_tests::{both_flavours, frames, numbered};

both_flavours!(
    a_stream_forwards_into_a_sink,
    a_rep_stream_yields_after_each_reply,
    closing_ends_the_stream_and_fails_the_sink,
);

async fn a_stream_forwards_into_a_sink() {
    let libzmq = Libzmq::start();
    let (pull, push) = (Pull::new(), Push::with_options(Options::default().send_hwm(1)));
    let source = peer_of(&pull, &libzmq, "PUSH").await;
    let sink = peer_of(&push, &libzmq, "PULL").await;
    let forwarding = tokio::spawn(pull.take(3000).map(Ok).forward(push));
    let (_, received) = tokio::join!(source.send_all(numbered(0..3000)), sink.recv_many(3000));
    assert_eq!(received, numbered(0..3000));
    forwarding.await.unwrap().unwrap();
}

async fn a_rep_stream_yields_after_each_reply() {
    let rep = Rep::new();
    let dealer = peer_of(&rep, &Libzmq::start(), "DEALER").await;
    let requests = ["a", "b", "c"].map(|body| frames(["", body]));
    dealer.send_all(requests.clone()).await;
    rep.clone().take(3).map(Ok).forward(rep.clone()).await.unwrap();
    assert_eq!(dealer.recv_many(3).await, requests);
}

async fn closing_ends_the_stream_and_fails_the_sink() {
    let (pull, push) = (Pull::new(), Push::new());
    let (mut stream, mut sink) = (pull.clone(), push.clone());
    let (next, sent, ..) = tokio::join!(
        biased;
        stream.next(),
        SinkExt::send(&mut sink, "unsent".into()),
        pull.close(),
        push.close(),
    );
    assert_eq!((next, sent), (None, Err(SendError::Closed("unsent".into()))));
}
