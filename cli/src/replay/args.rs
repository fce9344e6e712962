//! The command line of `zestmq replay`.

use anyhow::{Result, bail, ensure};
use zestmq::{SocketType, kind};

use super::pace::parse_speed;
use crate::cat::args::{Common, Publishing};
use crate::cat::notation::Notation;
use crate::socket::Socket;
use crate::tuning::parse_size;

const EXAMPLES: &str = "\
Examples:
  Publish a recording at its own pace, once somebody subscribes:
    zestmq replay pub --bind tcp://127.0.0.1:5556 < orders.jsonl
  Feed it to a worker as fast as that takes it:
    zestmq replay push --connect tcp://127.0.0.1:5555 --speed max < orders.jsonl";

/// Send a recording from standard input, at its own pace
#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("socket_type", |it| it.hide_possible_values(true)
        .help("The type of our socket: push, pub, xpub, req, dealer, router, pair, client, radio, \
            scatter, channel or dgram")),
    mut_arg("wait_for_subscribers", |it| it.help(
        "Start once this many peers have subscribed to anything; 0 never waits (pub, xpub, radio) [default: 1]"
    )),
    mut_arg("nodrop", |it| it.help("Wait for a full subscriber, which is the default (pub, xpub, radio)")),
    mut_arg("count", |it| it.help("End after sending this many messages")),
    mut_arg("timeout", |it| it.help(
        "End when no message has come or gone for this long, not counting the recording's pauses"
    )),
)]
pub struct Args {
    /// How many times as fast as it was recorded, or `max` for no pauses
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = parse_speed)]
    pub speed: f64,
    #[command(flatten)]
    pub publishing: Publishing,
    /// Keep the pace, and let a full subscriber miss messages (pub, xpub, radio)
    #[arg(long, conflicts_with = "nodrop")]
    allow_drops: bool,
    /// How to print what peers send back (all but push, pub, radio and scatter) [default: plain]
    #[arg(short, long, ignore_case = true)]
    pub format: Option<Notation>,
    /// Refuse a longer line; 0 is no limit [default: 256M]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub max_line_size: Option<usize>,
    #[command(flatten)]
    pub common: Common,
}

impl Args {
    /// A socket that waits for its peers rather than drop, not yet bound or connected.
    pub fn socket(&self) -> Result<Socket> {
        use SocketType::*;
        let socket = self.common.socket(self.format.unwrap_or_default())?;
        let name = socket.name();
        match socket.socket_type() {
            _ if !socket.can_send() => bail!("a {name} socket cannot send; try push or pub"),
            Server | Peer | Stream => bail!(
                "the peers of a {name} socket have new ids each time; try the type at the other end"
            ),
            Rep => bail!("a REP socket only answers, so it cannot keep a pace; try req"),
            XSub => bail!("an XSUB socket cannot wait for a full peer; try pub or push"),
            _ if !socket.can_recv() => {
                let why = format!("has no effect, since a {name} socket prints nothing");
                ensure!(self.format.is_none(), "--format {why}");
                ensure!(self.common.link.tuning.recv_hwm.is_none(), "--recv-hwm {why}");
            }
            _ => {}
        }
        if let Some(router) = socket.typed::<kind::Router>() {
            router.set_mandatory(true);
        }
        self.publishing.apply(&socket)?;
        match (socket.is_publisher(), self.allow_drops) {
            (true, false) => socket.set_nodrop()?,
            (false, true) => bail!("--allow-drops is for PUB, XPUB and RADIO, not {name}"),
            _ => {}
        }
        Ok(socket)
    }
}
