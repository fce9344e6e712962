//! zestmq's driver for everyday workloads: the public API, default options, and a number in every
//! message that its receiver checks.
//!
//! MODE, for the program: `multi-thread`, `main` for the body of `#[tokio::main]`, or `blocking`; `batch=N`; `shm`; `loan`; `rpc`; `spawn`; `tls`. For the
//! workload: `ws`, `draft`, `group`, `mixed`, `frames`, `whole`, `curve`, `deal`, `topics=N`, `clients=N`, `lossy`, `stalled`,
//! and `pause=MICROSECONDS` between round trips.

mod calls;
mod draft;
mod meter;
mod tasks;
mod threads;
mod tls;
mod workload;

use std::{env, io, process, thread};

use tokio::runtime::Builder;
use workload::{Workload, flag};

fn main() {
    let words = Vec::from_iter(env::args().skip(1));
    let [roles, rest @ ..] = &words[..] else { panic!("usage: ROLE ENDPOINT SIZE COUNT WIDTH") };
    let workload = Workload::parse(rest);
    // The end that reports exits by itself.
    thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
        process::exit(0);
    });
    if flag("blocking") {
        return thread::scope(|scope| {
            roles.split('+').for_each(|role| drop(scope.spawn(|| threads::play(role, workload))));
        });
    }
    let mut builder = match flag("multi-thread") || flag("main") {
        true => Builder::new_multi_thread(),
        false => Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build().unwrap();
    let program = tasks::play(roles.clone(), workload);
    match flag("main") {
        true => runtime.block_on(program),
        false => runtime.block_on(runtime.spawn(program)).unwrap(),
    }
}
