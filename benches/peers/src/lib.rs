//! What the drivers share: the command line, the meters and the runtimes.
//! `benches/README.md` gives the contract that every driver keeps.

mod args;
mod meter;

use std::{io, process, thread};

use tokio::runtime::Builder;

pub use args::{Args, Role, flag, number};
pub use meter::{Laps, Meter, timestamp};

/// Runs `main` as a task of a current-thread runtime. `MODE=mt` makes that a multi-thread
/// one, and `nospawn` runs `main` on the calling thread, as `#[tokio::main]` does.
pub fn run_tokio(main: impl Future<Output = ()> + Send + 'static) {
    let mut builder =
        if flag("mt") { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build().unwrap();
    if flag("nospawn") {
        runtime.block_on(main)
    } else {
        runtime.block_on(runtime.spawn(main)).unwrap()
    }
}

/// Exits when stdin closes, which is how a sender learns that all was delivered.
pub fn hold_blocking() -> ! {
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
    process::exit(0)
}

/// [`hold_blocking`], leaving the runtime free to drain its queues.
pub async fn hold() {
    thread::spawn(|| hold_blocking());
    std::future::pending().await
}
