//! What the two drivers share. They play the roles of the `rpc` cells, as `everyday/src/calls.rs` does.
//!
//! MODE: `multi-thread`.

#[path = "../../everyday/src/meter.rs"]
mod meter;

use std::sync::Mutex;
use std::time::Instant;
use std::{env, io, process, thread};

use bytes::Bytes;
use meter::{Meter, report_laps};
use tokio::runtime::Builder;

pub struct Workload {
    pub role: String,
    pub address: String,
    size: usize,
    pub count: u64,
    width: u64,
    meter: Mutex<&'static Meter>,
}

impl Workload {
    pub fn body(&self, number: u64) -> Bytes {
        let mut body = vec![0; self.size];
        body[..8].copy_from_slice(&number.to_le_bytes());
        body.into()
    }

    fn check(&self, body: &[u8], number: u64) {
        assert!(body.len() == self.size && body[..8] == number.to_le_bytes());
    }

    pub fn record(&self, body: &[u8], number: u64) {
        self.check(body, number);
        self.meter.lock().unwrap().record();
    }

    /// Has WIDTH tasks make one call after another, or times the round trips of one.
    pub async fn call<F>(&'static self, echo: impl Fn(Bytes) -> F + Clone + Send + 'static)
    where
        F: Future<Output = Bytes> + Send,
    {
        if self.role == "req" {
            let mut laps = Vec::new();
            for number in 0..self.count {
                let start = Instant::now();
                self.check(&echo(self.body(number)).await, number);
                laps.push(start.elapsed());
            }
            report_laps(laps);
        }
        for task in 0..self.width {
            let echo = echo.clone();
            tokio::spawn(async move {
                for number in (task..).step_by(self.width as usize) {
                    self.record(&echo(self.body(number)).await, number);
                }
            });
        }
        std::future::pending().await
    }
}

pub fn run<F: Future<Output = ()> + Send + 'static>(play: impl FnOnce(&'static Workload) -> F) {
    let words = Vec::from_iter(env::args().skip(1));
    let [role, endpoint, size, count, width] = &words[..] else {
        panic!("usage: ROLE ENDPOINT SIZE COUNT WIDTH")
    };
    let count = count.parse().unwrap();
    let work = Box::leak(Box::new(Workload {
        role: role.clone(),
        address: endpoint.strip_prefix("tcp://").unwrap().to_owned(),
        size: size.parse().unwrap(),
        count,
        width: width.parse().unwrap(),
        meter: Mutex::new(Meter::new(count)),
    }));
    // The end that reports exits by itself.
    thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
        process::exit(0);
    });
    let mut builder = match env::var("MODE").is_ok_and(|mode| mode.contains("multi-thread")) {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(play(work))).unwrap();
}
