//! The `zestmq` command.

#![forbid(unsafe_code)]

mod attach;
mod bench;
mod cat;
mod console;
mod copy;
mod encoding;
mod flags;
mod keygen;
mod lines;
mod perf;
mod proxy;
mod record;
mod recording;
mod remainder;
mod replay;
mod socket;
mod supervisor;
mod system;
mod tls;
mod top;
mod tuning;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  zestmq cat sub --connect tcp://127.0.0.1:5556 -v
  zestmq top tcp://127.0.0.1:5556
  zestmq record sub --connect tcp://127.0.0.1:5556 > feed.jsonl
  zestmq replay pub --bind tcp://127.0.0.1:5557 --speed 10 < feed.jsonl
  zestmq copy --from 'zmq://127.0.0.1:5555?bind=true' --to file:///tmp/orders.jsonl
  zestmq proxy xsub-xpub --frontend tcp://127.0.0.1:5559 --backend tcp://127.0.0.1:5560
  zestmq keygen server

Each command's --help has more. RUST_LOG=debug shows the library's log.";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(zestmq completions bash)
  zestmq completions fish > ~/.config/fish/completions/zestmq.fish";

/// Copy, inspect, record, proxy and measure ZeroMQ traffic.
#[derive(Parser)]
#[command(name = "zestmq", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Copy(copy::Args),
    Cat(cat::Args),
    Top(top::Args),
    Record(record::Args),
    Replay(replay::Args),
    Proxy(proxy::Args),
    Keygen(keygen::Args),
    /// Measure throughput and latency between processes on this machine, in about ten seconds
    Bench,
    Perf(perf::Args),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        shell: Shell,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    console::start_logging();
    let outcome = match command {
        Command::Copy(args) => copy::run(args),
        Command::Cat(args) => cat::run(args),
        Command::Top(args) => top::run(args),
        Command::Record(args) => record::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Proxy(args) => proxy::run(args),
        Command::Keygen(args) => keygen::run(args),
        Command::Bench => bench::run(),
        Command::Perf(args) => perf::run(args),
        Command::Completions { shell } => print_completions(shell),
    };
    match outcome {
        Err(error) if !lines::is_closed_pipe(&error) => {
            console::say(format_args!("error: {}", console::with_causes(&error)));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn print_completions(shell: Shell) -> Result<()> {
    // The generator panics when its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "zestmq", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
