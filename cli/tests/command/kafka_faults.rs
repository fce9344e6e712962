//! `copy` from and to librdkafka's mock cluster, while each party fails in turn.

use rdkafka::Message;

use crate::cluster::Cluster;
use crate::process::{lines, numbers, run, zestmq};

fn sorted(lines: impl IntoIterator<Item: AsRef<str>>) -> Vec<usize> {
    let mut numbers: Vec<_> = lines.into_iter().map(|it| it.as_ref().parse().unwrap()).collect();
    numbers.sort();
    numbers
}

#[test]
fn an_orderly_stop_repeats_nothing_and_a_kill_loses_nothing() {
    run(async || {
        let cluster = Cluster::start(4);
        // Long enough that the pipe holds few of them.
        cluster.fill(&Vec::from_iter((0..20_000).map(|number| format!("{number:0100}"))));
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
        let mut all = sorted(copied.lines().chain(rest.lines()));
        all.dedup();
        assert_eq!(all, Vec::from_iter(0..20_000));
    });
}

#[test]
fn both_ends_outlast_a_broker_that_is_away() {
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
            read.push(reader.line().await);
        }
        assert_eq!(read, numbers(0..20_000));
        let stored = cluster.records();
        assert!(
            stored.iter().map(|it| it.payload().unwrap()).eq(read.iter().map(String::as_bytes))
        );
    });
}
