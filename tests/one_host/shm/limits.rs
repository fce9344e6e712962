//! Memory that receivers keep alive is within the sender's limit, or else the receiver's.

use std::collections::HashSet;

use zestmq::{Options, Pull, Push, blocking};
use zestmq_tests::{KIB, MIB, Place, both_flavours, isolated, until};

use super::{filled, home, join, mapped_segments, pipeline};

both_flavours!(
    an_idle_receiver_gives_up_an_evicted_segment,
    unread_frames_of_a_departed_sender_keep_no_segment_alive,
);

async fn an_idle_receiver_gives_up_an_evicted_segment() {
    let (push, pull, _place) = pipeline(Options::default().max_shared_memory(8 * MIB)).await;
    push.send(filled(1, 6 * MIB)).await.unwrap();
    let (segment, _) = home(&pull.recv().await.unwrap()[0]).unwrap();
    until(|| home(&push.loan(7 * MIB)).is_some()).await;
    until(|| !mapped_segments().contains_key(&segment)).await;
}

/// The receiver's runtime runs only when the test lets it, and its paused clock keeps the backstop away.
#[test]
fn an_evicted_segment_counts_until_a_frozen_receiver_gives_it_up() {
    if !isolated("") {
        return;
    }
    zestmq_tests::within_deadline(|| {
        let push = blocking::Push::with_options(Options::default().max_shared_memory(8 * MIB));
        let place = Place::shm();
        push.bind(&place).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _pull = runtime.block_on(async {
            let pull = Pull::new();
            pull.connect(&place).unwrap();
            until(|| push.peers().len() == 1).await;
            push.send(filled(1, 6 * MIB)).unwrap();
            assert!(home(&pull.recv().await.unwrap()[0]).is_some());
            until(|| home(&push.loan(6 * MIB)).is_some()).await;
            tokio::time::pause();
            pull
        });
        assert_eq!(home(&push.loan(7 * MIB)), None);
        assert_eq!(mapped_segments().values().sum::<usize>(), 6 * MIB);
        runtime.block_on(async { tokio::time::resume() });
        runtime.block_on(until(|| home(&push.loan(7 * MIB)).is_some()));
    });
}

async fn unread_frames_of_a_departed_sender_keep_no_segment_alive() {
    let (pull, push, mut segments) = (Pull::new(), Push::new(), HashSet::new());
    let _place = join(&pull, &push).await;
    // That is several turns of copying.
    let count = 70;
    for number in 0..count {
        let mut loan = push.loan(64 * KIB);
        loan.copy_from_slice(&filled(number, 64 * KIB));
        segments.insert(home(&loan).unwrap().0);
        push.send(("before", loan, "after")).await.unwrap();
    }
    until(|| pull.stats().received().messages() == count as u64).await;
    _ = push.close().await;
    until(|| mapped_segments().keys().all(|it| !segments.contains(it))).await;
    for number in 0..count {
        let message = pull.recv().await.unwrap();
        assert!(message.frames().eq([&b"before"[..], &filled(number, 64 * KIB), b"after"]));
    }
}
