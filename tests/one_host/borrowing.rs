//! A caller that waits reads for itself, and nothing depends on its coming back.

use std::time::{Duration, Instant};
use std::{fs, thread};

use zestmq::{EventKind, RecvError};
use zestmq_tests::{Flavour, isolated, until, within_deadline};

use crate::*;

fn on_each_transport(options: Options, test: fn(blocking::Dealer, blocking::Dealer)) {
    within_deadline(move || {
        for place in [Place::tcp(), Place::ipc()] {
            let [near, far] = warmed(&place, options.clone());
            test(near, far);
        }
    });
}

fn sleeps_of_the_background_thread() -> u128 {
    let mut threads = fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path());
    let ours = threads.find(|thread| status(thread, "Name:").is_some_and(|it| it == "zestmq"));
    status(&ours.unwrap(), "voluntary_ctxt_switches:").unwrap().parse().unwrap()
}

#[test]
fn a_message_wakes_only_its_caller() {
    if isolated("") {
        on_each_transport(Options::default().busy_poll(None), |near, far| {
            let (start, before) = (Instant::now(), sleeps_of_the_background_thread());
            converse(&near, &far, BUSY);
            let for_messages = (sleeps_of_the_background_thread() - before)
                .saturating_sub(2 * start.elapsed().as_millis());
            assert!(for_messages < BUSY as u128 / 2, "{for_messages}");
        });
    }
}

#[test]
fn a_link_is_read_after_its_caller_has_left() {
    on_each_transport(Options::default(), |near, far| {
        let mut events = near.events();
        far.send("unasked").unwrap();
        Flavour::CurrentThread.run({
            let near = near.clone();
            async move || until(|| near.stats().unread().messages() == 1).await
        });
        _ = far.close();
        assert!(events.any(|event| matches!(event.kind(), EventKind::Disconnected(_))));
    });
}

#[test]
fn calls_that_do_not_wait_see_what_has_come() {
    on_each_transport(Options::default(), |near, far| {
        for number in 0..300 {
            far.send(numbered(number, 10)).unwrap();
            let take = || match number % 3 {
                0 => near.recv().ok(),
                1 => near.try_recv().ok(),
                _ => blocking::poll(&[near.readable()], Duration::ZERO)
                    .ok()
                    .and_then(|_| near.try_recv().ok()),
            };
            check(&std::iter::repeat_with(take).flatten().next().unwrap(), number);
        }
    });
}

#[test]
fn threads_that_share_a_socket_each_get_their_messages() {
    on_each_transport(Options::default(), |near, far| {
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..300).for_each(|_| near.send(near.recv().unwrap()).unwrap()));
            }
            for number in 0..900 {
                far.send(numbered(number, 10)).unwrap();
                check(&far.recv().unwrap(), number);
            }
        });
    });
}

#[test]
fn a_close_wakes_a_caller_that_sleeps_on_the_link() {
    on_each_transport(Options::default(), |near, far| {
        let mut events = far.events();
        assert_eq!(near.recv_timeout(Duration::from_millis(30)).unwrap_err(), RecvError::TimedOut);
        thread::scope(|scope| {
            let waiting = scope.spawn(|| near.recv());
            assert_eq!(
                far.recv_timeout(Duration::from_millis(30)).unwrap_err(),
                RecvError::TimedOut
            );
            _ = near.close();
            assert_eq!(waiting.join().unwrap().unwrap_err(), RecvError::Closed);
        });
        assert!(events.any(|event| matches!(event.kind(), EventKind::Disconnected(_))));
    });
}

#[test]
fn large_messages_pass_both_ways_between_small_ones() {
    on_each_transport(Options::default(), |near, far| {
        thread::scope(|scope| {
            scope.spawn(|| (0..200).for_each(|_| far.send(far.recv().unwrap()).unwrap()));
            for number in 0..200 {
                near.send(numbered(number, if number % 20 == 0 { 5 << 20 } else { 10 })).unwrap();
                check(&near.recv().unwrap(), number);
            }
        });
    });
}
