//! Calls with many replies.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use futures::FutureExt;
use zestmq::blocking::WaitError;
use zestmq::rpc::{CallErrorKind, Failure, Outcome, Replies, ReplyError, blocking};
use zestmq::{Message, Options};
use zestmq_tests::relay::{Direction, Fault, Relay};
use zestmq_tests::{both_flavours, payload, until, within_deadline};

use crate::*;

both_flavours!(
    replies_come_whole_and_in_order,
    an_end_differs_from_each_kind_of_failure,
    a_stream_that_is_not_read_stalls_only_itself,
    unread_streams_count_against_their_own_client,
    a_stream_stays_with_its_server_and_is_never_repeated,
    a_stream_outlives_cuts,
    a_stream_fails_rather_than_have_a_gap,
);

fn item(index: usize) -> Message {
    [
        index.to_string().into_bytes(),
        vec![],
        payload([3, 200, 9000, 700_000][index % 97 % 50 % 4] >> (index % 13)),
    ]
    .into()
}

async fn send_all(request: Request, count: usize) {
    for index in 0..count {
        request.send(item(index)).await.unwrap();
    }
    request.end().await.unwrap();
}

async fn expect(replies: &mut Replies, indices: std::ops::Range<usize>) {
    for index in indices {
        assert!(replies.next().await.unwrap().unwrap() == item(index), "reply {index}");
    }
}

async fn replies_come_whole_and_in_order() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        let mut streams = [0, 1, 2].map(|job| client.call(job.to_string()).stream());
        for request in take_all(&server, 0..3).await {
            tokio::spawn(send_all(request, 1000));
        }
        for replies in streams.iter_mut().rev() {
            expect(replies, 0..1000).await;
            assert!(replies.next().await.is_none() && replies.next().await.is_none());
        }
        assert_eq!((client.call_stats().answered(), server.request_stats().answered()), (3, 3));
    }
}

async fn an_end_differs_from_each_kind_of_failure() {
    let (client, server) = pair(&Place::tcp()).await;
    let endings = [
        None,
        Some(CallErrorKind::Failed),
        Some(CallErrorKind::Dropped),
        Some(CallErrorKind::Lost),
    ];
    for ending in endings {
        let (mut replies, request) =
            (client.call("0").attempts(2).stream(), take(&server, 0).await);
        request.send(item(0)).await.unwrap();
        match ending {
            None => request.reply(item(1)).await.unwrap(),
            Some(CallErrorKind::Failed) => request.fail(Failure::new(1, "no")).await.unwrap(),
            Some(CallErrorKind::Dropped) => drop(request),
            Some(_) => _ = server.close().await,
        }
        expect(&mut replies, 0..1 + usize::from(ending.is_none())).await;
        assert_eq!(replies.next().await.map(|it| it.unwrap_err().kind()), ending);
        assert!(replies.next().await.is_none());
    }
    let (client, server) = pair(&Place::tcp()).await;
    let (call, request) = (start(&client, 1).await, take(&server, 1).await);
    assert_eq!(request.end().await, Err(ReplyError::NotAStream));
    assert!(call.await.unwrap_err().to_string().contains("did not ask for a stream"));
}

async fn a_stream_that_is_not_read_stalls_only_itself() {
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        let (mut replies, request) = (client.call("0").stream(), take(&server, 0).await);
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&sent);
        let handler = tokio::spawn(async move {
            loop {
                if let Err(error) = request.send(payload(1000)).await {
                    return error;
                }
                counter.fetch_add(1, Relaxed);
            }
        });
        until(|| sent.load(Relaxed) >= 500).await;
        for job in 1..200 {
            let call = start(&client, job).await;
            echo(take(&server, job).await).await;
            assert_eq!(answer_of(call).await, job);
        }
        assert!(sent.load(Relaxed) < 550);
        for _ in 0..2000 {
            assert_eq!(replies.next().await.unwrap().unwrap().peer(), replies.server());
        }
        drop(replies);
        assert_eq!(handler.await.unwrap(), ReplyError::Cancelled);
        until(|| client.call_stats().abandoned() == 0).await;
    }
}

async fn unread_streams_count_against_their_own_client() {
    let flood = |request: Request| {
        tokio::spawn(async move { while request.send(payload(100_000)).await.is_ok() {} })
    };
    for place in Place::all() {
        let ((client, server), other) = (pair(&place).await, Client::new());
        server.set_max_in_hand(2);
        other.connect(&place).unwrap();
        let [first, _second, _third, _fourth] =
            [0, 1, 2, 3].map(|job| client.call(job.to_string()).stream());
        let held = take_all(&server, 0..2).await;
        let call = start(&other, 9).await;
        until(|| server.stats().unread().messages() == 3).await;
        assert!(server.next().now_or_never().is_none());

        for request in &held {
            // One large reply uses all the credit. A send may yield once before it finds that out.
            request.send(payload(600_000)).await.unwrap();
            let mut more = std::pin::pin!(request.send("more"));
            for _ in 0..3 {
                assert!(futures::poll!(&mut more).is_pending());
                tokio::task::yield_now().await;
            }
        }
        held.into_iter().for_each(|request| drop(flood(request)));
        echo(take(&server, 9).await).await;
        assert_eq!(answer_of(call).await, 9);
        assert!(server.next().now_or_never().is_none());

        flood(tokio::join!(biased; take(&server, 2), async { drop(first) }).0);
        flood(tokio::join!(biased; take(&server, 3), async { server.set_max_in_hand(3) }).0);
        _ = client.close().await;
        until(|| server.request_stats().in_hand() == 0).await;
        let _calls = start_all(&other, 0..4).await;
        let _held = take_all(&server, 0..3).await;
        assert!(server.next().now_or_never().is_none());
    }
}

async fn a_stream_stays_with_its_server_and_is_never_repeated() {
    let (client, place) = (Client::new(), Place::tcp());
    client.set_attempts(5);
    client.bind(&place).await.unwrap();
    let first = worker(&client, &place).await;
    let (mut replies, request) = (client.call("0").stream(), take(&first, 0).await);
    let second = worker(&client, &place).await;
    assert!(first.drain(LONG).now_or_never().is_none());
    let sending = async {
        for index in 0..300 {
            request.send(item(index)).await.unwrap();
        }
    };
    tokio::join!(sending, expect(&mut replies, 0..300));
    first.disconnect_peer(request.peer());
    assert_eq!(
        told(&replies.next().await.unwrap().unwrap_err()),
        (CallErrorKind::Lost, Outcome::Unknown, 1)
    );
    assert_eq!(second.stats().received().messages(), 0);
}

async fn relayed(options: Options) -> (Client, Server, Relay) {
    let client = Client::with_options(Options::default().redial_interval(Duration::from_millis(1)));
    let server = Server::with_options(options);
    let relay = Relay::to(server.bind("tcp://127.0.0.1:0").await.unwrap()).await;
    client.connect(relay.endpoint()).unwrap();
    (client, server, relay)
}

async fn a_stream_outlives_cuts() {
    let (client, server, relay) = relayed(Options::default()).await;
    let mut replies = client.call("0").stream();
    tokio::spawn(send_all(take(&server, 0).await, 1000));
    for part in 0..5 {
        expect(&mut replies, 200 * part..200 * (part + 1)).await;
        relay.cut();
    }
    assert!(replies.next().await.is_none());
}

async fn a_stream_fails_rather_than_have_a_gap() {
    let (client, server, relay) = relayed(Options::default().max_unconfirmed(1)).await;
    let (mut replies, request) = (client.call("0").stream(), take(&server, 0).await);
    relay.set(Direction::FromTarget, Fault::Discard);
    request.send(payload(100_000)).await.unwrap();
    until(|| server.stats().sent().bytes() > 100_000).await;
    relay.cut_and_mend();
    _ = request.end().await;
    assert_eq!(replies.next().await.unwrap().unwrap_err().kind(), CallErrorKind::Lost);
}

#[test]
fn threads_stream_fail_and_cancel() {
    within_deadline(|| {
        let (client, server) = (blocking::Client::new(), blocking::Server::new());
        client.set_timeout(BRIEF);
        assert_eq!(client.call("early").unwrap_err().kind(), CallErrorKind::NoServer);
        client.connect(server.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
        client.set_timeout(None);
        let serving = thread::spawn(move || {
            let request = server.next().unwrap();
            (0..500).for_each(|index| request.send(item(index)).unwrap());
            request.end().unwrap();
            server.next().unwrap().fail(Failure::new(2, "no")).unwrap();
            let request = server.next().unwrap();
            assert!(!request.wait_for_cancellation(BRIEF) && request.time_left().is_some());
            request.send("only").unwrap();
            assert!(request.wait_for_cancellation(LONG));
        });
        assert!(client.stream("all").map(Result::unwrap).eq((0..500).map(item)));
        assert_eq!(client.call("x").unwrap_err().failure().unwrap().code(), 2);
        let mut replies = client.stream_timeout("one", LONG);
        assert_eq!(&replies.next().unwrap().unwrap()[0], b"only");
        assert_eq!(replies.next_timeout(BRIEF).unwrap_err(), WaitError::TimedOut);
        drop(replies);
        serving.join().unwrap();
    });
}
