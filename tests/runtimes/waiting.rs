//! Waiting for peers, and for several sockets at once.

use std::thread;
use std::time::Duration;

use zestmq::blocking::{Pub, Pull, Push, Sub, WaitError, poll, run_proxy};
use zestmq::{Options, Proxy};
use zestmq_tests::{ANY_PORT, Place, within_deadline};

const BRIEFLY: Duration = Duration::from_millis(5);

#[test]
fn waiting_for_peers_counts_connections() {
    within_deadline(|| {
        let (pull, push, nobody) = (Pull::new(), Push::new(), Place::tcp());
        push.connect(&nobody).unwrap();
        push.connect(pull.bind(ANY_PORT).unwrap()).unwrap();
        push.wait_for_peers(1).unwrap();
        assert_eq!(push.wait_for_peers_timeout(2, BRIEFLY), Err(WaitError::TimedOut));
        pull.bind(&nobody).unwrap();
        push.wait_for_peers(2).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| push.close());
            assert!(push.wait_for_peers(3).is_err());
        });
    });
}

#[test]
fn waiting_for_a_subscriber_times_out_until_one_wants_the_topic() {
    within_deadline(|| {
        let (publisher, subscriber) = (Pub::new(), Sub::new());
        subscriber.subscribe("a").unwrap();
        subscriber.connect(publisher.bind(ANY_PORT).unwrap()).unwrap();
        let wait = |topic, limit| publisher.wait_for_subscribers_timeout(topic, 1, limit);
        assert_eq!(wait("ab", Duration::MAX), Ok(()));
        assert_eq!(wait("b", BRIEFLY), Err(WaitError::TimedOut));
    });
}

#[test]
fn a_flush_times_out_until_the_peer_is_there() {
    within_deadline(|| {
        let (pull, push, late) = (Pull::new(), Push::new(), Place::tcp());
        push.connect(&late).unwrap();
        push.send("early").unwrap();
        assert_eq!(push.flush_timeout(BRIEFLY), Err(WaitError::TimedOut));
        pull.bind(&late).unwrap();
        assert_eq!(push.flush_timeout(Duration::MAX), Ok(()));
        assert_eq!(&pull.recv().unwrap()[0], b"early");
    });
}

#[test]
fn a_blocking_proxy_forwards_until_a_socket_closes() {
    within_deadline(|| {
        let (push, frontend, backend, pull) = (Push::new(), Pull::new(), Push::new(), Pull::new());
        let refused = push.try_send("job").unwrap_err();
        push.connect(frontend.bind(ANY_PORT).unwrap()).unwrap();
        pull.connect(backend.bind(ANY_PORT).unwrap()).unwrap();
        let proxy = Proxy::new(&frontend, &backend);
        thread::scope(|scope| {
            scope.spawn(|| run_proxy(&proxy));
            push.send(refused.into_message()).unwrap();
            assert_eq!(&pull.recv().unwrap()[0], b"job");
            _ = frontend.close();
        });
    });
}

#[test]
fn a_poll_wakes_for_whichever_socket_has_a_message() {
    within_deadline(|| {
        let places = Place::all();
        let pairs = places.each_ref().map(|place| {
            let (pull, push) = (Pull::new(), Push::new());
            push.connect(pull.bind(place).unwrap()).unwrap();
            (pull, push)
        });
        let interests = pairs.each_ref().map(|(pull, _)| pull.readable());
        assert_eq!(poll(&interests, BRIEFLY), Err(WaitError::TimedOut));
        for (index, (pull, push)) in pairs.iter().enumerate().cycle().take(300) {
            thread::scope(|scope| {
                scope.spawn(|| push.send("news").unwrap());
                assert_eq!(poll(&interests, Duration::MAX), Ok(vec![index]));
            });
            pull.try_recv().unwrap();
        }
        _ = pairs[1].0.close();
        assert_eq!(poll(&interests, Duration::ZERO), Ok(vec![1]));
    });
}

#[test]
fn a_poll_wakes_for_room() {
    within_deadline(|| {
        let small = || Options::default().send_hwm(1).recv_hwm(1);
        let (pull, push) = (Pull::with_options(small()), Push::with_options(small()));
        push.connect(pull.bind(Place::inproc()).unwrap()).unwrap();
        while push.try_send("filler").is_ok() {}
        assert_eq!(poll(&[push.writable(), pull.readable()], Duration::ZERO), Ok(vec![1]));
        thread::scope(|scope| {
            scope.spawn(|| pull.recv().unwrap());
            assert_eq!(poll(&[push.writable()], Duration::MAX), Ok(vec![0]));
        });
        push.try_send("fits").unwrap();
    });
}
