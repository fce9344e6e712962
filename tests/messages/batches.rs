//! `send_many` and `recv_many`.

use std::pin::pin;

use zestmq::{Bytes, Message, Options, Pub, Pull, Push, Rep, Req, SendError, Sub};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{ANY_PORT, Place, both_flavours, number, numbered, payload};

both_flavours!(
    batches_keep_their_order_through_small_queues,
    libzmq_gets_each_message_of_a_batch,
    a_cancelled_send_leaves_what_it_did_not_send,
    a_refused_message_comes_back_and_the_rest_stay,
    a_rep_gets_one_request_at_a_time,
);

async fn batches_keep_their_order_through_small_queues() {
    let message = |number: usize| {
        Message::from((number.to_string(), payload([0, 200, 3000, 9001][number % 4])))
    };
    for place in Place::all() {
        let small = Options::default().send_hwm(70).recv_hwm(70);
        let (push, pull) = (Push::with_options(small.clone()), Pull::with_options(small));
        push.connect(pull.bind(&place).await.unwrap()).unwrap();
        let (mut unsent, mut received) = (Vec::from_iter((0..3000).map(message)), Vec::new());
        let receive = async {
            while received.len() < 3000 {
                let (before, count) =
                    (received.len(), pull.recv_many(&mut received, 50).await.unwrap());
                assert!((1..=50).contains(&count) && received.len() == before + count);
            }
        };
        tokio::join!(push.send_many(&mut unsent), receive).0.unwrap();
        assert!(unsent.is_empty() && received.iter().cloned().eq((0..3000).map(message)));
        assert!(
            received
                .iter()
                .all(|it| it[1].len() < 8192 || it[1].as_ptr().addr().is_multiple_of(16))
        );
        assert_eq!(pull.recv_many(&mut received, 0).await, Ok(0));
    }
}

async fn libzmq_gets_each_message_of_a_batch() {
    let (push, theirs) = (Push::new(), Libzmq::start().socket("PULL").await);
    push.connect(theirs.bind(ANY_PORT).await).unwrap();
    push.send_many(&mut Vec::from_iter((0..2500).map(|it| it.to_string()))).await.unwrap();
    assert_eq!(theirs.recv_many(2500).await, numbered(0..2500));
}

async fn a_cancelled_send_leaves_what_it_did_not_send() {
    let (push, pull, place) =
        (Push::with_options(Options::default().send_hwm(7)), Pull::new(), Place::inproc());
    push.connect(&place).unwrap();
    let mut batch = Vec::from_iter((0..10).map(|it| it.to_string()));
    assert!(futures::poll!(pin!(push.send_many(&mut batch))).is_pending());
    assert_eq!(batch, ["7", "8", "9"]);
    pull.bind(&place).await.unwrap();
    push.send_many(&mut batch).await.unwrap();
    let mut received = Vec::new();
    assert_eq!(pull.recv_many(&mut received, 99).await, Ok(10));
    assert!(received.iter().map(|message| number(&message[0])).eq(0..10));
}

async fn a_refused_message_comes_back_and_the_rest_stay() {
    let push = Push::with_options(Options::default().max_message_size(3));
    push.connect(Place::inproc()).unwrap();
    let mut batch = Vec::from(["a", "b", "too long", "c", "d"].map(Bytes::from));
    let refusal = push.send_many(&mut batch).await;
    assert!(
        matches!(refusal, Err(SendError::TooLarge(message, _)) if message == "too long".into())
    );
    assert_eq!((push.stats().queued().messages(), batch), (2, vec!["c".into(), "d".into()]));
}

async fn a_rep_gets_one_request_at_a_time() {
    let (rep, clients, place) = (Rep::new(), [Req::new(), Req::new()], Place::inproc());
    rep.bind(&place).await.unwrap();
    for client in &clients {
        client.connect(&place).unwrap();
        client.send("question").await.unwrap();
    }
    assert_eq!(rep.recv_many(&mut Vec::new(), 10).await, Ok(1));
}

/// The wait before a drop goes by the clock, which a busy machine would use up.
#[tokio::test(start_paused = true)]
async fn a_lossy_batch_lets_a_reader_on_its_thread_keep_up() {
    let (publisher, subscriber) = (Pub::new(), Sub::new());
    subscriber.subscribe("").unwrap();
    subscriber.connect(publisher.bind(Place::inproc()).await.unwrap()).unwrap();
    let mut batch = vec!["news"; 2500];
    let publish = async {
        publisher.send_many(&mut batch).await.unwrap();
        assert_eq!(publisher.stats().dropped().messages(), 0);
    };
    let read = async {
        for _ in 0..2500 {
            subscriber.recv().await.unwrap();
        }
    };
    tokio::join!(publish, read);
}
