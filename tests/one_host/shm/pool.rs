//! The pool is bounded and reused, and never reuses what a receiver may still read.

use std::collections::HashSet;

use zestmq::{Options, Pull};
use zestmq_tests::{Flavour, KIB, MIB, both_flavours, isolated, until};

use super::{filled, home, mapped_segments, pipeline};

both_flavours!(
    a_receiver_that_keeps_its_frames_gets_the_rest_by_socket,
    frames_outlive_their_connection_and_their_sender,
    memory_is_reused_and_changes_with_the_size_of_frames,
    a_lowered_limit_applies_to_memory_that_exists,
);

async fn a_receiver_that_keeps_its_frames_gets_the_rest_by_socket() {
    let (push, pull, _place) = pipeline(Options::default().max_shared_memory(8 * MIB)).await;
    let mut kept = Vec::new();
    for number in 0..30 {
        push.send(filled(number, MIB)).await.unwrap();
        kept.push(pull.recv().await.unwrap());
    }
    for (number, message) in kept.drain(..).enumerate() {
        assert!(message[0] == filled(number, MIB));
        assert_eq!(home(&message[0]).is_some(), number < 8);
    }
    until(|| home(&push.loan(MIB)).is_some()).await;
}

async fn frames_outlive_their_connection_and_their_sender() {
    let (push, leaver, place) = pipeline(Options::default().max_shared_memory(8 * MIB)).await;
    push.send(filled(0, MIB)).await.unwrap();
    let (kept, stayer) = (leaver.recv().await.unwrap(), Pull::new());
    stayer.connect(&place).unwrap();
    push.wait_for_peers(2).await.unwrap();
    _ = leaver.close().await;
    until(|| push.peers().len() == 1).await;
    for number in 1..50 {
        push.send(filled(number, MIB)).await.unwrap();
        assert!(stayer.recv().await.unwrap()[0] == filled(number, MIB));
    }
    push.send(filled(50, MIB)).await.unwrap();
    assert_eq!(push.close().await.unsent(), 0);
    assert!(stayer.recv().await.unwrap()[0] == filled(50, MIB));
    assert!(kept[0] == filled(0, MIB) && home(&kept[0]).is_some());
}

/// It makes far more segments than a connection can name at once.
async fn memory_is_reused_and_changes_with_the_size_of_frames() {
    let (push, pull, _place) = pipeline(Options::default().max_shared_memory(MIB)).await;
    let mut segments = HashSet::new();
    for number in 0..450 {
        let size = [600 * KIB, 900 * KIB][number / 3 % 2];
        until(|| home(&push.loan(size)).is_some()).await;
        push.send(filled(number, size)).await.unwrap();
        let message = pull.recv().await.unwrap();
        assert!(message[0] == filled(number, size));
        segments.insert(home(&message[0]).unwrap().0);
    }
    assert_eq!(segments.len(), 150);
    assert!(mapped_segments().keys().filter(|inode| segments.contains(inode)).count() <= 1);
}

async fn a_lowered_limit_applies_to_memory_that_exists() {
    let (push, _pull, _place) = pipeline(Options::default()).await;
    let shared = || [(); 20].map(|()| push.loan(MIB)).iter().filter_map(|it| home(it)).count();
    assert_eq!(shared(), 20);
    push.update_options(|options| options.max_shared_memory(4 * MIB));
    assert_eq!(shared(), 4);
}

#[test]
fn a_limit_on_file_sizes_sends_frames_by_socket() {
    if isolated("ulimit -f 1000") {
        Flavour::CurrentThread.run(async || {
            let (push, pull, _place) = pipeline(Options::default()).await;
            push.send(filled(1, MIB)).await.unwrap();
            assert!(pull.recv().await.unwrap()[0] == filled(1, MIB));
        });
    }
}
