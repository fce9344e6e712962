//! Many tasks that wait on one socket.

use futures::StreamExt;
use tokio::task::{spawn, yield_now};
use zestmq::{Dealer, Options, Pull, Push, RecvError, Rep, Req, Router};
use zestmq_tests::options::clogged;
use zestmq_tests::polling::Parked;
use zestmq_tests::sockets::{join, pipeline};
use zestmq_tests::{Place, both_flavours, frames, number, numbered, recv, until};

both_flavours!(
    a_waiting_sender_is_not_overtaken_for_long,
    senders_get_room_in_the_order_in_which_they_waited,
    a_cancelled_sender_passes_its_room_on,
    a_sender_that_waits_for_one_peer_does_not_hold_up_the_others,
    a_message_wakes_one_receiver_and_that_is_the_oldest,
    a_cancelled_receiver_passes_its_wake_up_on,
    an_abandoned_stream_takes_no_wake_up_from_a_receiver,
    an_abandoned_sink_keeps_no_room,
    a_sink_waits_for_a_first_endpoint,
    a_second_receiver_of_a_req_learns_that_the_reply_is_taken,
);

async fn a_waiting_sender_is_not_overtaken_for_long() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = pipeline(clogged().send_hwm(10), &place).await;
        let (streamer, large) = (push.clone(), vec![0; 100_000]);
        let streaming = spawn(async move { while streamer.send(&large).await.is_ok() {} });
        for _ in 0..10 {
            until(|| push.stats().queued().messages() == 10).await;
            // Slow to come back for its room, as a task on a busy worker is.
            let mut sending = Box::pin(push.send("patient"));
            if futures::poll!(&mut sending).is_pending() {
                yield_now().await;
                if futures::poll!(&mut sending).is_pending() {
                    for _ in 0..50 {
                        pull.recv().await.unwrap();
                    }
                    until(|| push.stats().queued().messages() >= 9).await;
                    // Nothing more is read, so this needs the room to have been kept.
                    sending.await.unwrap();
                }
            }
            while &pull.recv().await.unwrap()[0] != b"patient" {}
        }
        streaming.abort();
    }
}

async fn senders_get_room_in_the_order_in_which_they_waited() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = (Push::with_options(clogged()), Pull::new());
        push.connect(&place).unwrap();
        push.send("0").await.unwrap();
        let mut waiting = Vec::new();
        for number in 1..20 {
            waiting.push(Parked::new(push.send(number.to_string())).await.finish());
        }
        pull.bind(&place).await.unwrap();
        waiting.reverse();
        futures::future::try_join_all(waiting).await.unwrap();
        for expected in numbered(0..20) {
            assert_eq!(recv(&pull).await, expected);
        }
    }
}

async fn a_cancelled_sender_passes_its_room_on() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = (Push::with_options(clogged()), Pull::new());
        push.connect(&place).unwrap();
        push.send("0").await.unwrap();
        let first = Parked::new(push.send("cancelled")).await;
        let second = Parked::new(push.send("1")).await;
        pull.bind(&place).await.unwrap();
        assert_eq!(recv(&pull).await, frames(["0"]));
        until(|| first.is_woken() && push.stats().queued().messages() == 0).await;
        drop(first);
        second.finish().await.unwrap();
        assert_eq!(recv(&pull).await, frames(["1"]));
    }
}

async fn a_sender_that_waits_for_one_peer_does_not_hold_up_the_others() {
    for place in Place::tcp_and_inproc() {
        let (router, reader) = (Router::with_options(clogged()), Dealer::new());
        router.set_mandatory(true);
        router.connect_as(Place::inproc(), "absent").unwrap();
        reader.set_routing_id("reader").unwrap();
        join(&router, &reader, &place).await;
        router.send(("absent", "queued")).await.unwrap();
        let waiting = Parked::new(router.send(("absent", "waiting"))).await;
        for sent in 0..100 {
            router.send(("reader", sent.to_string())).await.unwrap();
            assert_eq!(number(&reader.recv().await.unwrap()[0]), sent);
        }
        assert!(!waiting.is_woken());
    }
}

async fn a_message_wakes_one_receiver_and_that_is_the_oldest() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = pipeline(Options::default(), &place).await;
        let mut waiting = std::collections::VecDeque::new();
        for _ in 0..10_000 {
            waiting.push_back(Parked::new(pull.recv()).await);
        }
        for batch in [1, 1, 5] {
            (0..batch).for_each(|_| push.try_send("job").unwrap());
            for receiver in Vec::from_iter(waiting.drain(..batch)) {
                receiver.finish().await.unwrap();
            }
            assert_eq!(waiting.iter().filter(|receiver| receiver.is_woken()).count(), 0);
        }
    }
}

async fn a_cancelled_receiver_passes_its_wake_up_on() {
    for place in Place::tcp_and_inproc() {
        let (push, pull) = pipeline(Options::default(), &place).await;
        let (first, second) = (Parked::new(pull.recv()).await, Parked::new(pull.recv()).await);
        push.send("job").await.unwrap();
        until(|| first.is_woken()).await;
        drop(first);
        second.finish().await.unwrap();
    }
}

async fn an_abandoned_stream_takes_no_wake_up_from_a_receiver() {
    let (push, pull) = pipeline(Options::default(), &Place::inproc()).await;
    let mut stream = pull.clone();
    drop(Parked::new(stream.next()).await);
    let receiver = Parked::new(pull.recv()).await;
    push.send("job").await.unwrap();
    receiver.finish().await.unwrap();
}

async fn an_abandoned_sink_keeps_no_room() {
    for place in Place::tcp_and_inproc() {
        let (mut push, pull) = (Push::with_options(clogged()), Pull::new());
        push.connect(&place).unwrap();
        push.try_send("0").unwrap();
        drop(Parked::new(futures::SinkExt::send(&mut push, "1".into())).await);
        pull.bind(&place).await.unwrap();
        assert_eq!([recv(&pull).await, recv(&pull).await], [frames(["0"]), frames(["1"])]);
        push.send("2").await.unwrap();
        assert_eq!(recv(&pull).await, frames(["2"]));
    }
}

async fn a_sink_waits_for_a_first_endpoint() {
    let (push, pull) = (Push::new(), Pull::new());
    let mut sink = push.clone();
    let sending = Parked::new(futures::SinkExt::send(&mut sink, "job".into())).await;
    join(&pull, &push, &Place::tcp()).await;
    sending.finish().await.unwrap();
    assert_eq!(recv(&pull).await, frames(["job"]));
}

async fn a_second_receiver_of_a_req_learns_that_the_reply_is_taken() {
    let (req, rep) = (Req::new(), Rep::new());
    join(&rep, &req, &Place::inproc()).await;
    req.send("question").await.unwrap();
    let (first, second) = (Parked::new(req.recv()).await, Parked::new(req.recv()).await);
    rep.send(rep.recv().await.unwrap()).await.unwrap();
    first.finish().await.unwrap();
    assert_eq!(second.finish().await, Err(RecvError::OutOfTurn));
}
