//! Counts the instructions that a message takes, sent and received, and fails if any workload is
//! more than 10% above its recorded figure. Unlike a time, the count is the same on a busy machine.
//!
//! It also fails if a job takes far more than eight times as many when it is eight times as large.

mod growth;
mod workloads;

use std::process::{Command, ExitCode};
use std::{env, fs};

/// For x86-64 and the compiler in `rust-version`. A change that lowers one records the new figure.
const RECORDED: [(&str, u64); 3] = [("push-pull", 392), ("pub-by-topic", 1588), ("router", 1961)];
const ALLOWED_PERCENT: u64 = 110;
const MESSAGES: u64 = 100_000;
const JOB_SIZES: [u64; 2] = [1000, 8000];
/// Leaves room for a logarithm.
const ALLOWED_GROWTH: f64 = 10.0;

fn main() -> ExitCode {
    if let [_, flag, workload, messages] = &Vec::from_iter(env::args())[..]
        && flag == "--run"
    {
        let run = if growth::JOBS.contains(&&workload[..]) { growth::run } else { workloads::run };
        run(workload, messages.parse().expect("a number of messages"));
        return ExitCode::SUCCESS;
    }
    let mut verdict = ExitCode::SUCCESS;
    for (workload, recorded) in RECORDED {
        // The difference leaves out starting, connecting and closing.
        let each = (count(workload, 2 * MESSAGES) - count(workload, MESSAGES)) / MESSAGES;
        println!("{workload}: {each} instructions a message, {recorded} recorded");
        if each * 100 > recorded * ALLOWED_PERCENT {
            eprintln!("{workload} takes more than {ALLOWED_PERCENT}% of the recorded figure");
            verdict = ExitCode::FAILURE;
        }
    }
    for job in growth::JOBS {
        let [small, large] = JOB_SIZES.map(|size| count(job, size) as f64);
        println!("{job}: {:.1} times the instructions at eight times the size", large / small);
        if large > small * ALLOWED_GROWTH {
            eprintln!("{job} grows faster than its size");
            verdict = ExitCode::FAILURE;
        }
    }
    verdict
}

/// Leaves the profile where `callgrind_annotate` can explain a rise.
fn count(workload: &str, messages: u64) -> u64 {
    let profile = format!("{}/{workload}.callgrind", env!("CARGO_TARGET_TMPDIR"));
    let status = Command::new("valgrind")
        .args(["--tool=callgrind", "--quiet", &format!("--callgrind-out-file={profile}")])
        .arg(env::current_exe().expect("this program's path"))
        .args(["--run", workload, &messages.to_string()])
        .status()
        .expect("valgrind must be installed");
    assert!(status.success(), "{workload} failed under callgrind");
    let text = fs::read_to_string(&profile).expect("callgrind's profile");
    let total = text.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok());
    total.expect("a total in callgrind's profile")
}
