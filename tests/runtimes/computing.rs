//! A task that computes between messages holds up neither them nor its heartbeats.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::task::spawn;
use zestmq::{Dealer, Options, Pull};
use zestmq_tests::sockets::{join, pipeline};
use zestmq_tests::{Flavour, Place, both_flavours};

use crate::{MS, backlog, compute, leaked};

both_flavours!(
    a_message_that_follows_a_computation_is_written_before_send_returns,
    polling_for_messages_does_not_hide_the_computation,
    a_link_holds_while_its_receiver_works_through_a_backlog,
    a_send_after_a_flushed_burst_and_a_computation_is_written_at_once,
);

async fn a_message_that_follows_a_computation_is_written_before_send_returns() {
    for place in Place::tcp_and_inproc() {
        for work in [MS, MS / 10] {
            let (push, pull) = pipeline(Options::default(), &place).await;
            let sending = spawn(async move {
                for sent in 1..=50 {
                    compute(work);
                    push.send("result").await.unwrap();
                    assert_eq!(push.stats().sent().messages(), sent, "{work:?}");
                }
            });
            sending.await.unwrap();
            _ = pull.close().await;
        }
    }
}

async fn polling_for_messages_does_not_hide_the_computation() {
    let (near, far) = (Dealer::new(), Dealer::new());
    join(&far, &near, &Place::tcp()).await;
    let sending = spawn(async move {
        for sent in 1..=50 {
            compute(MS);
            assert!(near.try_recv().is_err());
            near.try_send("result").unwrap();
            assert_eq!(near.stats().sent().messages(), sent);
        }
    });
    sending.await.unwrap();
}

/// The receiver's task is woken by the sender's, which then keeps its worker.
#[test]
fn an_idle_worker_takes_the_receiver_of_a_task_that_computes() {
    Flavour::MultiThread.run(|| async {
        let (push, pull) = pipeline(Options::default(), &Place::inproc()).await;
        let received = leaked(AtomicUsize::new(0));
        spawn(async move {
            while pull.recv().await.is_ok() {
                received.fetch_add(1, SeqCst);
            }
        });
        let sending = spawn(async move {
            for sent in 1..=20 {
                compute(MS);
                push.send("result").await.unwrap();
                while received.load(SeqCst) < sent {}
            }
        });
        sending.await.unwrap();
    });
}

/// The sender has a thread of its own, and gives up on a receiver that is silent for a second.
async fn a_link_holds_while_its_receiver_works_through_a_backlog() {
    let options = Options::default().heartbeat_interval(100 * MS).heartbeat_timeout(1000 * MS);
    let push = zestmq::blocking::Push::with_options(options.clone().send_hwm(0));
    let (pull, mut events) = (Pull::with_options(options), push.events());
    push.connect(pull.bind(Place::tcp()).await.unwrap()).unwrap();
    (0..100_000).for_each(|_| push.try_send("job").unwrap());
    let working = spawn(async move {
        for _ in 0..1000 {
            pull.recv().await.unwrap();
            compute(2 * MS);
        }
        pull
    });
    let _pull = working.await.unwrap();
    while let Ok(event) = events.recv_timeout(Duration::ZERO) {
        assert!(event.cause().is_none(), "{event}");
    }
}

async fn a_send_after_a_flushed_burst_and_a_computation_is_written_at_once() {
    let (push, _) = backlog(0, &Place::tcp()).await;
    for _ in 0..5 {
        for _ in 0..300 {
            push.send("burst").await.unwrap();
        }
        push.flush().await.unwrap();
        compute(2 * MS);
        push.send("result").await.unwrap();
        assert_eq!(push.stats().queued().messages(), 0);
    }
}
