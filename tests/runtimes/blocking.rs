//! The blocking sockets, on threads that have no runtime.

use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use zestmq::blocking::{Pub, Pull, Push, Rep, Req, Sub};
use zestmq::{RecvError, RequestError, SendError};
use zestmq_tests::libzmq::{self, Libzmq};
use zestmq_tests::{ANY_PORT, Place, frames, numbered, within_deadline};

const MOMENT: Duration = Duration::from_millis(5);

/// Runs `test` over TCP and IPC, with two libzmq sockets of these types bound to the endpoints.
fn with_peers(types: [&'static str; 2], test: fn([(libzmq::Socket, &str); 2])) {
    within_deadline(move || {
        let libzmq = Libzmq::start();
        for new_place in [Place::tcp, Place::ipc_of_libzmq] {
            let places = [new_place(), new_place()];
            test([0, 1].map(|index| {
                let peer = block_on(libzmq.socket(types[index]));
                block_on(peer.bind(&places[index]));
                (peer, places[index].endpoint())
            }));
        }
    });
}

#[test]
fn a_pipeline_runs_through_two_threads() {
    with_peers(["PUSH", "PULL"], |[(source, from), (sink, to)]| {
        let (pull, push) = (Pull::new(), Push::new());
        pull.connect(from).unwrap();
        push.connect(to).unwrap();
        let worker = thread::spawn(move || {
            (0..5000).for_each(|_| push.send(pull.recv().unwrap()).unwrap());
            push.close().unsent()
        });
        let flow = async { tokio::join!(source.send_all(numbered(0..5000)), sink.recv_many(5000)) };
        assert_eq!(block_on(flow).1, numbered(0..5000));
        assert_eq!(worker.join().unwrap(), 0);
    });
}

#[test]
fn publishing_and_subscribing() {
    with_peers(["XPUB", "SUB"], |[(their_pub, from), (their_sub, to)]| {
        let (sub, publisher) = (Sub::new(), Pub::new());
        sub.subscribe("news").unwrap();
        sub.connect(from).unwrap();
        assert_eq!(block_on(their_pub.recv()), frames(["\x01news"]));
        block_on(their_pub.send(["news", "in"]));
        assert_eq!(sub.recv().unwrap(), ["news", "in"].into());

        block_on(their_sub.set("SUBSCRIBE", "news"));
        publisher.connect(to).unwrap();
        publisher.wait_for_subscribers("news", 1).unwrap();
        assert_eq!(publisher.publish("news", "out").unwrap().taken(), 1);
        assert_eq!(block_on(their_sub.recv()), frames(["news", "out"]));
    });
}

#[test]
fn a_request_passes_through_and_its_reply_comes_back() {
    with_peers(["REQ", "REP"], |[(client, from), (server, to)]| {
        let (rep, req) = (Rep::new(), Req::new());
        rep.connect(from).unwrap();
        req.connect(to).unwrap();
        let broker = thread::spawn(move || {
            rep.send(req.request(rep.recv().unwrap()).unwrap()).unwrap();
        });
        block_on(async {
            client.send(["ask"]).await;
            assert_eq!(server.recv().await, frames(["ask"]));
            server.send(["answer"]).await;
            assert_eq!(client.recv().await, frames(["answer"]));
        });
        broker.join().unwrap();
    });
}

#[test]
fn a_call_that_times_out_has_no_effect() {
    with_peers(["PUSH", "PULL"], |[(source, from), (sink, to)]| {
        let (pull, push) = (Pull::new(), Push::new());
        assert_eq!(pull.recv_timeout(MOMENT), Err(RecvError::TimedOut));
        assert_eq!(push.send_timeout("lost", MOMENT), Err(SendError::TimedOut("lost".into())));
        assert_eq!(Req::new().request_timeout("lost", MOMENT), Err(RequestError::TimedOut));
        pull.connect(from).unwrap();
        push.connect(to).unwrap();
        block_on(source.send(["kept"]));
        push.send(pull.recv().unwrap()).unwrap();
        assert_eq!(block_on(sink.recv()), frames(["kept"]));
    });
}

#[test]
fn closing_releases_a_blocked_thread() {
    within_deadline(|| {
        let pull = Pull::new();
        let endpoint = pull.bind(ANY_PORT).unwrap();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| [pull.recv(), pull.recv()]);
            let push = block_on(Libzmq::start().socket("PUSH"));
            block_on(push.connect(endpoint));
            block_on(push.send(["only"]));
            while pull.stats().received().messages() == 0 || pull.stats().unread().messages() > 0 {
                thread::yield_now();
            }
            _ = pull.close();
            assert_eq!(blocked.join().unwrap(), [Ok("only".into()), Err(RecvError::Closed)]);
        });
    });
}
