//! Whatever the order of publishes, stalls and subscriptions, a subscriber ends with each topic's last
//! value, and never sees one go backwards.

use zestmq::{Notice, Policy};
use zestmq_tests::{both_flavours, until};

use crate::*;

both_flavours!(any_interleaving_converges);

const PREFIXES: [&str; 5] = ["", "t.", "t.1", "t.2", "t.21"];

struct Follower {
    sub: Sub,
    prefixes: Vec<&'static str>,
    seen: View,
    has_settled: bool,
}

impl Follower {
    fn read(&mut self, most: usize) {
        for message in std::iter::from_fn(|| self.sub.try_recv().ok()).take(most) {
            match message.notice() {
                None => self.seen.apply(&message[0], &message[1]),
                Some(notice) => self.has_settled |= notice == Notice::SnapshotEnd(b"settled"),
            }
        }
    }

    fn is_right(&self, last: &View) -> bool {
        let is_wanted =
            |topic: &[u8]| self.prefixes.iter().any(|it| topic.starts_with(it.as_bytes()));
        last.0
            .iter()
            .all(|(topic, version)| !is_wanted(topic) || self.seen.0.get(topic) == Some(version))
    }
}

async fn run(seed: u64, place: Place) {
    let mut random = fastrand::Rng::with_seed(seed);
    let publisher = Pub::with_options(tight().send_hwm(random.usize(1..30)));
    publisher.set_policy(Policy::LatestPerTopic);
    publisher.set_last_value_cache(1 << 20);
    publisher.bind(&place).await.unwrap();
    let mut followers = [(); 3].map(|()| {
        let sub = Sub::with_options(tight().recv_hwm(random.usize(1..30)));
        sub.set_notices(true);
        sub.connect(&place).unwrap();
        Follower { sub, prefixes: Vec::new(), seen: View::default(), has_settled: false }
    });
    let (mut last, mut version) = (View::default(), 0);
    for _ in 0..200 {
        let (follower, prefix) = (&mut followers[random.usize(..3)], PREFIXES[random.usize(..5)]);
        match random.u8(..16) {
            0..6 => {
                for _ in 0..random.usize(1..40) {
                    version += 1;
                    let mut update = update(random.usize(..30), version);
                    update[2].resize([0, 300, 5000][random.usize(..3)], 0);
                    last.apply(&update[0], &update[1]);
                    assert_eq!(publisher.try_send(update).unwrap().missed(), 0);
                }
            }
            6..9 => follower.read(random.usize(1..60)),
            9 | 10 => {
                follower.prefixes.push(prefix);
                follower.sub.subscribe(prefix).unwrap();
            }
            11 if let Some(prefix) = follower.prefixes.pop() => {
                follower.sub.unsubscribe(prefix).unwrap()
            }
            12 => _ = follower.sub.refresh(prefix),
            13 => follower.sub.set_latest_per_topic(random.bool()),
            14 => publisher.update_options(|options| options.send_hwm(random.usize(1..30))),
            _ => tokio::task::yield_now().await,
        }
    }
    for follower in &mut followers {
        // Its answer follows those to every subscription, and asks for no topic itself.
        follower.sub.wait_for_peers(1).await.unwrap();
        follower.sub.refresh("settled");
        let is_over = || {
            follower.read(usize::MAX);
            follower.has_settled
        };
        until(is_over).await;
        assert!(follower.is_right(&last), "seed {seed} over {place}");
    }
    let stats = publisher.stats();
    assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued());
}

async fn any_interleaving_converges() {
    let seeds = std::env::var("ZESTMQ_TEST_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        run(seed, if seed % 6 == 0 { Place::ipc() } else { Place::inproc() }).await;
    }
}
