//! `copy` from and to librdkafka's mock cluster, while each party fails in turn.

use std::collections::BTreeSet;

use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use zestmq_tests::{Place, isolated, number, until};

use crate::cluster::{Cluster, QUICK_GROUP};
use crate::numbers::{COUNT, assert_each_once, lines, numbers, wide_lines};
use crate::process::{Folder, run, zestmq};
use crate::restarts::sender;

#[test]
fn an_orderly_stop_repeats_nothing_and_a_kill_loses_nothing() {
    run(async || {
        let cluster = Cluster::start(4);
        cluster.fill(&Vec::from_iter(wide_lines().lines().map(Into::into)));
        let from = cluster.input();
        let mut copied = zestmq!("copy --from {from} --to - -n 1234").succeeds().await.stdout;
        assert_eq!(cluster.committed(), 1234);

        let mut copy = zestmq!("copy --from {from} --to -");
        copied += &(copy.line().await + "\n");
        copy.signal("TERM");
        copied += &copy.succeeds().await.stdout;
        let before_kill = copied.lines().count();
        assert_eq!(cluster.committed(), before_kill as i64);

        let mut copy = zestmq!("copy --from {from} --to -");
        for _ in 0..5000 {
            copied += &(copy.line().await + "\n");
        }
        cluster.until_committed(before_kill as i64 + 4000).await;
        copy.signal("KILL");
        copied += copy.ended().await.stdout.rsplit_once('\n').map_or("", |(whole, _)| whole);
        let left = 20_000 - cluster.committed();
        let rest = zestmq!("copy --from {from} --to - -n {left}").succeeds().await.stdout;
        let all: BTreeSet<_> =
            copied.lines().chain(rest.lines()).map(|it| it.parse().unwrap()).collect();
        assert_each_once(all.into_iter().collect());
    });
}

#[test]
fn both_ends_outlast_a_broker_that_is_away() {
    // The mock aborts if it cannot bind its port again, which another test's new child may still hold.
    if !isolated("") {
        return;
    }
    run(async || {
        let cluster = Cluster::start(1);
        let mut writer = zestmq!("copy --from - --to {}", cluster.url());
        let mut reader = zestmq!("copy --from {}&group_id=g --to -", cluster.url());
        writer.write(lines(0..10_000)).await;
        let mut read = Vec::new();
        while read.len() < 10_000 {
            read.push(reader.line().await);
        }
        cluster.mock.broker_down(1).unwrap();
        let mut writer = writer.fed(lines(10_000..20_000)).await;
        writer.says("warning: Kafka").await;
        reader.says("warning: Kafka").await;
        cluster.mock.broker_up(1).unwrap();
        writer.succeeds().await.said("copied 20000 records, dropped 0");
        while read.len() < 20_000 {
            let line = reader.line().await;
            // A reader that its group has dropped meanwhile goes back to its last commit.
            read.truncate(line.parse().unwrap());
            read.push(line);
        }
        assert_eq!(read, numbers(0..20_000));
        let stored = cluster.records();
        assert!(
            stored.iter().map(|it| it.payload().unwrap()).eq(read.iter().map(String::as_bytes))
        );
    });
}

#[test]
fn an_offset_is_committed_only_once_a_zestmq_peer_has_confirmed_it() {
    run(async || {
        let (cluster, place) = (Cluster::start(1), Place::tcp());
        cluster.fill(&numbers(0..100));
        let pull = zestmq::Pull::with_options(zestmq::Options::default().confirm_later(true));
        pull.bind(&place).await.unwrap();
        let copy = zestmq!("copy --from {} --to zmq://{place}", cluster.input());
        for _ in 0..100 {
            pull.recv().await.unwrap();
        }
        pull.confirm(100);
        cluster.until_committed(100).await;

        cluster.fill(&numbers(100..200));
        until(|| pull.stats().unread().messages() == 100).await;
        // To the copy, this is a receiver that was killed.
        assert!(pull.disconnect_peer(pull.peers()[0].id()));
        copy.fails().await.said("the input keeps them").said("100 messages unconfirmed");
        assert_eq!(cluster.committed(), 100);
    });
}

#[test]
fn a_topic_is_filled_once_over_a_restart_of_the_copy() {
    run(async || {
        let (cluster, place, folder) = (Cluster::start(2), Place::tcp(), Folder::new());
        let push = sender(&folder, &format!("cat push -c {place}"));
        let copy =
            |more| zestmq!("copy --from zmq://{place}?bind=true --to {}{more}", cluster.url());
        copy(" -n 777").succeeds().await;
        let stopped = copy("");
        until(|| cluster.records().len() > 777).await;
        stopped.signal("TERM");
        stopped.succeeds().await.said("dropped 0");
        let _last = copy("");
        push.succeeds().await;
        assert_each_once(
            cluster.records().iter().map(|it| number(it.payload().unwrap())).collect(),
        );
    });
}

#[test]
fn a_copy_without_a_group_passes_over_nothing_when_it_joins_again() {
    run(async || {
        let cluster = Cluster::start(1);
        cluster.fill(&["old".into()]);
        let mut copy =
            zestmq!("copy -v --from {}&consumer_options={QUICK_GROUP} --to -", cluster.url());
        copy.says("assigned").await;
        let mut answers = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR; 10];
        answers[9] = RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID;
        cluster.mock.request_errors(RDKafkaApiKey::Heartbeat, &answers);
        copy.says("revoked").await;
        cluster.fill(&["meanwhile".into()]);
        assert_eq!(copy.line().await, "meanwhile");
    });
}

fn subscriber(place: &Place) -> zestmq::Sub {
    let subscriber = zestmq::Sub::new();
    subscriber.subscribe("").unwrap();
    subscriber.connect(place).unwrap();
    subscriber
}

#[test]
fn what_a_subscriber_leaves_goes_to_the_next() {
    run(async || {
        let copies = ["raw_framed", "raw&wait_for_subscribers=1"].map(|format| {
            let (cluster, place) = (Cluster::start(2), Place::tcp());
            let to = format!("zmq://{place}?socket_type=pub&bind=true&format={format}");
            (zestmq!("copy -v --from {} --to {to} -n {COUNT}", cluster.url()), cluster, place)
        });
        for (mut copy, cluster, place) in copies {
            copy.says("assigned").await;
            cluster.fill(&numbers(0..COUNT));
            let mut taken = BTreeSet::new();
            for enough in [COUNT / 4, COUNT / 2] {
                let subscriber = subscriber(&place);
                while taken.len() < enough {
                    taken.insert(last_number(subscriber.recv().await.unwrap()));
                }
                until(|| subscriber.stats().unread().messages() > 0).await;
                _ = subscriber.close().await;
            }
            let last = subscriber(&place);
            while taken.len() < COUNT {
                taken.insert(last_number(last.recv().await.unwrap()));
            }
            let rest = async { while last.recv().await.is_ok() {} };
            tokio::select! {
                ended = copy.succeeds() => {
                    assert!(ended.stderr.contains("they go out again"), "{}", ended.stderr);
                    ended.said("copied 20000 records, dropped 0");
                }
                () = rest => unreachable!(),
            }
        }
    });
}

fn last_number(message: zestmq::Message) -> usize {
    number(&message[message.len() - 1])
}

#[test]
fn a_stop_does_not_wait_for_a_subscriber() {
    run(async || {
        let (cluster, place) = (Cluster::start(1), Place::tcp());
        // The warning about its key shows that the copy has read it.
        cluster.produce([BaseRecord::to("t").key(&b"k"[..]).payload(&b"a"[..])]);
        let to = format!("zmq://{place}?socket_type=pub&bind=true");
        let mut copy = zestmq!("copy --from {} --to {to} --linger 1000", cluster.input());
        copy.says("keys are not copied").await;
        copy.signal("TERM");
        copy.succeeds().await.said("copied 0 records, dropped 0");
        assert_eq!(cluster.committed(), 0);
    });
}

/// The mock refuses commits during a rebalance of the classic protocol, which brokers allow.
#[test]
fn a_member_that_joins_repeats_nothing_that_was_on_its_way() {
    run(async || {
        let (cluster, place) = (Cluster::start(2), Place::tcp());
        cluster.fill(&numbers(0..COUNT));
        let pull = zestmq::Pull::new();
        pull.bind(&place).await.unwrap();
        let from = format!(
            r#"{}&group_id=g&consumer_options=[["group.protocol","consumer"]]"#,
            cluster.url()
        );
        let mut first = zestmq!("copy -v --from {from} --to zmq://{place}?format=raw");
        until(|| pull.stats().unread().messages() > 0).await;
        let _second = zestmq!("copy --from {from} --to zmq://{place}?format=raw");
        first.says("revoked").await;
        let mut taken = Vec::new();
        while taken.len() < COUNT {
            taken.push(number(&pull.recv().await.unwrap()[0]));
        }
        assert_each_once(taken);
        cluster.until_committed(COUNT as i64).await;
    });
}
