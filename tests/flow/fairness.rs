//! Every peer gets its turn, and none suffers for another.

use zestmq::kind::{self, Kind, Receives, Sends};
use zestmq::{DropReason, Message, Options, Pub, Pull, Push, Rep, Socket, Sub, XPub};
use zestmq_tests::options::{hwm, narrow};
use zestmq_tests::sockets::{bound, dialling, subscriber, until_connected};
use zestmq_tests::traffic::{expect_numbered, ledger, next, numbered, until_unread, waiting};
use zestmq_tests::{KIB, MIB, Place, both_flavours, number, payload};

both_flavours!(
    ready_workers_get_equal_shares,
    a_full_worker_is_skipped_until_it_has_room,
    backlogged_senders_are_read_in_turn,
    a_stopped_subscriber_costs_the_others_nothing,
    a_huge_publish_needs_no_further_call,
    the_first_message_reaches_every_awaited_subscriber,
    a_bound_subscriber_subscribes_by_itself,
);

async fn ready_workers_get_equal_shares() {
    for place in Place::all() {
        let push: Push = bound(&place, hwm(1000)).await;
        let workers: [Pull; 3] = [(); 3].map(|()| dialling(&place, hwm(1000)));
        until_connected(&push, 3).await;
        for number in 0..3000 {
            push.send(numbered(number, 8)).await.unwrap();
        }
        for worker in &workers {
            let first = number(&worker.recv().await.unwrap()[0]);
            expect_numbered(worker, (first + 3..3000).step_by(3), 8).await;
            assert_eq!(worker.stats().received().messages(), 1000);
        }
    }
}

async fn a_full_worker_is_skipped_until_it_has_room() {
    let place = Place::inproc();
    let push: Push = bound(&place, hwm(1)).await;
    let (slow, fast): (Pull, Pull) = (dialling(&place, hwm(1)), dialling(&place, hwm(0)));
    (0..20).for_each(|_| push.try_send("job").unwrap());
    assert_eq!([waiting(&slow).len(), waiting(&fast).len()], [2, 18]);
    (0..4).for_each(|_| push.try_send("job").unwrap());
    assert_eq!([waiting(&slow).len(), waiting(&fast).len()], [2, 2]);
}

async fn backlogged_senders_are_read_in_turn() {
    read_in_turn::<kind::Push, kind::Pull>(|_| {}, |_| {}).await;
    read_in_turn::<kind::Dealer, kind::Router>(|_| {}, |_| {}).await;
    read_in_turn::<kind::Dealer, kind::Dealer>(|_| {}, |_| {}).await;
    read_in_turn::<kind::Dealer, kind::Rep>(|_| {}, |rep: &Rep| rep.try_send("").unwrap()).await;
    read_in_turn::<kind::XPub, kind::Sub>(|sub| sub.subscribe("").unwrap(), |_| {}).await;
}

async fn read_in_turn<S: Sends, R: Receives>(
    prepare: impl Fn(&Socket<R>),
    after_each: impl Fn(&Socket<R>),
) {
    const BACKLOG: usize = 600;
    for place in Place::all() {
        let receiver: Socket<R> = bound(&place, hwm(1000)).await;
        prepare(&receiver);
        let senders: [Socket<S>; 3] = [(); 3].map(|()| dialling(&place, hwm(1000)));
        for (index, sender) in senders.iter().enumerate() {
            if S::TYPE == kind::XPub::TYPE {
                until_unread(sender, 1).await;
            }
            for _ in 0..BACKLOG {
                sender.send(("", index.to_string())).await.unwrap();
            }
        }
        until_unread(&receiver, 3 * BACKLOG as u64).await;

        let take = |_| {
            let message = receiver.try_recv().unwrap();
            after_each(&receiver);
            number(message.frames().last().unwrap())
        };
        let order: Vec<usize> = (0..3 * BACKLOG).map(take).collect();
        assert_eq!(order, order[..3].repeat(BACKLOG), "{} over {place}", R::TYPE);
    }
}

async fn a_stopped_subscriber_costs_the_others_nothing() {
    const COUNT: usize = 2000;
    const SIZE: usize = 4 * KIB;
    for place in Place::all() {
        let publisher: Pub = bound(&place, narrow(hwm(20))).await;
        let stopped = subscriber(&place, narrow(hwm(5)), "");
        let others = [(); 2].map(|()| subscriber(&place, hwm(1000), ""));
        publisher.wait_for_subscribers("", 3).await.unwrap();

        let mut taken = Vec::new();
        for number in 0..COUNT {
            let delivery = publisher.send(numbered(number, SIZE)).await.unwrap();
            assert_eq!(delivery.taken() + delivery.missed(), 3);
            taken.extend((delivery.missed() == 0).then_some(number));
            assert!(publisher.peers().iter().all(|peer| peer.stats().queued().messages() <= 20));
            for other in &others {
                expect_numbered(other, [number], SIZE).await;
            }
        }
        assert!((20..COUNT / 2).contains(&taken.len()), "{} taken", taken.len());
        assert_eq!(taken[..20], Vec::from_iter(0..20), "dropped below the HWM");

        let (delivered, dropped) = (taken.len() as u64, (COUNT - taken.len()) as u64);
        expect_numbered(&stopped, taken, SIZE).await;
        publisher.flush().await.unwrap();
        let mut ledgers: Vec<_> = publisher.peers().iter().map(|it| ledger(it.stats())).collect();
        ledgers.sort_unstable();
        let whole = [COUNT as u64, 0, 0];
        assert_eq!(ledgers, [[delivered, dropped, 0], whole, whole]);
        assert_eq!(publisher.stats().dropped_for(DropReason::Hwm).messages(), dropped);
        assert_eq!(stopped.stats().received().messages(), delivered);
    }
}

async fn a_huge_publish_needs_no_further_call() {
    let huge = Message::from(("scan", payload(64 * MIB)));
    for place in Place::all() {
        let publisher: Pub = bound(&place, Options::default()).await;
        let subscriber = subscriber(&place, Options::default(), "scan");
        publisher.wait_for_subscribers("scan", 1).await.unwrap();
        assert_eq!(publisher.try_send(huge.clone()).unwrap().taken(), 1);
        assert_eq!(subscriber.recv().await.unwrap(), huge);
    }
}

async fn the_first_message_reaches_every_awaited_subscriber() {
    for run in 0..1000 {
        let place = [Place::tcp, Place::ipc, Place::inproc][run % 3]();
        let publisher: Pub = bound(&place, Options::default()).await;
        let subscribers = ["", "a", "ab"].map(|topic| subscriber(&place, hwm(1), topic));
        let _uninterested = subscriber(&place, hwm(1), "abcd");
        publisher.wait_for_subscribers("abc", 3).await.unwrap();
        assert_eq!(publisher.send("abc").await.unwrap().taken(), 3);
        for subscriber in &subscribers {
            assert_eq!(next(subscriber).await, "abc");
        }
    }
}

async fn a_bound_subscriber_subscribes_by_itself() {
    for place in Place::all() {
        let subscriber: Sub = bound(&place, Options::default()).await;
        subscriber.subscribe("a").unwrap();
        let publisher: XPub = dialling(&place, Options::default());
        publisher.wait_for_subscribers("a", 1).await.unwrap();
        publisher.publish("a", "1").await.unwrap();
        assert_eq!(next(&subscriber).await, "a|1");
    }
}
