//! The command line of `zestmq cat`.

use std::time::Duration;

use anyhow::{Result, ensure};
use zestmq::Endpoint;

use super::notation::{Notation, unescape};
use crate::session::{Session, parse_seconds};
use crate::socket::{AnySocket, Type};
use crate::tuning::Tuning;

const EXAMPLES: &str = r"Examples:
  See what a publisher sends, or why nothing comes:
    zestmq cat sub --connect tcp://127.0.0.1:5556 --subscribe orders. -v
  Publish a message of two frames, once somebody listens:
    printf 'orders.eu\t42\n' | zestmq cat pub --bind tcp://127.0.0.1:5556 --wait-for-subscribers 1
  Ask one question, and give up after two seconds:
    zestmq cat req --connect tcp://127.0.0.1:5555 --send ping --timeout 2
  Record 100 messages, and replay them:
    zestmq cat pull --bind ipc:///tmp/in --format json --count 100 > saved.jsonl
    zestmq cat push --connect ipc:///tmp/out --format json < saved.jsonl";

/// Send and print plain messages, one per line, on any type of socket
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The type of our socket
    #[arg(value_name = "TYPE", ignore_case = true)]
    pub socket_type: Type,
    /// Listen here; may be repeated
    #[arg(short, long, value_name = "ENDPOINT", required_unless_present = "connect")]
    pub bind: Vec<Endpoint>,
    /// Connect here; may be repeated
    #[arg(short, long, value_name = "ENDPOINT")]
    pub connect: Vec<Endpoint>,
    /// How messages are spelled, in and out
    #[arg(short, long, default_value = "text", ignore_case = true)]
    pub format: Notation,
    /// Send this rather than standard input; may be repeated. A REP gives these answers in rotation
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    pub send: Vec<String>,
    /// Send each message back to its sender (rep, router, dealer, pair)
    #[arg(long, conflicts_with = "send")]
    pub echo: bool,
    /// Receive only topics with this prefix; may be repeated (sub, xsub) [default: everything]
    #[arg(short, long, value_name = "PREFIX")]
    subscribe: Vec<String>,
    /// Hold the first message until this many subscribers want it (pub, xpub)
    #[arg(long, value_name = "COUNT")]
    pub wait_for_subscribers: Option<usize>,
    /// Wait for a full subscriber rather than let it miss messages (pub, xpub)
    #[arg(long)]
    nodrop: bool,
    /// The name by which ROUTER peers know us (req, dealer, router)
    #[arg(long, value_name = "ID")]
    routing_id: Option<String>,
    /// End after receiving this many messages; on push and pub, after sending them
    #[arg(short = 'n', long)]
    pub count: Option<u64>,
    /// End when no message has come or gone for this long
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// Print connection events
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub session: Session,
    #[command(flatten)]
    tuning: Tuning,
}

impl Args {
    /// The socket that these arguments describe, not yet bound or connected.
    pub fn socket(&self) -> Result<AnySocket> {
        use Type::*;
        let socket = AnySocket::new(self.socket_type, self.tuning.options(self.session.linger)?);
        let (name, is) = (socket.name(), |types: &[Type]| types.contains(&self.socket_type));
        ensure!(self.send.is_empty() || !is(&[Pull, Sub]), "a {name} socket cannot send");
        ensure!(!self.echo || is(&[Rep, Router, Dealer, Pair]), "a {name} socket cannot echo");
        ensure!(
            self.wait_for_subscribers.is_none() || is(&[Pub, XPub]),
            "only PUB and XPUB have subscribers, not {name}"
        );
        if self.subscribe.is_empty() && is(&[Sub, XSub]) {
            socket.subscribe(b"")?;
        }
        for prefix in &self.subscribe {
            socket.subscribe(&unescape(prefix.as_bytes())?)?;
        }
        if self.nodrop {
            socket.set_nodrop()?;
        }
        if let Some(id) = &self.routing_id {
            socket.set_routing_id(&unescape(id.as_bytes())?)?;
        }
        Ok(socket)
    }
}
