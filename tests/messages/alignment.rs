//! Large frames can be read in place.

use zestmq::{Bytes, Message, Options, Pull, Push, Rep, Req};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::options::curve_pair;
use zestmq_tests::{ANY_PORT, Frames, Place, both_flavours, frames, payload};

both_flavours!(
    large_frames_are_aligned_on_every_transport,
    so_are_those_from_libzmq,
    so_are_replies_to_requests,
    an_aligned_frame_crosses_inproc_uncopied,
);

/// Odd sizes, so that each frame follows the one before at another offset.
fn messages() -> Vec<Frames> {
    let sizes = [8192, 3, 8193, 20_001, 65_535, 65_537, 65_537, 100, 300_003, 1_000_001, 9001];
    let alone = sizes.map(|size| vec![payload(size)]);
    let with_topic = sizes.map(|size| vec![payload(5), payload(size)]);
    [&alone[..], &with_topic, &[sizes.map(payload).to_vec()]].concat()
}

fn misaligned(frame: &[u8]) -> Bytes {
    Bytes::from([&[0], frame].concat()).slice(1..)
}

#[track_caller]
fn check(message: Message, expected: &Frames) {
    assert!(frames(&message) == *expected);
    for frame in message.into_iter().filter(|frame| frame.len() >= 8192) {
        assert_eq!(frame.as_ptr().addr() % 16, 0, "{} bytes", frame.len());
    }
}

async fn large_frames_are_aligned_on_every_transport() {
    for [server, client] in [Default::default(), curve_pair()] {
        for place in Place::all() {
            let pull = Pull::with_options(Options::default().security(server.clone()));
            let push = Push::with_options(Options::default().security(client.clone()));
            push.connect(pull.bind(&place).await.unwrap()).unwrap();
            for message in messages() {
                push.send(Message::from_iter(message.iter().map(|it| misaligned(it))))
                    .await
                    .unwrap();
            }
            for expected in messages() {
                check(pull.recv().await.unwrap(), &expected);
            }
        }
    }
}

async fn so_are_those_from_libzmq() {
    let (pull, push) = (Pull::new(), Libzmq::start().socket("PUSH").await);
    push.connect(pull.bind(ANY_PORT).await.unwrap()).await;
    push.send_all(messages()).await;
    for expected in messages() {
        check(pull.recv().await.unwrap(), &expected);
    }
}

async fn so_are_replies_to_requests() {
    let (req, rep) = (Req::new(), Rep::new());
    req.connect(rep.bind(Place::inproc()).await.unwrap()).unwrap();
    let (reply, _) = tokio::join!(req.request("?"), async {
        rep.recv().await.unwrap();
        rep.send(misaligned(&payload(9000))).await.unwrap();
    });
    check(reply.unwrap(), &vec![payload(9000)]);
}

async fn an_aligned_frame_crosses_inproc_uncopied() {
    let (push, pull, frame) = (Push::new(), Pull::new(), Bytes::from(payload(100_000)));
    push.connect(pull.bind(Place::inproc()).await.unwrap()).unwrap();
    push.send(&frame).await.unwrap();
    assert_eq!(pull.recv().await.unwrap()[0].as_ptr(), frame.as_ptr());
}
