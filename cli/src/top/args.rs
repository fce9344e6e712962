//! The command line of `zestmq top`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::Resettable;
use zestmq::{Endpoint, SocketType};

use super::topics::{Order, Topics};
use crate::cat::notation::{Notation, unescape};
use crate::flags::{Link, Prefixes};
use crate::socket::Socket;
use crate::supervisor::parse_seconds;

const EXAMPLES: &str = "\
A topic is a message's first frame. If that is its only frame, the topic ends at the first space.

Keys: q quits, s changes the order, and the arrows, Page Up, Page Down, Home and End scroll.

Examples:
  Watch a feed:
    zestmq top tcp://127.0.0.1:5556
  Get the ten busiest topics of the next five seconds, as JSON:
    zestmq top tcp://127.0.0.1:5556 --interval 5 --count 1 --rows 10 > busiest.json";

/// Show a feed's topics with their rates and last payloads; off a terminal, as JSON lines
#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("bind", |it| it.required_unless_present(Resettable::Reset)),
    mut_arg("subscribe", |it| it
        .help("Receive only topics with this prefix; may be repeated [default: everything]")),
    mut_arg("send_hwm", |it| it.hide(true)),
    mut_arg("resend_unconfirmed", |it| it.hide(true)),
)]
pub struct Args {
    /// The publishers to connect to
    #[arg(value_name = "ENDPOINT", required_unless_present_any = ["bind", "connect"])]
    pub endpoints: Vec<Endpoint>,
    #[command(flatten)]
    prefixes: Prefixes,
    /// The time between updates, over which rates are measured
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    pub interval: Duration,
    /// End after this many updates
    #[arg(short = 'n', long)]
    pub count: Option<NonZeroU64>,
    /// Which topics come first
    #[arg(long, value_name = "COLUMN", default_value = "rate", ignore_case = true)]
    pub sort: Order,
    /// Show at most this many topics [default: all that fit]
    #[arg(long, value_name = "COUNT")]
    pub rows: Option<usize>,
    /// Keep this many topics, and evict the one that has been silent longest
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    max_topics: NonZeroUsize,
    /// What ends the topic in a message of one frame, such as , or \t; '' for nothing [default: a space]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    separator: Option<String>,
    #[command(flatten)]
    pub link: Link,
}

impl Args {
    pub fn socket(&self) -> Result<Socket> {
        ensure!(self.link.tuning.send_hwm.is_none(), "--send-hwm has no effect: top sends nothing");
        let socket = self.link.socket(SocketType::Sub)?;
        self.prefixes.apply(&socket, Notation::Plain)?;
        Ok(socket)
    }

    pub fn topics(&self) -> Result<Topics> {
        let separator = unescape(self.separator.as_deref().unwrap_or(" ").as_bytes());
        Ok(Topics::new(self.max_topics, separator.context("--separator")?))
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    let interval = parse_seconds(text)?;
    ensure!((0.01..=86_400.0).contains(&interval.as_secs_f64()), "expected 0.01 to 86400 seconds");
    Ok(interval)
}
