//! Those who cannot go on are not woken, however many they are.

use std::future::poll_fn;

use futures::future::{join_all, try_join_all};
use tower::Service;
use zestmq::rpc::{Client, Server};
use zestmq::{Pub, Sub};
use zestmq_tests::options::clogged;
use zestmq_tests::polling::Parked;
use zestmq_tests::sockets::join;
use zestmq_tests::{Place, both_flavours, number, until};

both_flavours!(
    a_subscription_wakes_only_those_who_wait_for_it,
    subscription_churn_leaves_blocked_senders_asleep,
    a_free_place_wakes_one_caller,
    nodrop_senders_all_end_when_subscribers_stall_in_turn,
    a_send_to_two_subscribers_is_not_starved_by_sends_to_each,
);

fn woken<F: Future>(waiting: &[Parked<F>]) -> usize {
    waiting.iter().filter(|it| it.is_woken()).count()
}

async fn a_subscription_wakes_only_those_who_wait_for_it() {
    let (publisher, sub) = (Pub::new(), Sub::new());
    join(&publisher, &sub, &Place::tcp()).await;
    let mut waiting = Vec::new();
    for topic in 0..500 {
        waiting.push(Parked::new(publisher.wait_for_subscribers(format!("{topic:03}"), 1)).await);
    }
    sub.subscribe("live").unwrap();
    sub.subscribe("12").unwrap();
    until(|| publisher.topic_count() == 2).await;
    publisher.send("live").await.unwrap();
    sub.recv().await.unwrap();
    try_join_all(waiting.drain(120..130).map(Parked::finish)).await.unwrap();
    assert_eq!(woken(&waiting), 0);
}

async fn subscription_churn_leaves_blocked_senders_asleep() {
    let (publisher, sub) = (Pub::with_options(clogged()), Sub::with_options(clogged()));
    publisher.set_nodrop(true);
    sub.subscribe("a").unwrap();
    join(&publisher, &sub, &Place::inproc()).await;
    while publisher.try_send("a").is_ok() {}
    let mut waiting = Vec::new();
    for _ in 0..500 {
        waiting.push(Parked::new(publisher.send("a")).await);
    }
    for _ in 0..100 {
        sub.subscribe("b").unwrap();
        sub.unsubscribe("b").unwrap();
    }
    assert_eq!(woken(&waiting), 0);
    sub.unsubscribe("a").unwrap();
    try_join_all(waiting.into_iter().map(Parked::finish)).await.unwrap();
}

async fn a_free_place_wakes_one_caller() {
    let (client, server) = (Client::new(), Server::new());
    client.set_max_waiting(2);
    client.set_max_in_flight(1);
    client.connect(server.bind(Place::inproc()).await.unwrap()).unwrap();
    let _calls = join_all((0..3).map(|_| client.call("job").queued())).await;
    let mut waiting = Vec::new();
    for mut client in vec![client.clone(); 500] {
        waiting.push(
            Parked::new(poll_fn(move |cx| Service::<&str>::poll_ready(&mut client, cx))).await,
        );
    }
    server.next().await.unwrap().reply("done").await.unwrap();
    until(|| waiting[0].is_woken()).await;
    assert!(woken(&waiting) < 250);
    // The first never calls, so its place goes to the next.
    until(|| waiting[1].is_woken()).await;
}

async fn nodrop_senders_all_end_when_subscribers_stall_in_turn() {
    let (publisher, place) = (Pub::with_options(clogged()), Place::inproc());
    publisher.set_nodrop(true);
    publisher.bind(&place).await.unwrap();
    let subs = [(); 2].map(|()| Sub::with_options(clogged()));
    for sub in &subs {
        sub.subscribe("").unwrap();
        sub.connect(&place).unwrap();
    }
    for task in 0..4 {
        let publisher = publisher.clone();
        tokio::spawn(async move {
            for sent in 0..200 {
                publisher.send((task.to_string(), sent.to_string())).await.unwrap();
            }
        });
    }
    let mut next = [[0; 4]; 2];
    for _ in 0..800 {
        for (sub, next) in subs.iter().zip(&mut next) {
            let message = sub.recv().await.unwrap();
            assert_eq!(number(&message[1]), next[number(&message[0])]);
            next[number(&message[0])] += 1;
            tokio::task::yield_now().await;
        }
    }
}

async fn a_send_to_two_subscribers_is_not_starved_by_sends_to_each() {
    let publisher = Pub::with_options(clogged());
    publisher.set_nodrop(true);
    let (endpoint, topics) = (publisher.bind(Place::inproc()).await.unwrap(), ["a", "b"]);
    let subs = topics.map(|topic| {
        let sub = Sub::with_options(clogged());
        sub.subscribe(topic).and(sub.subscribe("news")).unwrap();
        sub.connect(&endpoint).unwrap();
        while publisher.try_send(topic).is_ok() {}
        sub
    });
    let waiting = Parked::new(publisher.send("news")).await;
    for (sub, topic) in subs.iter().zip(topics) {
        sub.try_recv().unwrap();
        while publisher.try_send(topic).is_ok() {}
    }
    assert_eq!(waiting.finish().await.unwrap().taken(), 2);
}
