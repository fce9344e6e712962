//! The command line of `zestmq cat`, in parts that `record` and `replay` share.

use std::time::Duration;

use anyhow::{Result, ensure};
use zestmq::SocketType;

use super::notation::Notation;
use crate::flags::{Link, Prefixes};
use crate::socket::{Socket, type_parser};
use crate::supervisor::parse_seconds;

const EXAMPLES: &str = r"Examples:
  See what a publisher sends, or why nothing comes:
    zestmq cat sub --connect tcp://127.0.0.1:5556 --subscribe orders. -v
  Publish a message of two frames, once somebody listens:
    printf 'orders.eu\t42\n' | zestmq cat pub --bind tcp://127.0.0.1:5556 --wait-for-subscribers 1
  Ask one question, and give up after two seconds:
    zestmq cat req --connect tcp://127.0.0.1:5555 --send ping --timeout 2
  Save 100 messages, and send them again:
    zestmq cat pull --bind ipc:///tmp/in --format json --count 100 > saved.jsonl
    zestmq cat push --connect ipc:///tmp/out --format json < saved.jsonl";

/// Send and print plain messages, one per line, on any type of socket
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How messages are spelled, in and out
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    pub format: Notation,
    #[command(flatten)]
    pub script: ScriptFlags,
    #[command(flatten)]
    pub prefixes: Prefixes,
    #[command(flatten)]
    pub publishing: Publishing,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct ScriptFlags {
    /// Send this rather than standard input; may be repeated. A REP gives these answers in rotation
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    pub send: Vec<String>,
    /// Send each message back to its sender (rep, router, dealer, pair, server and their like)
    #[arg(long, conflicts_with = "send")]
    pub echo: bool,
}

#[derive(clap::Args)]
pub struct Publishing {
    /// Hold the first message until this many subscribers want it (pub, xpub, radio)
    #[arg(long, value_name = "COUNT")]
    pub wait_for_subscribers: Option<usize>,
    /// Wait for a full subscriber rather than let it miss messages (pub, xpub, radio)
    #[arg(long)]
    nodrop: bool,
}

#[derive(clap::Args)]
pub struct Common {
    /// The type of our socket
    #[arg(value_name = "TYPE", ignore_case = true, value_parser = type_parser())]
    pub socket_type: SocketType,
    /// The name by which ROUTER peers know us (req, dealer, router)
    #[arg(long, value_name = "ID")]
    routing_id: Option<String>,
    /// End after receiving this many messages; on a type that only sends, after sending them
    #[arg(short = 'n', long)]
    pub count: Option<u64>,
    /// End when no message has come or gone for this long
    #[arg(short, long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub link: Link,
}

impl ScriptFlags {
    pub fn check(&self, socket: &Socket) -> Result<()> {
        use SocketType::*;
        let name = socket.name();
        let can_send = socket.can_send();
        let can_echo =
            can_send && socket.can_recv() && !matches!(socket.socket_type(), Req | XPub | XSub);
        ensure!(self.send.is_empty() || can_send, "a {name} socket cannot send");
        ensure!(!self.echo || can_echo, "a {name} socket cannot echo");
        Ok(())
    }
}

impl Publishing {
    pub fn apply(&self, socket: &Socket) -> Result<()> {
        ensure!(
            self.wait_for_subscribers.is_none() || socket.is_publisher(),
            "only PUB, XPUB and RADIO have subscribers, not {}",
            socket.name()
        );
        if self.nodrop { socket.set_nodrop() } else { Ok(()) }
    }
}

impl Common {
    /// The socket that these flags describe, not yet bound or connected.
    pub fn socket(&self, notation: Notation) -> Result<Socket> {
        let socket = self.link.socket(self.socket_type)?;
        if let Some(id) = &self.routing_id {
            socket.set_routing_id(&notation.read_argument(id)?)?;
        }
        Ok(socket)
    }
}
