//! Where a socket's I/O runs, and what happens when that runtime ends.

use std::time::Duration;

use futures::StreamExt;
use futures::executor::block_on;
use tokio::runtime::{Builder, Runtime};
use zestmq::{
    AttachError, Closed, Dealer, DetachError, IoRuntime, Options, Proxy, Pub, Pull, Push,
    RecvError, Req, RequestError, SendError, Sub,
};
use zestmq_tests::polling::Parked;
use zestmq_tests::sockets::{join, pipeline};
use zestmq_tests::wire::{Wire, command};
use zestmq_tests::{Flavour, Place, both_flavours, frames, within_deadline};

both_flavours!(
    a_task_that_blocks_still_has_its_messages_written_and_its_pings_answered,
    waiting_operations_fail_when_the_runtime_ends,
);

fn runtimes() -> [Runtime; 2] {
    [Builder::new_current_thread(), Builder::new_multi_thread()]
        .map(|mut builder| builder.worker_threads(1).enable_all().build().unwrap())
}

fn spare_runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

fn on(runtime: impl Into<IoRuntime>) -> Options {
    Options::default().io_runtime(runtime)
}

async fn a_task_that_blocks_still_has_its_messages_written_and_its_pings_answered() {
    let named = spare_runtime();
    for options in [on(IoRuntime::Background), on(named.handle().clone())] {
        let push = Push::with_options(options);
        let endpoint = push.bind("tcp://127.0.0.1:0").await.unwrap();
        let (connected, has_connected) = std::sync::mpsc::channel();
        let peer = std::thread::spawn(|| {
            runtimes()[0].block_on(async move {
                let mut wire = Wire::connect(endpoint).await.handshake("PULL").await;
                connected.send(()).unwrap();
                for _ in 0..100 {
                    assert_eq!(wire.recv().await, frames(["result"]));
                }
                wire.write(&command("PING", b"\0\0hello")).await;
                assert_eq!(wire.read_frame().await.data_of("PONG").unwrap(), b"hello");
            });
        });
        let blocking = tokio::spawn(async move {
            has_connected.recv().unwrap();
            for _ in 0..100 {
                push.send("result").await.unwrap();
            }
            peer.join().unwrap();
        });
        blocking.await.unwrap();
    }
    named.shutdown_background();
}

#[test]
fn a_socket_with_background_io_needs_no_runtime_of_its_own() {
    within_deadline(|| {
        block_on(async {
            let (push, pull) = pipeline(on(IoRuntime::Background), &Place::tcp()).await;
            push.send("hello").await.unwrap();
            assert_eq!(&pull.recv().await.unwrap()[0], b"hello");
        });
    });
}

#[test]
fn each_connect_runs_where_its_options_said() {
    Flavour::CurrentThread.run(|| async {
        let (push, pull) = (Push::new(), zestmq::blocking::Pull::new());
        push.bind(Place::inproc()).await.unwrap();
        push.update_options(|_| on(IoRuntime::Background));
        push.connect(pull.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
        push.try_send("hello").unwrap();
        assert_eq!(&pull.recv().unwrap()[0], b"hello");
    });
}

#[test]
fn every_operation_fails_once_the_runtime_has_gone() {
    within_deadline(|| {
        for (place, runtime) in Place::tcp_and_inproc().into_iter().flat_map(|place| {
            let place = std::rc::Rc::new(place);
            runtimes().map(|runtime| (place.clone(), runtime))
        }) {
            let (dealer, peer, req, sub) = (Dealer::new(), Dealer::new(), Req::new(), Sub::new());
            let (publisher, mut events) = (Pub::new(), dealer.events());
            runtime.block_on(async {
                join(&dealer, &peer, &place).await;
                peer.send("unread").await.unwrap();
                zestmq_tests::until(|| dealer.stats().unread().messages() == 1).await;
                req.connect(Place::inproc()).unwrap();
                sub.connect(publisher.bind(Place::inproc()).await.unwrap()).unwrap();
            });
            drop(runtime);

            block_on(async {
                assert!(matches!(dealer.connect(&place), Err(AttachError::NoRuntime)));
                assert!(matches!(dealer.bind(&place).await, Err(AttachError::NoRuntime)));
                assert_eq!(dealer.unbind(&place), Err(DetachError::NoRuntime));
                assert_eq!(peer.disconnect(&place), Err(DetachError::NoRuntime));
                assert_eq!(dealer.send("x").await, Err(SendError::NoRuntime("x".into())));
                assert_eq!(publisher.try_send("x"), Err(SendError::NoRuntime("x".into())));
                assert_eq!(&dealer.recv().await.unwrap()[0], b"unread");
                assert_eq!(dealer.recv().await, Err(RecvError::NoRuntime));
                assert_eq!(sub.try_recv(), Err(RecvError::NoRuntime));
                assert_eq!(dealer.clone().next().await, None);
                let error = req.request("x").await.unwrap_err();
                assert!(error.to_string().contains("runtime has shut down"), "{error}");
                assert_eq!(dealer.flush().await, Err(Closed));
                assert_eq!(dealer.reserve().await.unwrap_err(), Closed);
                assert_eq!(sub.subscribe("x"), Err(Closed));
                assert_eq!(publisher.wait_for_subscribers("", 1).await, Err(Closed));
                Proxy::new(&dealer, &peer).run().await;
                while events.recv().await.is_some() {}
                assert_eq!(dealer.close().await.unsent(), 0);
            });
        }
    });
}

async fn waiting_operations_fail_when_the_runtime_ends() {
    for place in Place::tcp_and_inproc() {
        let runtime = spare_runtime();
        let options = on(runtime.handle().clone()).linger(None);
        let (pull, push) =
            (Pull::with_options(options.clone()), Push::with_options(options.clone()));
        let (req, closing) = (Req::with_options(options.clone()), Push::with_options(options));
        pull.bind(&place).await.unwrap();
        push.bind(Place::inproc()).await.unwrap();
        req.connect(Place::inproc()).unwrap();
        closing.connect(Place::inproc()).unwrap();
        closing.send("never").await.unwrap();
        let (receiving, sending) =
            (Parked::new(pull.recv()).await, Parked::new(push.send("x")).await);
        let (asking, ending) =
            (Parked::new(req.request("x")).await, Parked::new(closing.close()).await);

        std::thread::spawn(|| runtime.shutdown_timeout(Duration::from_secs(60))).join().unwrap();
        assert_eq!(receiving.finish().await, Err(RecvError::NoRuntime));
        assert_eq!(sending.finish().await, Err(SendError::NoRuntime("x".into())));
        assert_eq!(asking.finish().await, Err(RequestError::NoRuntime));
        assert_eq!(ending.finish().await.unsent(), 1);
        Pull::new().bind(&place).await.expect("the address is free");
    }
}

#[test]
fn a_runtime_that_has_already_gone_is_refused() {
    let push = Push::with_options(on(spare_runtime().handle().clone()));
    assert!(matches!(push.connect(Place::tcp()), Err(AttachError::NoRuntime)));
}

#[tokio::test]
async fn naming_a_runtime_that_has_gone_fails_only_that_call() {
    let (push, pull, gone) = (Push::new(), Pull::new(), spare_runtime());
    join(&pull, &push, &Place::tcp()).await;
    push.update_options(|_| on(gone.handle().clone()));
    std::thread::spawn(|| drop(gone)).join().unwrap();
    assert!(matches!(push.connect(Place::tcp()), Err(AttachError::NoRuntime)));
    push.send("job").await.unwrap();
    assert_eq!(zestmq_tests::recv(&pull).await, frames(["job"]));
}

#[test]
fn a_runtimes_own_tasks_are_cancelled_rather_than_failed() {
    within_deadline(|| {
        let dealer = Dealer::new();
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let (started, has_started) = std::sync::mpsc::channel();
        let task = runtime.spawn(async move {
            dealer.bind(Place::inproc()).await.unwrap();
            tokio::task::yield_now().await;
            // This poll goes on while the other worker shuts the runtime down.
            started.send(()).unwrap();
            while dealer.try_recv() != Err(RecvError::NoRuntime) {}
            tokio::select! {
                _ = dealer.recv() => {}
                _ = dealer.send("late") => {}
                _ = dealer.flush() => {}
            }
        });
        has_started.recv().unwrap();
        drop(runtime);
        assert!(block_on(task).unwrap_err().is_cancelled());
    });
}
