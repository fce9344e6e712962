//! 5,000 topics change 100,000 times a second, and a subscriber can handle a fifth of that. Under each
//! policy, how old is what it reads, and how many topics does it end up wrong about?
//!
//!     cargo run --release --example price_feed

use std::collections::HashMap;
use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use zestmq::{Options, Policy, Pub, blocking};

const TOPICS: u64 = 5000;
const UPDATES: u64 = 300_000;
const INTERVAL: Duration = Duration::from_micros(10);
const WORK: Duration = Duration::from_micros(50);

/// For each topic, when its latest value was due, in microseconds since the start.
type Prices = HashMap<Vec<u8>, u64>;
type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;
type Setup = fn(&Pub, &blocking::Sub);

const SETUPS: [(&str, Setup); 6] = [
    ("drop", |_, _| {}),
    ("wait", |publisher, _| publisher.set_policy(Policy::Wait)),
    ("conflate", |_, subscriber| subscriber.set_conflate(true)),
    ("latest, at the publisher", |publisher, _| publisher.set_policy(Policy::LatestPerTopic)),
    ("the same, 64 KiB buffers", |publisher, subscriber| {
        publisher.set_policy(Policy::LatestPerTopic);
        publisher.update_options(|options: Options| options.send_buffer(64 << 10));
        subscriber.update_options(|options: Options| options.recv_buffer(64 << 10));
    }),
    ("latest, at both ends", |publisher, subscriber| {
        publisher.set_policy(Policy::LatestPerTopic);
        subscriber.set_latest_per_topic(true);
    }),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    println!("policy                    wrong topics  median age  oldest    read  known missed");
    for (name, setup) in SETUPS {
        let (publisher, subscriber) = (Pub::new(), blocking::Sub::new());
        setup(&publisher, &subscriber);
        subscriber.subscribe("")?;
        subscriber.connect(publisher.bind("tcp://127.0.0.1:0").await?)?;
        publisher.wait_for_subscribers("", 1).await?;

        let (start, reader) = (Instant::now(), subscriber.clone());
        let reading = thread::spawn(move || read(&reader, start));
        let truth = publish(&publisher, start).await?;
        _ = publisher.close().await;
        let (seen, mut ages) = reading.join().expect("it does not panic")?;

        let wrong = truth.iter().filter(|&(topic, price)| seen.get(topic) != Some(price)).count();
        ages.sort();
        let [median, oldest] =
            [ages[ages.len() / 2], ages[ages.len() - 1]].map(|it| it.as_secs_f32());
        let stats = subscriber.stats();
        let (read, missed) = (ages.len(), stats.missed() + stats.discarded().messages());
        println!("{name:<26}{wrong:>12}{median:>10.2} s{oldest:>6.2} s{read:>8}{missed:>14}");
    }
    Ok(())
}

async fn publish(publisher: &Pub, start: Instant) -> Outcome<Prices> {
    let (mut truth, mut random) = (Prices::new(), fastrand::Rng::with_seed(1));
    for update in 0..UPDATES {
        let due = INTERVAL * update as u32;
        if start.elapsed() < due {
            tokio::time::sleep_until((start + due).into()).await;
        }
        let (topic, price) = (format!("price.{}", random.u64(..TOPICS)), due.as_micros() as u64);
        publisher.publish(&topic, format!("{price:064}")).await?;
        truth.insert(topic.into(), price);
    }
    Ok(truth)
}

/// Returns what it believes once the publisher has left, and the age of each message that it read.
fn read(subscriber: &blocking::Sub, start: Instant) -> Outcome<(Prices, Vec<Duration>)> {
    let (mut seen, mut ages) = (Prices::new(), Vec::new());
    let is_over =
        || !subscriber.peers()[0].is_connected() && subscriber.stats().unread().messages() == 0;
    loop {
        let Ok(message) = subscriber.recv_timeout(Duration::from_millis(100)) else {
            if is_over() {
                return Ok((seen, ages));
            }
            continue;
        };
        let (began, price) = (Instant::now(), str::from_utf8(&message[1])?.parse()?);
        ages.push(began - (start + Duration::from_micros(price)));
        seen.insert(message[0].to_vec(), price);
        while began.elapsed() < WORK {}
    }
}
