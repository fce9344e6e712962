//! An inproc receiver fetches messages in batches, and nobody can tell that they had not arrived.

use std::thread;
use std::time::Duration;

use zestmq::blocking::{Pair, Pub, Pull, Push, Sub, poll};
use zestmq::{Options, RecvError};
use zestmq_tests::{Place, number, within_deadline};

const SENT: u64 = 50;

/// All but the first message wait with their sender.
fn after_a_burst() -> (Push, Pull, Place) {
    let (push, pull, place) = (Push::new(), Pull::new(), Place::inproc());
    push.connect(pull.bind(&place).unwrap()).unwrap();
    (0..SENT).for_each(|number| push.send(number.to_string()).unwrap());
    (push, pull, place)
}

fn drain(pull: &Pull) -> u64 {
    let numbers = std::iter::from_fn(|| pull.try_recv().ok()).map(|message| number(&message[0]));
    numbers.enumerate().inspect(|(position, number)| assert_eq!(position, number)).count() as u64
}

#[test]
fn what_was_sent_has_arrived_whoever_asks() {
    let asks: [fn(&Push, &Pull, &Place) -> u64; 9] = [
        |_, pull, _| drain(pull),
        |push, _, _| push.stats().sent().messages(),
        |push, _, _| push.peers()[0].stats().sent().messages(),
        |_, pull, _| pull.stats().unread().messages(),
        |_, pull, _| pull.close().stats().received().messages(),
        |push, pull, _| push.flush().map(|()| drain(pull)).unwrap(),
        |push, pull, _| SENT * push.close().unsent() + drain(pull),
        |_, pull, place| pull.unbind(place).map(|()| drain(pull)).unwrap(),
        |push, pull, _| {
            push.set_conflate(true);
            push.send(SENT.to_string()).unwrap();
            drain(pull) - 1
        },
    ];
    within_deadline(move || {
        for (index, ask) in asks.into_iter().enumerate() {
            let (push, pull, place) = after_a_burst();
            assert_eq!(ask(&push, &pull, &place), SENT, "way {index}");
        }
    });
}

#[test]
fn a_receiver_that_discards_its_inbox_still_finds_what_follows() {
    for polls in [false, true] {
        let (publisher, subscriber) = (Pub::new(), Sub::new());
        ["old", "new"].into_iter().for_each(|topic| subscriber.subscribe(topic).unwrap());
        subscriber.connect(publisher.bind(Place::inproc()).unwrap()).unwrap();
        publisher.send("old").unwrap();
        subscriber.unsubscribe("old").unwrap();
        publisher.send("new").unwrap();
        assert!(!polls || poll(&[subscriber.readable()], Duration::ZERO).is_ok());
        assert_eq!(
            [subscriber.try_recv(), subscriber.try_recv()],
            [Ok("new".into()), Err(RecvError::Empty)]
        );
    }
}

#[test]
fn a_permit_that_fills_the_outbox_holds_up_no_sender() {
    let (push, pull) = (Push::with_options(Options::default().send_hwm(4)), Pull::new());
    push.connect(pull.bind(Place::inproc()).unwrap()).unwrap();
    (0..4).for_each(|_| push.send("job").unwrap());
    let _permit = futures::executor::block_on(push.reserve()).unwrap();
    push.try_send("job").unwrap();
}

#[test]
fn no_wake_up_is_lost_between_two_threads() {
    within_deadline(|| {
        for hwm in [1, 2, 5, 1000] {
            let options = Options::default().send_hwm(hwm).recv_hwm(hwm);
            let (near, far) = (Pair::with_options(options.clone()), Pair::with_options(options));
            far.connect(near.bind(Place::inproc()).unwrap()).unwrap();
            let bursts = || (0..3000).map(|round| 1 + round * 7 % 13);
            let answering = thread::spawn(move || {
                for burst in bursts() {
                    (0..burst).for_each(|index| assert_eq!(number(&far.recv().unwrap()[0]), index));
                    far.send("more").unwrap();
                }
            });
            for burst in bursts() {
                (0..burst).for_each(|index| near.send(index.to_string()).unwrap());
                near.recv().unwrap();
            }
            answering.join().unwrap();
        }
    });
}

#[test]
fn a_close_gives_a_full_worker_the_jobs_of_one_that_has_left() {
    within_deadline(|| {
        let (options, place) = (Options::default().send_hwm(5).recv_hwm(5), Place::inproc());
        let push = Push::with_options(options.clone());
        push.bind(&place).unwrap();
        let [stays, leaves] = [(); 2].map(|()| Pull::with_options(options.clone()));
        for worker in [&stays, &leaves] {
            worker.connect(&place).unwrap();
        }
        push.wait_for_peers(2).unwrap();
        let sent = (0..).take_while(|_: &u64| push.try_send("job").is_ok()).count() as u64;
        let discarded = leaves.close().stats().received().messages();
        assert!(discarded < sent / 2);
        assert_eq!(push.close().unsent(), 0);
        assert_eq!(std::iter::from_fn(|| stays.try_recv().ok()).count() as u64, sent - discarded);
    });
}
