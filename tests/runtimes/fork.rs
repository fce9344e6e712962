//! A child made by `fork` leaves its parent's sockets alone, and its own work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use zestmq::blocking::{Pull, Push};
use zestmq::{AttachError, Options, RecvError, SendError};
use zestmq_tests::options::curve_pair;
use zestmq_tests::{Flavour, KIB, Place, isolated, payload, within_deadline};

/// Runs `child` in a copy of this process, and waits for it to succeed.
#[track_caller]
fn in_child(child: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child does what this library promises to work there, and never returns.
    unsafe {
        match libc::fork() {
            0 => {
                libc::alarm(120);
                libc::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into())
            }
            pid => assert_eq!(libc::waitpid(pid, &mut status, 0), pid),
        }
    }
    assert_eq!(status, 0, "the child failed or hung");
}

fn alone(test: fn()) {
    if isolated("") {
        within_deadline(test);
    }
}

/// Under CURVE a single box from the child would reuse a nonce, and the next would end the link.
#[test]
fn inherited_sockets_fail_and_write_nothing() {
    alone(|| {
        for [server, client] in [Default::default(), curve_pair()] {
            let place = Place::ipc();
            let pull = Pull::with_options(Options::default().security(server).recv_hwm(0));
            let push = Push::with_options(Options::default().security(client).send_hwm(0));
            push.connect(pull.bind(&place).unwrap()).unwrap();
            push.wait_for_peers(1).unwrap();
            let mut events = push.events();
            (0..1000).for_each(|number| push.send(format!("{number}")).unwrap());

            let mut inherited = Some((push, pull));
            in_child(|| {
                let (push, pull) = inherited.take().unwrap();
                assert!(matches!(push.send("child"), Err(SendError::NoRuntime(_))));
                assert!(matches!(pull.recv(), Err(RecvError::NoRuntime)));
                assert!(matches!(push.connect(&place), Err(AttachError::NoRuntime)));
                assert!(push.flush().is_err() && events.next().is_none());
                assert_eq!(push.close().unsent(), 0);
            });

            let (push, pull) = inherited.unwrap();
            push.send("1000").unwrap();
            (0..=1000)
                .for_each(|number| assert_eq!(pull.recv().unwrap(), format!("{number}").into()));
            assert!(
                std::iter::from_fn(|| events.recv_timeout(Duration::ZERO).ok())
                    .all(|it| it.cause().is_none())
            );
            assert!(std::fs::exists(&place.endpoint()["ipc://".len()..]).unwrap());
        }
    });
}

#[test]
fn a_child_that_drops_its_runtime_leaves_the_parents_connections() {
    alone(|| {
        let (pull, place) = (Pull::new(), Place::ipc());
        pull.bind(&place).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let push = zestmq::Push::new();
        runtime.block_on(async {
            push.connect(&place).unwrap();
            push.wait_for_peers(1).await.unwrap();
            (0..100).for_each(|number| push.try_send(format!("{number}")).unwrap());
        });
        let mut inherited = Some((push, runtime));
        in_child(|| drop(inherited.take()));

        let (push, runtime) = inherited.unwrap();
        push.try_send("100").unwrap();
        runtime.block_on(push.flush()).unwrap();
        (0..=100).for_each(|number| assert_eq!(pull.recv().unwrap(), format!("{number}").into()));
    });
}

/// A listener that the child registered there would have the parent follow a wild pointer.
#[test]
fn a_child_is_refused_its_parents_runtime() {
    alone(|| {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
        let options = Options::default().io_runtime(runtime.handle().clone());
        let _entered = runtime.enter();
        in_child(|| {
            let named = Pull::with_options(options).bind(Place::tcp());
            assert!(matches!(named, Err(AttachError::NoRuntime)));
            let current = zestmq::Pull::new().connect(Place::tcp());
            assert!(matches!(current, Err(AttachError::NoRuntime)));
        });
    });
}

#[test]
fn a_child_reads_and_sets_options_that_its_parent_is_changing() {
    alone(|| {
        let push = Push::with_options(Options::default().send_hwm(7));
        push.update_options(|options| {
            in_child(|| {
                push.update_options(|options| options.recv_hwm(8));
                assert_eq!((push.options().get_send_hwm(), push.options().get_recv_hwm()), (7, 8));
            });
            options
        });
    });
}

#[test]
fn a_childs_own_sockets_work_and_so_do_its_childrens() {
    fn converse(place: &Place) {
        let (pull, push) = (Pull::new(), Push::new());
        push.connect(pull.bind(place).unwrap()).unwrap();
        push.send("own").unwrap();
        assert_eq!(pull.recv().unwrap(), "own".into());
        _ = pull.close();
    }
    alone(|| {
        let (pull, taken) = (Pull::new(), Place::inproc());
        let endpoint = pull.bind("tcp://127.0.0.1:0").unwrap();
        pull.bind(&taken).unwrap();
        in_child(|| {
            [&taken, &Place::tcp(), &Place::ipc()].into_iter().for_each(converse);
            in_child(|| converse(&Place::tcp()));
            Flavour::CurrentThread.run(async move || {
                let push = zestmq::Push::new();
                push.connect(endpoint).unwrap();
                push.send("from the child").await.unwrap();
                assert_eq!(push.close().await.unsent(), 0);
            });
        });
        assert_eq!(pull.recv().unwrap(), "from the child".into());
        converse(&Place::tcp());
    });
}

#[test]
fn no_lock_of_a_busy_parent_holds_up_a_child() {
    fn stream(go_on: impl Fn() -> bool) {
        let (pull, push) = (Pull::new(), Push::new());
        push.connect(pull.bind(Place::inproc()).unwrap()).unwrap();
        let body = payload(3 * KIB);
        while {
            (0..20).for_each(|_| push.send(&body).unwrap());
            (0..20).for_each(|_| assert!(pull.recv().unwrap()[0] == body));
            go_on()
        } {}
    }
    alone(|| {
        let (is_done, started) = (AtomicBool::new(false), std::sync::Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                stream(|| false);
                started.wait();
                stream(|| !is_done.load(Ordering::Relaxed));
            });
            started.wait();
            let outcome = catch_unwind(|| (0..1500).for_each(|_| in_child(|| stream(|| false))));
            is_done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
    });
}
