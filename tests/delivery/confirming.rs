//! When a message counts as confirmed, and how a sender learns of it.

use std::time::Duration;

use futures::FutureExt;
use zestmq::{AttachError, ConfirmError, Dealer, Pull, Push, RecvError, Req, blocking};
use zestmq_tests::{both_flavours, until, within_deadline};

use crate::*;

both_flavours!(
    a_message_is_confirmed_when_it_is_taken,
    what_is_not_confirmed_at_a_close_goes_back,
    confirming_follows_the_order_of_receiving_across_peers,
    a_close_reports_what_the_peer_has_yet_to_take,
    a_receiver_that_stops_leaves_the_rest_and_still_answers,
    two_senders_that_read_nothing_never_wait_for_confirmations,
    a_type_that_confirms_on_arrival_refuses_to_confirm_later,
);

async fn pending_is(push: &Push, count: u64) {
    until(|| (push.stats().pending(), push.stats().queued().messages()) == (count, 0)).await;
}

async fn a_message_is_confirmed_when_it_is_taken() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient()).await;
    let push: Push = dialling(&place, patient());
    send_all(&push, 0..100, 100).await;
    let mut confirming = Box::pin(push.confirmed());
    for taken in [0..1, 1..99] {
        expect(&pull, taken.clone()).await;
        pending_is(&push, 100 - taken.end as u64).await;
        assert!((&mut confirming).now_or_never().is_none() && push.stats().kept_bytes() > 0);
    }
    expect(&pull, 99..100).await;
    confirming.await.unwrap();
    assert_eq!((push.stats().pending(), push.stats().kept_bytes()), (0, 0));
}

async fn what_is_not_confirmed_at_a_close_goes_back() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient().confirm_later(true)).await;
    let push: Push = dialling(&place, patient());
    send_all(&push, 0..1000, 0).await;
    // Enough for a lane to open.
    until(|| pull.stats().unread().messages() == 1000).await;
    expect(&pull, 0..600).await;
    pull.confirm(250);
    pending_is(&push, 750).await;
    pull.confirm(50);
    _ = pull.close().await;
    let successor: Pull = bound(&place, patient().confirm_later(true)).await;
    expect(&successor, 300..1000).await;
    successor.confirm(usize::MAX);
    push.confirmed().await.unwrap();
}

async fn confirming_follows_the_order_of_receiving_across_peers() {
    let place = Place::tcp();
    let pull: Pull = bound(&place, patient().confirm_later(true)).await;
    let pushes: [Push; 2] = [(); 2].map(|()| dialling(&place, patient()));
    for (index, number) in [0, 1, 1, 0, 0].into_iter().zip(0..) {
        send_all(&pushes[index], number..number + 1, 0).await;
        expect(&pull, number..number + 1).await;
    }
    pull.confirm(3);
    pushes[1].confirmed().await.unwrap();
    pending_is(&pushes[0], 2).await;
}

async fn a_close_reports_what_the_peer_has_yet_to_take() {
    for place in [Place::tcp(), Place::ipc(), Place::over_tcp("ws")] {
        let pull: Pull = bound(&place, patient()).await;
        let push: Push = dialling(&place, patient().linger(None));
        send_all(&push, 0..500, 0).await;
        expect(&pull, 0..200).await;
        let report = push.close().await;
        assert_eq!((report.unsent(), report.unconfirmed()), (0, 300));
        expect(&pull, 200..500).await;
    }
}

async fn a_receiver_that_stops_leaves_the_rest_and_still_answers() {
    let place = Place::tcp();
    let worker: Dealer = bound(&place, patient().confirm_later(true)).await;
    let boss: Dealer = dialling(&place, patient());
    send_all(&boss, 0..100, 0).await;
    expect(&worker, 0..10).await;
    worker.stop_receiving();
    assert_eq!(worker.recv().await, Err(RecvError::Closed));
    let successor: Dealer = bound(&place, patient()).await;
    send_all(&boss, 100..200, 0).await;
    send_all(&worker, 0..10, 0).await;
    expect(&boss, 0..10).await;
    worker.confirm(10);
    _ = worker.close().await;
    expect(&successor, 10..200).await;
}

async fn two_senders_that_read_nothing_never_wait_for_confirmations() {
    let place = Place::tcp();
    let options = patient().recv_hwm(1).max_unconfirmed(64 * KIB);
    let busy: Dealer = bound(&place, options.clone()).await;
    let other: Dealer = dialling(&place, options);
    // This pauses the first one's reader, so it hears of no confirmation.
    send_all(&other, 0..500, KIB).await;
    until(|| busy.stats().unread().messages() > 0).await;
    tokio::join!(send_all(&busy, 0..20_000, 100), expect(&other, 0..20_000));
    assert!(busy.stats().kept_bytes() <= 64 * KIB as u64);
    expect(&busy, 0..500).await;
    busy.confirmed().await.unwrap();
}

async fn a_type_that_confirms_on_arrival_refuses_to_confirm_later() {
    let outcome = Req::with_options(patient().confirm_later(true)).connect(Place::tcp());
    assert!(
        matches!(&outcome, Err(AttachError::Incompatible { reason, .. }) if reason.contains("confirm_later"))
    );
}

#[test]
fn a_blocking_wait_for_confirmation_times_out_until_the_message_is_taken() {
    within_deadline(|| {
        let (push, pull) = (blocking::Push::new(), blocking::Pull::new());
        push.connect(pull.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
        push.send("job").unwrap();
        let wait = |milliseconds| push.confirmed_timeout(Duration::from_millis(milliseconds));
        assert!(matches!(wait(50), Err(ConfirmError::TimedOut)));
        pull.recv().unwrap();
        wait(3_600_000).unwrap();
    });
}
