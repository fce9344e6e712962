//! `zestmq bench`: pairs of `zestmq perf` processes on this host.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::perf::{bandwidth, rate};

/// How long each row is measured for, after a short trial that finds its message count.
const SECONDS_PER_ROW: f64 = 1.2;

struct Row {
    pattern: &'static str,
    /// The end that binds, and the end that connects.
    roles: [&'static str; 2],
    size: (u32, &'static str),
    endpoint: &'static str,
    subscribers: u32,
    trial_count: u64,
}

const ROWS: [Row; 9] = {
    const fn push(size: (u32, &'static str), trial_count: u64) -> Row {
        let (pattern, roles, endpoint) = ("PUSH/PULL", ["pull", "push"], "tcp://127.0.0.1:0");
        Row { pattern, roles, size, endpoint, subscribers: 1, trial_count }
    }
    const SMALL: Row = push((64, "64 B"), 500_000);
    const ROUND_TRIP: Row =
        Row { pattern: "REQ/REP", roles: ["rep", "req"], trial_count: 2_000, ..SMALL };
    [
        SMALL,
        push((1 << 10, "1 KiB"), 100_000),
        push((16 << 10, "16 KiB"), 10_000),
        push((1 << 20, "1 MiB"), 200),
        Row { pattern: "PUB/SUB", roles: ["pub", "sub"], ..SMALL },
        Row {
            pattern: "PUB/SUB ×8",
            roles: ["pub", "sub"],
            subscribers: 8,
            trial_count: 100_000,
            ..SMALL
        },
        ROUND_TRIP,
        Row { pattern: "PUSH/PULL ipc", endpoint: "ipc://*", ..SMALL },
        Row { pattern: "REQ/REP ipc", endpoint: "ipc://*", ..ROUND_TRIP },
    ]
};

pub fn run() -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: add --release for figures that mean something.");
    }
    let mut out = io::stdout();
    writeln!(
        out,
        "Two processes over loopback TCP or ipc://, one send and one receive for each message\n"
    )?;
    print_row(&mut out, ["pattern", "size", "rate", "bandwidth", "p50", "p99"])?;
    for (index, row) in ROWS.iter().enumerate() {
        let (pattern, size) = (row.pattern, row.size.1);
        let progress = format!("[{}/{}] measuring {pattern} at {size}...", index + 1, ROWS.len());
        let figures = with_progress(&progress, || row.measure())
            .with_context(|| format!("cannot measure {pattern} at {size}"))?;
        let [rate, bandwidth, p50, p99] = figures.each_ref().map(String::as_str);
        print_row(&mut out, [pattern, size, rate, bandwidth, p50, p99])?;
    }
    writeln!(out, "\nPUB/SUB counts deliveries. REQ/REP counts and times round trips.")?;
    Ok(())
}

fn print_row(out: &mut impl Write, [a, b, c, d, e, f]: [&str; 6]) -> io::Result<()> {
    writeln!(out, "{}", format!("{a:<13} {b:>7} {c:>13} {d:>11} {e:>9} {f:>9}").trim_end())
}

/// On a terminal, the line is rubbed out again. Elsewhere the rows themselves show progress.
fn with_progress<T>(line: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    eprint!("{line}");
    let result = work();
    eprint!("\r{:width$}\r", "", width = line.len());
    result
}

impl Row {
    fn is_round_trip(&self) -> bool {
        self.roles[0] == "rep"
    }

    fn per_second(&self, first_figure: f64) -> f64 {
        if self.is_round_trip() { 1e6 / first_figure } else { first_figure }
    }

    fn measure(&self) -> Result<[String; 4]> {
        let trial = self.per_second(self.run_pair(self.trial_count)?[0]);
        let count = trial * SECONDS_PER_ROW / f64::from(self.subscribers);
        let figures = self.run_pair((count as u64).max(10))?;
        let per_second = self.per_second(figures[0]);
        let [p50, p99] = figures.map(|micros| match self.is_round_trip() {
            true => format!("{micros:.1} µs"),
            false => String::new(),
        });
        Ok([rate(per_second), bandwidth(per_second * f64::from(self.size.0)), p50, p99])
    }

    /// The two numbers that the measuring end prints.
    fn run_pair(&self, count: u64) -> Result<[f64; 2]> {
        let mut binder = self.start(self.roles[0], self.endpoint, count)?;
        let endpoint = binder.endpoint()?;
        let dialler = self.start(self.roles[1], &endpoint, count)?;
        let output = dialler.finish()? + &binder.finish()?;
        match output.split_whitespace().collect::<Vec<_>>()[..] {
            [first, second] => Ok([first.parse()?, second.parse()?]),
            _ => bail!("zestmq perf printed {output:?}"),
        }
    }

    fn start(&self, role: &str, endpoint: &str, count: u64) -> Result<End> {
        let child = Command::new(std::env::current_exe()?)
            .args(["perf", "--bare", role, endpoint])
            .args([self.size.0.to_string(), count.to_string(), self.subscribers.to_string()])
            .env_remove("RUST_LOG")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Ok(End(child.context("cannot start zestmq perf")?))
    }
}

/// A `zestmq perf` process, which does not outlive a failure of the other end.
struct End(Child);

impl End {
    fn endpoint(&mut self) -> Result<String> {
        let mut line = String::new();
        BufReader::new(self.0.stderr.as_mut().context("no standard error")?)
            .read_line(&mut line)?;
        let endpoint = line.trim_end().strip_prefix("listening on ");
        Ok(endpoint.with_context(|| line.trim_end().to_owned())?.to_owned())
    }

    fn finish(mut self) -> Result<String> {
        let output = read_all(self.0.stdout.take())?;
        let complaint = read_all(self.0.stderr.take())?;
        let status = self.0.wait()?;
        ensure!(status.success(), "zestmq perf ended with {status}: {}", complaint.trim_end());
        Ok(output)
    }
}

fn read_all(pipe: Option<impl Read>) -> Result<String> {
    Ok(io::read_to_string(pipe.context("no pipe to zestmq perf")?)?)
}

impl Drop for End {
    fn drop(&mut self) {
        // Either fails only if the process has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
