//! Operations that are given up half-way.

use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use zestmq::{Dealer, Message, Pull, Push};
use zestmq_tests::options::cramped;
use zestmq_tests::{Place, both_flavours, number, payload, until};

both_flavours!(
    cancelled_receives_lose_and_repeat_nothing,
    cancelled_sends_send_nothing,
    a_cancelled_waiter_passes_its_wake_up_on,
);

/// Gives `operation` up after one poll, after a yield, or after a tiny timeout.
async fn impatiently<T>(random: &mut Rng, operation: impl Future<Output = T>) -> Option<T> {
    match random.u8(..8) {
        0 => tokio::time::timeout(Duration::from_micros(random.u64(..1500)), operation).await.ok(),
        1..4 => operation.now_or_never(),
        _ => tokio::select! {
            biased;
            () = tokio::task::yield_now() => None,
            output = operation => Some(output),
        },
    }
}

/// Of sizes that take each of the engine's paths.
fn sample(number: usize) -> Message {
    (number.to_string(), payload([0, 20, 1000, 70_000][number % 4])).into()
}

async fn cancelled_receives_lose_and_repeat_nothing() {
    let mut random = Rng::with_seed(1);
    for place in Place::all() {
        let (push, pull) = (Push::with_options(cramped()), Pull::with_options(cramped()));
        push.connect(pull.bind(&place).await.unwrap()).unwrap();
        let sending = tokio::spawn(async move {
            for number in 0.. {
                push.send(sample(number)).await.unwrap();
            }
        });
        let (mut next, mut cancelled) = (0, 0);
        while next < 1000 || cancelled < 200 {
            match impatiently(&mut random, pull.recv()).await {
                Some(message) => {
                    assert!(message.unwrap() == sample(next), "message {next} on {place}");
                    next += 1;
                }
                None => cancelled += 1,
            }
        }
        sending.abort();
    }
}

async fn cancelled_sends_send_nothing() {
    let mut random = Rng::with_seed(2);
    for new_place in [Place::tcp, Place::ipc, Place::inproc] {
        let places = [new_place(), new_place()];
        let dealer = Dealer::with_options(cramped().linger(None));
        let (log, mut received) = tokio::sync::mpsc::unbounded_channel();
        let mut peers = Vec::new();
        for place in &places {
            let (peer, log) = (Dealer::with_options(cramped()), log.clone());
            dealer.connect(peer.bind(place).await.unwrap()).unwrap();
            peers.push(peer.clone());
            tokio::spawn(async move {
                while let Ok(message) = peer.recv().await {
                    assert!(message == sample(number(&message[0])));
                    log.send(number(&message[0])).unwrap();
                }
            });
        }
        let (mut completed, mut attempts) = (Vec::new(), 0);
        while completed.len() < 1000 || attempts - completed.len() < 200 {
            if let Some(sent) = impatiently(&mut random, dealer.send(sample(attempts))).await {
                sent.unwrap();
                completed.push(attempts);
            }
            attempts += 1;
        }
        assert_eq!(dealer.close().await.stats().sent().messages(), completed.len() as u64);
        until(|| received.len() >= completed.len()).await;
        let mut numbers = Vec::new();
        received.recv_many(&mut numbers, usize::MAX).await;
        numbers.sort_unstable();
        assert_eq!(numbers, completed);
    }
}

async fn a_cancelled_waiter_passes_its_wake_up_on() {
    let (push, pull, place) = (Push::new(), Pull::new(), Place::inproc());
    push.connect(pull.bind(&place).await.unwrap()).unwrap();
    for _ in 0..100 {
        let mut fickle = Box::pin(pull.recv());
        assert!(futures::poll!(&mut fickle).is_pending());
        let (waits, is_waiting) = tokio::sync::oneshot::channel();
        let clone = pull.clone();
        let steady = tokio::spawn(async move {
            tokio::join!(biased; clone.recv(), async { waits.send(()).unwrap() }).0
        });
        is_waiting.await.unwrap();
        push.send("only one").await.unwrap();
        drop(fickle);
        assert_eq!(steady.await.unwrap(), Ok("only one".into()));
    }
}
