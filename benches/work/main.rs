//! zestmq's driver for the cells in which a program computes between messages.
//!
//! MODE: `current-thread` or `multi-thread`; `work=MICROSECONDS`; and what to measure, which is
//! `age`, `loss`, `tick-recv` or `tick-send`. Each role is a spawned task with default options.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io};

use tokio::runtime::Builder;
use tokio::task::{spawn, spawn_blocking};
use zestmq::{Options, Pull, Push};

const TICK: Duration = Duration::from_millis(1);
/// In the loss cell the receiver computes for this long, and then only counts.
const WORKING_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Age,
    Loss,
    TickBesideRecv,
    TickBesideSend,
}

#[derive(Clone, Copy)]
struct Cell {
    measure: Measure,
    work: Duration,
    size: usize,
    count: usize,
}

fn main() {
    let [_, roles, endpoint, size, count, _] = &Vec::from_iter(env::args())[..] else {
        panic!("usage: ROLE ENDPOINT SIZE COUNT WIDTH");
    };
    let mode = env::var("MODE").unwrap_or_default();
    let measure = mode.split(',').find_map(|word| match word {
        "age" => Some(Measure::Age),
        "loss" => Some(Measure::Loss),
        "tick-recv" => Some(Measure::TickBesideRecv),
        "tick-send" => Some(Measure::TickBesideSend),
        _ => None,
    });
    let work = mode.split(',').find_map(|word| word.strip_prefix("work=")?.parse().ok());
    let cell = Cell {
        measure: measure.expect("MODE says what to measure"),
        work: Duration::from_micros(work.expect("MODE has work=MICROSECONDS")),
        size: size.parse().expect("SIZE is a number"),
        count: count.parse().expect("COUNT is a number"),
    };
    let mut builder = match mode.contains("multi-thread") {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    builder.enable_all().build().unwrap().block_on(async {
        let tasks = Vec::from_iter(roles.split('+').map(|role| match role {
            "pull" => spawn(pull(cell, endpoint.clone())),
            "push" => spawn(push(cell, endpoint.clone())),
            _ => panic!("there is no role {role}"),
        }));
        for task in tasks {
            task.await.unwrap();
        }
    });
}

impl Cell {
    fn options(self) -> Options {
        let seconds = |count| (self.measure == Measure::Loss).then(|| Duration::from_secs(count));
        Options::default().heartbeat_interval(seconds(1)).heartbeat_timeout(seconds(5))
    }

    fn compute_if(self, is_wanted: bool) {
        if is_wanted {
            let start = Instant::now();
            while start.elapsed() < self.work {}
        }
    }
}

/// Unlike `Instant`, this clock means the same to both processes.
fn timestamp() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

/// Leaves out the first tenth, as warm-up.
fn report(mut samples: Vec<Duration>) {
    samples.drain(..samples.len() / 10);
    samples.sort_unstable();
    let micros = |percent: usize| samples[samples.len() * percent / 100].as_secs_f64() * 1e6;
    println!("{:.2} {:.2}", micros(50), micros(99));
}

/// Runs `job`, and if `is_wanted` reports how late a ticker on the same runtime was meanwhile.
/// Missed ticks are made up for, so each counts.
async fn beside_ticker(is_wanted: bool, job: impl Future<Output = ()>) {
    if !is_wanted {
        return job.await;
    }
    let is_done = Arc::new(AtomicBool::new(false));
    let (must_stop, mut ticks) = (Arc::clone(&is_done), tokio::time::interval(TICK));
    let ticker = spawn(async move {
        let (mut delays, mut end) = (Vec::new(), None);
        loop {
            let due = ticks.tick().await;
            delays.push(due.elapsed());
            end = end.or(must_stop.load(Ordering::Relaxed).then(Instant::now));
            if end.is_some_and(|end| due.into_std() >= end) {
                return delays;
            }
        }
    });
    job.await;
    is_done.store(true, Ordering::Relaxed);
    report(ticker.await.unwrap());
}

async fn push(cell: Cell, endpoint: String) {
    let (socket, mut body) = (Push::with_options(cell.options()), vec![0; cell.size]);
    socket.connect(endpoint).unwrap();
    // One message that is not measured, to wait for the connection.
    socket.send(&body).await.unwrap();
    socket.flush().await.unwrap();
    beside_ticker(cell.measure == Measure::TickBesideSend, async {
        for _ in 0..cell.count {
            cell.compute_if(matches!(cell.measure, Measure::Age | Measure::TickBesideSend));
            body[..8].copy_from_slice(&(timestamp().as_nanos() as u64).to_le_bytes());
            socket.send(&body).await.unwrap();
        }
    })
    .await;
    // The end is marked until the receiver has gone, since any one mark may be lost as well.
    if cell.measure == Measure::Loss {
        let waiting = spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink()));
        while !waiting.is_finished() {
            let _full = socket.try_send("");
            tokio::time::sleep(100 * TICK).await;
        }
    } else {
        assert_eq!(socket.close().await.unsent(), 0);
    }
}

async fn pull(cell: Cell, endpoint: String) {
    let socket = Pull::with_options(cell.options());
    socket.bind(endpoint).await.unwrap();
    socket.recv().await.unwrap();
    let (start, mut ages) = (Instant::now(), Vec::new());
    beside_ticker(cell.measure == Measure::TickBesideRecv, async {
        while ages.len() < cell.count {
            let message = socket.recv().await.unwrap();
            let Some(&sent) = message[0].first_chunk() else { break };
            assert_eq!(message.byte_len(), cell.size);
            ages.push(timestamp().saturating_sub(Duration::from_nanos(u64::from_le_bytes(sent))));
            let is_working = cell.measure == Measure::Loss && start.elapsed() < WORKING_TIME;
            cell.compute_if(is_working || cell.measure == Measure::TickBesideRecv);
        }
    })
    .await;
    match cell.measure {
        Measure::Age => report(ages),
        Measure::Loss => println!("{} {}", cell.count - ages.len(), ages.len()),
        _ => {}
    }
}
