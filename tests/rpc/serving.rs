//! What a server takes, and what becomes of its replies.

use futures::FutureExt;
use futures::future::join_all;
use zestmq::rpc::{Client, ReplyError, Server};
use zestmq::security::{AllowKeys, SecretKey, Security};
use zestmq::{Dealer, DiscardReason, Message, Options, Req};
use zestmq_tests::{Place, both_flavours, number, payload, until};

use crate::*;

both_flavours!(
    a_request_names_its_peer_and_user,
    the_limit_in_hand_leaves_requests_unread,
    a_client_that_does_not_read_loses_no_reply_and_stalls_nobody,
    a_reply_never_reaches_a_later_connection,
    requests_with_no_envelope_or_no_client_are_counted,
);

async fn a_request_names_its_peer_and_user() {
    let (server_key, client_key) = (SecretKey::generate(), SecretKey::generate());
    let (known, user) = (server_key.public_key(), client_key.public_key());
    let secured = |security| Options::default().security(security);
    let allowed = AllowKeys::new([user]);
    let server = Server::with_options(secured(Security::curve_server(server_key, allowed)));
    let client = Client::with_options(secured(Security::curve_client(known, client_key)));
    client.connect(server.bind("tcp://127.0.0.1:0").await.unwrap()).unwrap();
    let (call, request) = (start(&client, 1).await, take(&server, 1).await);
    assert_eq!(request.user_id(), Some(&*user.to_string()));
    assert_eq!(server.peer(request.peer()).unwrap().user_id(), request.user_id());
    echo(request).await;
    assert_eq!(answer_of(call).await, 1);
}

async fn the_limit_in_hand_leaves_requests_unread() {
    let place = Place::tcp();
    let (client, server) = pair(&place).await;
    server.set_max_in_hand(2);
    let _calls = start_all(&client, 0..5).await;
    let (first, second) = (take(&server, 0).await, take(&server, 1).await);
    until(|| server.stats().unread().messages() == 3).await;
    assert!(server.next().now_or_never().is_none());
    let takers = [server.clone(), server.clone()];
    let takers = takers.map(|server| tokio::spawn(async move { server.next().await.unwrap() }));
    tokio::task::yield_now().await;
    drop(first);
    assert!(matches!(second.reply(Message::new()).await, Err(ReplyError::Send(_))));
    let _held = join_all(takers).await;
    let stats = server.request_stats();
    assert_eq!((stats.taken(), stats.unanswered(), stats.in_hand()), (4, 2, 2));
    tokio::join!(biased; take(&server, 4), async { server.set_max_in_hand(3) })
        .0
        .reply("")
        .await
        .unwrap();
}

async fn a_client_that_does_not_read_loses_no_reply_and_stalls_nobody() {
    const COUNT: usize = 600;
    for place in Place::all() {
        let (client, server) = pair(&place).await;
        server.update_options(|options| options.send_hwm(5));
        let slow = Dealer::with_options(Options::default().recv_hwm(1));
        slow.connect(&place).unwrap();
        for job in 0..COUNT {
            slow.send(["", &job.to_string()]).await.unwrap();
        }
        // More are in hand than its queue holds.
        let held = take_all(&server, 0..20).await;
        let answer = |request: &Message| [request[0].to_vec(), payload(100_000)];
        for request in held {
            let answer = answer(&request);
            request.reply(answer).await.unwrap();
        }
        let serving = server.clone();
        tokio::spawn(async move {
            while let Some(request) = serving.next().await {
                let answer = answer(&request);
                request.reply(answer).await.unwrap();
            }
        });
        for job in 0..COUNT {
            assert_eq!(answer_of(start(&client, job).await).await, job);
        }
        assert!(server.stats().queued().messages() <= 25);
        assert!(server.request_stats().taken() < 2 * COUNT as u64);
        for job in 0..COUNT {
            assert_eq!(number(&slow.recv().await.unwrap()[1]), job);
        }
        assert_eq!(server.stats().dropped().messages(), 0);
    }
}

async fn a_reply_never_reaches_a_later_connection() {
    let (server, place) = (Server::new(), Place::tcp());
    server.connect(&place).unwrap();
    let mut asked = Vec::new();
    for job in 0..2 {
        asked.iter().for_each(|(req, _): &(Req, _)| req.unbind(&place).unwrap());
        let req = Req::new();
        req.bind(&place).await.unwrap();
        req.send(job.to_string()).await.unwrap();
        asked.push((req, take(&server, job).await));
    }
    let ((req, request), (_, stale)) = (asked.pop().unwrap(), asked.pop().unwrap());
    assert_eq!(stale.peer(), request.peer());
    assert_eq!(stale.reply("0").await, Err(ReplyError::ClientLeft));
    echo(request).await;
    assert_eq!(number(&req.recv().await.unwrap()[0]), 1);
    assert_eq!((server.stats().dropped().messages(), server.request_stats().unanswered()), (1, 1));
}

async fn requests_with_no_envelope_or_no_client_are_counted() {
    let (server, leaver, stayer) = (Server::new(), Dealer::new(), Dealer::new());
    let endpoint = server.bind("tcp://127.0.0.1:0").await.unwrap();
    leaver.connect(&endpoint).unwrap();
    leaver.send(["", "0"]).await.unwrap();
    _ = leaver.close().await;
    until(|| server.stats().discarded_for(DiscardReason::Closed).messages() == 1).await;
    stayer.connect(&endpoint).unwrap();
    let hops = [payload(3), payload(300), payload(9000)];
    let enveloped = Message::from_iter(hops.iter().map(Vec::as_slice).chain([&b""[..], b"1"]));
    for message in ["bare".into(), ["last", ""].into(), "".into(), enveloped.clone()] {
        stayer.send(message).await.unwrap();
    }
    echo(take(&server, 1).await).await;
    assert_eq!(stayer.recv().await.unwrap(), enveloped);
    assert_eq!(server.stats().discarded_for(DiscardReason::Unwanted).messages(), 3);
}
