//! Numbered messages through cuts, orderly restarts and kills, with default settings.

use serde_json::Value;
use zestmq_tests::relay::Relay;
use zestmq_tests::{Place, libzmq, number, numbered, until, wire};

use crate::numbers::{COUNT, assert_each_once, wide_lines};
use crate::process::{Folder, Process, run, socket, zestmq};

/// Starts `zestmq` with all the numbers as its input. They are far more than a pipe holds.
pub fn sender(folder: &Folder, arguments: &str) -> Process {
    let input = folder.file("numbers", wide_lines());
    let arguments = arguments.replace(' ', "' '");
    Process::shell(&format!("exec $0 '{arguments}' < {input}"))
}

/// The numbers in what `cat`, `copy` or `record` printed.
fn numbers_in(output: &str) -> impl Iterator<Item = usize> {
    output.lines().filter_map(|line| match line.starts_with('{') {
        true => serde_json::from_str::<Value>(line).unwrap()["frames"][0].as_str()?.parse().ok(),
        false => line.parse().ok(),
    })
}

async fn take(receiver: &mut Process, count: usize, taken: &mut Vec<usize>) {
    let total = taken.len() + count;
    while taken.len() < total {
        taken.extend(numbers_in(&receiver.line().await));
    }
}

/// Its output has not been read for a while, so it is stopped with full queues.
async fn stop(receiver: Process, taken: &mut Vec<usize>) {
    receiver.signal("TERM");
    let ended = receiver.succeeds().await;
    let is_of_loss = |line: &str| line.starts_with("warning") && line.contains("message");
    assert!(!ended.stderr.lines().any(is_of_loss), "{}", ended.stderr);
    taken.extend(numbers_in(&ended.stdout));
}

fn receivers(place: &Place) -> [String; 3] {
    [
        format!("copy --from zmq://{place}?bind=true&format=raw --to -"),
        format!("cat pull -b {place}"),
        format!("record pull -b {place}"),
    ]
}

#[test]
fn seven_resets_lose_nothing() {
    run(async || {
        let (place, folder, mut taken) = (Place::tcp(), Folder::new(), Vec::new());
        let relay = Relay::to(&place).await;
        let mut receiver = zestmq!("cat pull -b {place}");
        let push =
            sender(&folder, &format!("copy --from - --to zmq://{}?format=raw", relay.endpoint()));
        for _ in 0..7 {
            take(&mut receiver, COUNT / 8, &mut taken).await;
            relay.cut();
        }
        take(&mut receiver, COUNT / 8, &mut taken).await;
        push.succeeds().await.said("copied 20000 records, dropped 0");
        stop(receiver, &mut taken).await;
        assert_eq!(taken, Vec::from_iter(0..COUNT));
    });
}

#[test]
fn a_slow_collector_is_redeployed_three_times() {
    run(async || {
        let (place, folder) = (Place::tcp(), Folder::new());
        for command in receivers(&place) {
            let (push, mut taken) = (sender(&folder, &format!("cat push -c {place}")), Vec::new());
            for _ in 0..3 {
                let mut receiver = zestmq!("{command}");
                take(&mut receiver, 1000, &mut taken).await;
                stop(receiver, &mut taken).await;
            }
            assert!(taken.len() < COUNT, "{command} left its sender nothing");
            let mut last = zestmq!("{command}");
            take(&mut last, COUNT - taken.len(), &mut taken).await;
            push.succeeds().await;
            stop(last, &mut taken).await;
            assert_eq!(taken, Vec::from_iter(0..COUNT), "{command}");
        }
    });
}

#[test]
fn a_signal_loses_nothing_of_libzmqs_either() {
    run(async || {
        let all_bytes = bytes_of_connected_push();
        for index in 0..3 {
            let (place, mut taken) = (Place::tcp(), Vec::new());
            let relay = Relay::to(&place).await;
            let (command, push) = (&receivers(&place)[index], connected_push(&relay).await);
            let mut first = zestmq!("{command}");
            take(&mut first, 1, &mut taken).await;
            // In mid-stream, libzmq itself would drop the message that it was writing.
            relay.wait_for(|traffic| traffic.bytes[0] >= all_bytes).await;
            stop(first, &mut taken).await;
            let mut second = zestmq!("{command}");
            push.send([COUNT.to_string()]).await;
            take(&mut second, COUNT + 1 - taken.len(), &mut taken).await;
            assert_eq!(taken, Vec::from_iter(0..=COUNT), "{command}");
        }
    });
}

/// A PUSH of libzmq's with all the numbers queued.
async fn connected_push(relay: &Relay) -> libzmq::Socket {
    let push = socket("PUSH").await;
    push.set("SNDHWM", 0).await;
    push.connect(relay.endpoint()).await;
    push.send_all(numbered(0..COUNT)).await;
    push
}

fn bytes_of_connected_push() -> usize {
    let handshake = wire::greeting([3, 1], "NULL").len() + wire::ready("PUSH").len();
    handshake + numbered(0..COUNT).into_iter().map(|it| wire::message(it).len()).sum::<usize>()
}

#[test]
fn two_workers_are_replaced() {
    run(async || {
        let (place, folder, mut taken) = (Place::tcp(), Folder::new(), Vec::new());
        let push = sender(&folder, &format!("cat push -b {place}"));
        for _ in 0..2 {
            let mut worker = zestmq!("cat pull -c {place}");
            take(&mut worker, 1000, &mut taken).await;
            stop(worker, &mut taken).await;
        }
        let mut last = zestmq!("cat pull -c {place}");
        take(&mut last, COUNT - taken.len(), &mut taken).await;
        push.succeeds().await;
        stop(last, &mut taken).await;
        assert_each_once(taken);
    });
}

#[test]
fn whatever_stands_in_the_middle_is_restarted() {
    run(async || {
        let folder = Folder::new();
        for middle in [
            "copy --from zmq://IN?bind=true&format=raw --to zmq://OUT?format=raw",
            "proxy pull-push --frontend IN --backend-connect OUT",
        ] {
            let (front, back, mut taken) = (Place::tcp(), Place::tcp(), Vec::new());
            let middle = middle.replace("IN", front.endpoint()).replace("OUT", back.endpoint());
            let mut receiver = zestmq!("cat pull -b {back}");
            let (first, push) =
                (zestmq!("{middle}"), sender(&folder, &format!("cat push -c {front}")));
            take(&mut receiver, 1000, &mut taken).await;
            first.signal("TERM");
            let restart = async {
                first.succeeds().await.said("dropped 0");
                zestmq!("{middle}")
            };
            let (_second, ()) =
                tokio::join!(restart, take(&mut receiver, COUNT - 1000, &mut taken));
            push.succeeds().await;
            stop(receiver, &mut taken).await;
            assert_eq!(taken, Vec::from_iter(0..COUNT), "{middle}");
        }
    });
}

#[test]
fn every_request_is_answered_once_over_a_restart_of_its_proxy() {
    run(async || {
        for device in ["router-dealer", "queue --jobs-per-worker 100"] {
            let (front, back) = (Place::tcp(), Place::tcp());
            let _worker = Process::shell(&format!("exec $0 cat rep --echo -b {back} > /dev/null"));
            let proxy = || zestmq!("proxy {device} --frontend {front} --backend-connect {back}");
            let (first, client) = (proxy(), zestmq::Dealer::new());
            client.connect(&front).unwrap();
            let asking = async {
                for request in 0..COUNT {
                    client.send(["", &request.to_string()]).await.unwrap();
                }
            };
            let answer = async || number(&client.recv().await.unwrap()[1]);
            let hearing = async {
                let mut answers = vec![answer().await];
                first.signal("TERM");
                let restart = async {
                    first.succeeds().await.said("dropped 0");
                    proxy()
                };
                let rest = async {
                    while answers.len() < COUNT {
                        answers.push(answer().await);
                    }
                };
                let _second = tokio::join!(restart, rest);
                answers
            };
            assert_each_once(tokio::join!(asking, hearing).1);
        }
    });
}

#[test]
fn a_killed_receiver_fails_its_sender_unless_that_sends_again() {
    run(async || {
        let folder = Folder::new();
        let senders = [
            ("cat push -c @", " --resend-unconfirmed"),
            ("copy --from - --to zmq://@?format=raw", "&resend_unconfirmed=true"),
        ];
        for (command, option) in
            senders.into_iter().flat_map(|(it, option)| [(it, ""), (it, option)])
        {
            let (place, mut taken) = (Place::tcp(), Vec::new());
            let relay = Relay::to(&place).await;
            let push = sender(&folder, &(command.replace('@', relay.endpoint()) + option));
            let mut killed = zestmq!("cat pull -b {place}");
            take(&mut killed, 1000, &mut taken).await;
            // This is more than those lines and a full pipe, so some messages die with it.
            relay.wait_for(|traffic| traffic.bytes[0] > 250_000).await;
            killed.signal("KILL");
            let rest = killed.ended().await.stdout;
            taken.extend(numbers_in(rest.rsplit_once('\n').map_or("", |(whole, _)| whole)));
            let path = folder.file("rest", "");
            let successor = Process::shell(&format!("exec $0 cat pull -b {place} > {path}"));
            let ended = push.ended().await;
            drop(successor);
            taken.extend(numbers_in(&std::fs::read_to_string(path).unwrap()));
            taken.sort();
            taken.dedup();
            if option.is_empty() {
                let line =
                    ended.stderr.lines().find(|it| it.contains("messages unconfirmed")).unwrap();
                let unconfirmed: usize = line.split(' ').nth(1).unwrap().parse().unwrap();
                assert!((1..=unconfirmed).contains(&(COUNT - taken.len())), "{line}");
            } else {
                assert_each_once(taken);
            }
            assert_eq!(ended.code, Some(option.is_empty().into()), "{ended:?}");
        }
    });
}

#[test]
fn a_sender_waits_for_a_receiver_that_takes_nothing_and_counts_that() {
    run(async || {
        let recording = r#"{"time_us":1,"frames":["a"]}"#;
        for command in ["cat push -c @", "replay push -c @", "copy --from - --to zmq://@"] {
            let (place, pull) = (Place::tcp(), zestmq::Pull::new());
            pull.bind(&place).await.unwrap();
            let push = zestmq!("{} --linger 0", command.replace('@', place.endpoint()));
            let mut push = push.fed(format!("{recording}\n").repeat(3)).await;
            pull.recv().await.unwrap();
            push.says("waiting for a peer to confirm").await;
            push.signal("TERM");
            push.fails().await.said("2 messages unconfirmed");
        }
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn what_an_output_has_not_taken_stays_with_the_sender() {
    run(async || {
        let (place, nobody, push) = (Place::tcp(), Place::tcp(), zestmq::Push::new());
        push.bind(&place).await.unwrap();
        let from = format!("zmq://{place}");
        let full = zestmq!("copy --from {from} --to file:///dev/full");
        for message in ["a", "b", "c"] {
            // The warning about the first frame shows that a copy has read it.
            push.send(["x", message]).await.unwrap();
        }
        full.fails().await;
        let mut stuck = zestmq!("copy --from {from} --to zmq://{nobody} --linger 0");
        stuck.says("metadata frame").await;
        stuck.signal("TERM");
        stuck.fails().await;
        assert_eq!(zestmq!("copy --from {from} --to - -n 1").succeeds().await.stdout, "a\n");
        assert_eq!(zestmq!("cat pull -c {place} -n 2").succeeds().await.stdout, "x\tb\nx\tc\n");
        push.confirmed().await.unwrap();
    });
}

#[test]
fn a_copy_from_a_publisher_outlives_a_killed_worker_since_nobody_keeps_its_feed() {
    run(async || {
        let (feed, work, publisher) = (Place::tcp(), Place::tcp(), zestmq::Pub::new());
        publisher.bind(&feed).await.unwrap();
        let (from, to) = (format!("zmq://{feed}?socket_type=sub"), format!("zmq://{work}"));
        let mut copy = zestmq!("copy --from {from} --to {to}?format=raw");
        publisher.wait_for_subscribers("", 1).await.unwrap();
        publisher.send("lost").await.unwrap();
        let killed = zestmq::Pull::new();
        killed.bind(&work).await.unwrap();
        until(|| killed.stats().unread().messages() == 1).await;
        assert!(killed.disconnect_peer(killed.peers()[0].id()));
        copy.says("confirm").await;
        _ = killed.close().await;
        let mut successor = zestmq!("cat pull -b {work}");
        publisher.send("next").await.unwrap();
        assert_eq!(successor.line().await, "next");
        copy.signal("TERM");
        let ended = copy.fails().await;
        assert!(!ended.said("copied 1 record, dropped 1").stderr.contains("keeps them"));
    });
}

#[test]
fn a_stopped_subscriber_takes_what_has_arrived_since_its_publisher_keeps_nothing() {
    run(async || {
        let (place, behind) = (Place::tcp(), Place::tcp());
        for command in [
            format!("record sub -c {place}"),
            format!("copy --from zmq://{place}?socket_type=sub&format=raw --to -"),
            format!(
                "proxy xsub-xpub --frontend-connect {place} --backend {behind} --nodrop --send-hwm 1"
            ),
        ] {
            let (publisher, first, mut taken) =
                (zestmq::Pub::new(), zestmq!("{command}"), Vec::new());
            publisher.bind(&place).await.unwrap();
            let last = command
                .starts_with("proxy")
                .then(|| zestmq!("cat sub -c {behind} -n 900 --recv-hwm 1"));
            publisher.wait_for_subscribers("", 1).await.unwrap();
            // Far more than a pipe holds, and fewer than a queue does.
            for number in 0..900 {
                publisher.send(format!("{number:04000}")).await.unwrap();
            }
            // Closing waits until the subscriber has them.
            _ = publisher.close().await;
            let behind = async {
                let Some(last) = last else { return String::new() };
                last.succeeds().await.stdout
            };
            let printed = tokio::join!(stop(first, &mut taken), behind).1;
            assert!(taken.into_iter().chain(numbers_in(&printed)).eq(0..900), "{command}");
        }
    });
}
