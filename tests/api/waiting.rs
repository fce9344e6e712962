//! Waiting for peers, and for several sockets at once.

use std::thread;
use std::time::Duration;

use zestmq::Options;
use zestmq::blocking::{Pull, Push, WaitError, poll};
use zestmq_tests::{Place, within_deadline};

const BRIEFLY: Duration = Duration::from_millis(5);

#[test]
fn waiting_for_peers_counts_connections() {
    within_deadline(|| {
        let (pull, push, nobody) = (Pull::new(), Push::new(), Place::tcp());
        push.connect(&nobody).unwrap();
        push.connect(pull.bind(crate::ANY_PORT).unwrap()).unwrap();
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
        pairs[1].0.close();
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
