//! Memory and descriptors that peers could make a socket waste.

use std::future::pending;
use std::io::ErrorKind;

use futures::future::join_all;
use zestmq::security::{Admission, Applicant, Authenticator, Refusal, Security};
use zestmq::{Cause, DiscardReason, Limit, Options, Pub, Pull, Push, rpc};
use zestmq_tests::events::{assert_no_failure, next_failure};
use zestmq_tests::sockets::listening;
use zestmq_tests::wire::{MORE, Wire, command, frame, greeting, header, message, ready};
use zestmq_tests::{Flavour, KIB, MIB, Place, frames, isolated, payload, until};

use crate::peak_heap;
use crate::usage::HEAP;

fn alone(setup: &str, test: impl AsyncFnOnce() + Send + 'static) {
    if isolated(setup) {
        Flavour::CurrentThread.run(move || test());
    }
}

#[test]
fn a_message_is_stored_once_however_many_subscribers_wait_for_it() {
    alone("ulimit -n 2048", async || {
        for (topic, size) in [("", 3000), ("topic", 3000), ("topic", 500)] {
            let (publisher, place) =
                (Pub::with_options(Options::default().send_buffer(4 * KIB)), Place::ipc());
            publisher.bind(&place).await.unwrap();
            let mut stalled = Vec::new();
            for _ in 0..500 {
                stalled.push(Wire::connect(&place).await.handshake("SUB").await);
                stalled.last_mut().unwrap().write(&command("SUBSCRIBE", topic.as_bytes())).await;
            }
            publisher.wait_for_subscribers("topic", 500).await.unwrap();
            let body = [b"topic", &payload(size)[..]].concat();
            let peak = peak_heap(async {
                for _ in 0..1200 {
                    publisher.send(&body).await.unwrap();
                }
            });
            let peak = peak.await;
            assert!(publisher.stats().queued().messages() > 400_000);
            assert!(peak < 45 * MIB, "{topic:?}, {size} bytes: {peak}");
            for _ in 0..1000 {
                assert!(stalled[250].recv().await == frames([&body]));
            }
            drop(stalled);
            _ = publisher.close().await;
        }
    });
}

#[test]
fn subscribers_that_join_a_full_cache_get_it_in_slices() {
    alone("", async || {
        let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default()).await;
        publisher.set_last_value_cache(64 * MIB);
        for topic in 0..200_000 {
            publisher.send((topic.to_string(), [0; 150])).await.unwrap();
        }
        let mut joined = Vec::new();
        let peak = peak_heap(async {
            for _ in 0..50 {
                joined.push(Wire::connect(&endpoint).await.handshake("SUB").await);
                joined.last_mut().unwrap().write(&command("SUBSCRIBE", b"")).await;
            }
            publisher.wait_for_subscribers("", 50).await.unwrap();
            let topics = publisher.cache_stats().topics();
            for topic in 200_000 - topics..200_000 {
                assert_eq!(joined[25].recv().await[0], topic.to_string().as_bytes());
            }
        });
        let peak = peak.await;
        assert!(peak < 64 * MIB, "{peak}");
    });
}

#[test]
fn the_memory_of_many_calls_is_given_back() {
    alone("", async || {
        let (client, server) = (rpc::Client::new(), rpc::Server::new());
        client.connect(server.bind(Place::inproc()).await.unwrap()).unwrap();
        tokio::spawn(async move {
            while let Some(request) = server.next().await {
                request.reply("done").await.unwrap();
            }
        });
        let before = HEAP.current_usage();
        assert!(join_all((0..100_000).map(|_| client.call("job"))).await.iter().all(Result::is_ok));
        let kept = HEAP.current_usage().saturating_sub(before);
        assert!(kept < 2 * MIB, "{kept}");
    });
}

#[test]
fn a_frame_that_memory_cannot_hold_ends_only_its_connection() {
    alone("ulimit -v 716800; export MALLOC_ARENA_MAX=1", async || {
        let (pull, endpoint, mut events): (Pull, _, _) = listening(Options::default()).await;
        let mut bystander = Wire::connect(&endpoint).await.handshake("PUSH").await;
        for (start, piece) in
            [(header(0, 1000 * MIB as u64), payload(MIB)), (Vec::new(), frame(MORE, &payload(MIB)))]
        {
            let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
            peer.write(&start).await;
            while peer.try_write(&piece).await.is_ok() {}
            let (cause, event) = next_failure(&mut events).await;
            assert!(
                matches!(cause, Cause::Io(it) if it.kind() == ErrorKind::OutOfMemory),
                "{event}"
            );

            bystander.write(&message([payload(5 * MIB)])).await;
            assert_eq!(pull.recv().await.unwrap().byte_len(), 5 * MIB);
        }
    });
}

#[test]
fn senders_do_not_buffer_what_they_will_discard() {
    async fn flood(peer: &mut Wire) {
        let piece = vec![7; 64 * KIB];
        peer.write(&header(0, 50 * MIB as u64)).await;
        for _ in 0..50 * MIB / piece.len() {
            peer.write(&piece).await;
        }
        for _ in 0..500 {
            peer.write(&frame(MORE, &piece)).await;
        }
        peer.write(&frame(0, b"last")).await;
    }
    alone("", async || {
        let (push, endpoint, _): (Push, _, _) = listening(Options::default()).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("PULL").await;
        let peak = peak_heap(async {
            flood(&mut peer).await;
            until(|| push.stats().discarded_for(DiscardReason::Unwanted).messages() == 2).await;
        });
        assert!(peak.await < 2 * MIB);

        let (publisher, endpoint, _): (Pub, _, _) = listening(Options::default()).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("SUB").await;
        let peak = peak_heap(async {
            flood(&mut peer).await;
            peer.write(&command("SUBSCRIBE", b"news")).await;
            publisher.wait_for_subscribers("news", 1).await.unwrap();
        });
        assert!(peak.await < 2 * MIB);
    });
}

#[test]
fn a_topic_beyond_the_limit_is_refused_before_it_has_arrived() {
    Flavour::CurrentThread.run(async || {
        let (_publisher, endpoint, mut events): (Pub, _, _) =
            listening(Options::default().max_subscription_bytes(MIB)).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("SUB").await;
        peer.write(&[header(0, 500 * MIB as u64), vec![1; KIB]].concat()).await;
        assert!(matches!(
            next_failure(&mut events).await.0,
            Cause::Limit(Limit::SubscriptionBytes(MIB))
        ));
    });
}

#[test]
fn accepting_resumes_as_soon_as_the_backlog_is_small() {
    Flavour::CurrentThread.run(async || {
        let options = Options::default().max_backlog(100 * KIB).recv_hwm(0);
        let (pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
        let mut peer = Wire::connect(&endpoint).await.handshake("PUSH").await;
        peer.write(&message([payload(100)]).repeat(5000)).await;
        drop(peer);
        next_failure(&mut events).await;
        (1..5000).for_each(|_| drop(pull.try_recv().unwrap()));

        let _served =
            join_all((0..3).map(async |_| Wire::connect(&endpoint).await.handshake("PUSH").await))
                .await;
        assert_eq!(pull.stats().unread().messages(), 1);
    });
}

struct Undecided;

impl Authenticator for Undecided {
    async fn authenticate(&self, _: Applicant) -> Result<Admission, Refusal> {
        pending().await
    }
}

#[test]
fn peers_that_hang_up_during_authentication_give_back_their_descriptors() {
    alone("ulimit -n 64", async || {
        let options =
            Options::default().security(Security::null(Undecided)).handshake_timeout(None);
        let (_pull, endpoint, mut events): (Pull, _, _) = listening(options).await;
        for _ in 0..100 {
            let mut peer = Wire::connect(&endpoint).await;
            peer.write(&[greeting([3, 1], "NULL"), ready("PUSH")].concat()).await;
            peer.read(64).await;
            assert_no_failure(&mut events);
            drop(peer);
            assert!(matches!(next_failure(&mut events).await.0, Cause::ClosedByPeer));
        }
    });
}

#[test]
fn closed_sockets_leave_no_memory_behind() {
    async fn open_and_close(count: usize) -> usize {
        let sockets = Vec::from_iter((0..count).map(|_| Pull::new()));
        for socket in &sockets {
            socket.connect(Place::inproc()).unwrap();
        }
        for socket in sockets {
            _ = socket.close().await;
        }
        until(|| tokio::runtime::Handle::current().metrics().num_alive_tasks() == 0).await;
        HEAP.current_usage()
    }
    alone("", async || {
        let (before, after) = (open_and_close(1).await, open_and_close(2000).await);
        assert!(after < before + 200 * KIB, "from {before} to {after}");
    });
}
