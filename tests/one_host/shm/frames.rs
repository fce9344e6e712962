//! Which frames are shared, and that nothing else about them changes.

use futures::SinkExt;
use zestmq::{
    Bytes, Dealer, Limit, Message, Options, Proxy, Pub, Pull, Push, Rep, Req, Router, Sub,
};
use zestmq_tests::events::disconnected;
use zestmq_tests::{KIB, MIB, Place, both_flavours, until};

use super::{filled, home, join, pipeline};

both_flavours!(
    large_frames_are_shared_and_all_keep_their_order,
    every_way_to_send_shares,
    requests_and_replies_are_shared,
    subscribers_read_one_copy,
    a_loan_is_read_where_it_was_written,
    a_loan_that_is_only_borrowed_from_is_copied,
    a_loan_is_zeroed_unless_asked_otherwise,
    a_stalled_receiver_holds_back_its_sender,
    limits_count_shared_frames,
);

async fn large_frames_are_shared_and_all_keep_their_order() {
    let (push, pull, _place) = pipeline(Options::default().max_shared_memory(0)).await;
    let mut random = fastrand::Rng::with_seed(13);
    let sizes = [8, 300, 9 * KIB, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1, 700 * KIB, 3 * MIB];
    let mut shape = || Vec::from_iter((0..random.usize(1..5)).map(|_| sizes[random.usize(..8)]));
    let shapes = Vec::from_iter((0..300).map(|_| shape()));
    let message =
        |number: usize| Vec::from_iter(shapes[number].iter().map(|&size| filled(number, size)));
    let send = async {
        for number in 0..shapes.len() {
            push.send(message(number)).await.unwrap();
        }
    };
    let receive = async {
        for number in 0..shapes.len() {
            let received = pull.recv().await.unwrap();
            assert!(received.frames().eq(message(number)), "message {number}");
            assert!(
                received.frames().all(|frame| home(frame).is_some() == (frame.len() >= 64 * KIB))
            );
            assert_eq!(received.property("X-Zestmq-Shm"), None);
        }
    };
    tokio::join!(send, receive);
    push.flush().await.unwrap();
    let (sent, received) = (push.stats().sent(), pull.stats().received());
    assert_eq!(
        (sent.messages(), sent.bytes()),
        (300, shapes.concat().iter().sum::<usize>() as u64)
    );
    assert_eq!(sent, received);
}

async fn every_way_to_send_shares() {
    let (mut push, pull, _place) = pipeline(Options::default()).await;
    let body = Bytes::from(filled(1, MIB));
    Push::send(&push, &body[..]).await.unwrap();
    push.try_send(Message::from(&body)).unwrap();
    push.reserve().await.unwrap().send([&body]).unwrap();
    push.send_many(&mut vec![Message::from(&body); 2]).await.unwrap();
    push.feed(Message::from(&body)).await.unwrap();
    SinkExt::flush(&mut push).await.unwrap();

    let (source, frontend) = (Push::new(), Pull::new());
    source.connect(frontend.bind(Place::inproc()).await.unwrap()).unwrap();
    let proxy = Proxy::new(&frontend, &push);
    tokio::spawn(async move { proxy.run().await });
    source.try_send(&body).unwrap();
    for way in 0..7 {
        let message = pull.recv().await.unwrap();
        assert!(message[0] == body && home(&message[0]).is_some(), "way {way}");
    }
}

async fn requests_and_replies_are_shared() {
    let (req, rep, dealer, router) = (Req::new(), Rep::new(), Dealer::new(), Router::new());
    let _places = (join(&rep, &req).await, join(&router, &dealer).await);
    for number in 0..20 {
        let body = filled(number, MIB);
        let serve = async { rep.send(rep.recv().await.unwrap()).await.unwrap() };
        let (reply, ()) = tokio::join!(req.request(&body), serve);
        dealer.send(("", &body)).await.unwrap();
        router.send(router.recv().await.unwrap()).await.unwrap();
        let (reply, echo) = (reply.unwrap(), dealer.recv().await.unwrap());
        for frame in [&reply[0], &echo[1]] {
            assert!(frame == body && home(frame).is_some());
        }
    }
}

async fn subscribers_read_one_copy() {
    let (publisher, subscribers, place) = (Pub::new(), [(); 3].map(|()| Sub::new()), Place::shm());
    publisher.bind(&place).await.unwrap();
    for subscriber in &subscribers {
        subscriber.subscribe("camera").unwrap();
        subscriber.connect(&place).unwrap();
    }
    publisher.wait_for_subscribers("camera", 3).await.unwrap();
    publisher.publish("camera", filled(7, 6_000_000)).await.unwrap();
    let mut homes = Vec::new();
    for subscriber in &subscribers {
        let message = subscriber.recv().await.unwrap();
        assert!(message[1] == filled(7, 6_000_000));
        homes.push(home(&message[1]).unwrap());
    }
    assert_eq!(homes, [homes[0]; 3]);
}

async fn a_loan_is_read_where_it_was_written() {
    let (push, pull, _place) = pipeline(Options::default()).await;
    for size in [8, 64 * KIB, MIB + 3] {
        let mut loan = push.loan(size);
        loan.copy_from_slice(&filled(size, size));
        let written = home(&loan);
        push.send(("header", loan)).await.unwrap();
        let message = pull.recv().await.unwrap();
        assert!(message[1] == filled(size, size));
        assert_eq!((home(&message[1]), written.is_some()), (written, size > 8));
    }
    assert_eq!(home(&Push::new().loan(MIB)), None);
}

async fn a_loan_is_zeroed_unless_asked_otherwise() {
    let (push, _pull, _place) = pipeline(Options::default()).await;
    for size in [8, 32 * KIB, MIB] {
        push.loan(size).fill(7);
        assert!(push.loan(size)[..] == vec![0; size]);
    }
    push.loan(MIB).fill(7);
    assert!(push.loan_unzeroed(MIB)[..] == vec![7; MIB]);
}

async fn a_loan_that_is_only_borrowed_from_is_copied() {
    let (push, pull, _place) = pipeline(Options::default()).await;
    let mut loan = push.loan(MIB);
    loan.fill(1);
    push.send(&loan[..]).await.unwrap();
    let message = pull.recv().await.unwrap();
    loan.fill(2);
    assert!(message[0] == vec![1; MIB]);
}

/// References are small, so with no padding the kernel would take hundreds, and with its usual
/// buffer dozens.
async fn a_stalled_receiver_holds_back_its_sender() {
    let (push, pull, _place) = pipeline(Options::default().send_hwm(2).recv_hwm(2)).await;
    let mut sent = 0;
    while push.try_send(filled(sent, MIB)).is_ok() {
        sent += 1;
        assert!(sent < 20);
        tokio::task::yield_now().await;
    }
    for number in 0..sent {
        let message = pull.recv().await.unwrap();
        assert!(message[0] == filled(number, MIB) && home(&message[0]).is_some());
    }
    until(|| push.stats().sent().messages() == sent as u64).await;
}

async fn limits_count_shared_frames() {
    let (push, pull) = (Push::new(), Pull::with_options(Options::default().max_message_size(MIB)));
    let mut events = pull.events();
    let _place = join(&pull, &push).await;
    push.send([filled(1, 600 * KIB), filled(2, 600 * KIB)]).await.unwrap();
    assert!(
        disconnected(&mut events)
            .await
            .to_string()
            .contains(&Limit::MessageSize(MIB as u64).to_string())
    );
    assert_eq!(pull.stats().received().messages(), 0);
}
