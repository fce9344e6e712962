//! zestmq's driver for the cells in which a program computes between messages.
//!
//! MODE: `current-thread` or `multi-thread`; `work=MICROSECONDS`; and what to measure, which is
//! `age`, `loss`, `tick-recv` or `tick-send`. Each role is a spawned task with default options, or with `main`
//! the body of `#[tokio::main]`.
//! `age` also takes `burst=N`, for so many sends after each computation, and `blocking`, for no runtime.
//! With `tally` the sender prints the seconds for which it computed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io};

use tokio::runtime::Builder;
use tokio::task::{spawn, spawn_blocking};
use zestmq::{Message, Options, Pull, Push, blocking};

const TICK: Duration = Duration::from_millis(1);
/// In the loss cell the receiver computes for this long, and then only counts.
const WORKING_TIME: Duration = Duration::from_secs(8);
/// Between two readings of the clock that are further apart, something else had the CPU.
const LONGEST_STEP: Duration = Duration::from_micros(1);

/// Reading the thread's CPU clock instead would let the scheduler end its turn sooner.
static COMPUTED_NANOS: AtomicU64 = AtomicU64::new(0);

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
    burst: usize,
    tallies: bool,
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
    let number = |key| mode.split(',').find_map(|word| word.strip_prefix(key)?.parse().ok());
    let cell = Cell {
        measure: measure.expect("MODE says what to measure"),
        work: Duration::from_micros(number("work=").expect("MODE has work=MICROSECONDS")),
        burst: number("burst=").unwrap_or(1) as usize,
        tallies: mode.contains("tally"),
        size: size.parse().expect("SIZE is a number"),
        count: count.parse().expect("COUNT is a number"),
    };
    if mode.contains("blocking") {
        assert!(cell.measure == Measure::Age, "only ages are measured with no runtime");
        return match &roles[..] {
            "pull" => pull_blocking(cell, endpoint),
            "push" => push_blocking(cell, endpoint),
            _ => panic!("there is no blocking role {roles}"),
        };
    }
    let mut builder = match mode.contains("multi-thread") || mode.contains("main") {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    builder.enable_all().build().unwrap().block_on(async {
        match &roles[..] {
            "pull" if mode.contains("main") => return pull(cell, endpoint.clone()).await,
            "push" if mode.contains("main") => return push(cell, endpoint.clone()).await,
            _ => {}
        }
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
            let (mut passed, mut computed) = (Duration::ZERO, Duration::ZERO);
            while passed < self.work {
                let step = start.elapsed() - passed;
                passed += step;
                if step < LONGEST_STEP {
                    computed += step;
                }
            }
            COMPUTED_NANOS.fetch_add(computed.as_nanos() as u64, Ordering::Relaxed);
        }
    }

    fn report_computing(self) {
        if self.tallies {
            println!("{}", COMPUTED_NANOS.load(Ordering::Relaxed) as f64 / 1e9);
        }
    }

    /// Does the work that comes before the send with this index, and then writes the time.
    fn prepare(self, index: usize, body: &mut [u8]) {
        let computes = matches!(self.measure, Measure::Age | Measure::TickBesideSend);
        self.compute_if(computes && index.is_multiple_of(self.burst));
        body[..8].copy_from_slice(&(timestamp().as_nanos() as u64).to_le_bytes());
    }

    /// `None` for the empty message that marks the end.
    fn age(self, message: &Message) -> Option<Duration> {
        let sent = Duration::from_nanos(u64::from_le_bytes(*message[0].first_chunk()?));
        assert_eq!(message.byte_len(), self.size);
        Some(timestamp().saturating_sub(sent))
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
        for index in 0..cell.count {
            cell.prepare(index, &mut body);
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
        cell.report_computing();
    }
}

async fn pull(cell: Cell, endpoint: String) {
    let socket = Pull::with_options(cell.options());
    socket.bind(endpoint).await.unwrap();
    socket.recv().await.unwrap();
    let (start, mut ages) = (Instant::now(), Vec::new());
    beside_ticker(cell.measure == Measure::TickBesideRecv, async {
        while ages.len() < cell.count {
            let Some(age) = cell.age(&socket.recv().await.unwrap()) else { break };
            ages.push(age);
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

fn push_blocking(cell: Cell, endpoint: &str) {
    let (socket, mut body) = (blocking::Push::new(), vec![0; cell.size]);
    socket.connect(endpoint).unwrap();
    socket.send(&body).unwrap();
    socket.flush().unwrap();
    for index in 0..cell.count {
        cell.prepare(index, &mut body);
        socket.send(&body).unwrap();
    }
    assert_eq!(socket.close().unsent(), 0);
    cell.report_computing();
}

fn pull_blocking(cell: Cell, endpoint: &str) {
    let socket = blocking::Pull::new();
    socket.bind(endpoint).unwrap();
    socket.recv().unwrap();
    report((0..cell.count).map(|_| cell.age(&socket.recv().unwrap()).unwrap()).collect());
}
