//! `zestmq record`.

use anyhow::{Result, bail, ensure};
use zestmq::SocketType;

use crate::cat::Cat;
use crate::cat::args::{Common, ScriptFlags};
use crate::cat::exchange::{Exchange, supervise};
use crate::cat::notation::Notation;
use crate::cat::script::Script;
use crate::flags::Prefixes;
use crate::lines::LineWriter;
use crate::recording::{self, Clock};
use crate::socket::Socket;

const EXAMPLES: &str = "\
Examples:
  Record a feed until Ctrl-C:
    zestmq record sub --connect tcp://127.0.0.1:5556 --subscribe orders. > orders.jsonl
  Record 100 requests, and answer each with ok:
    zestmq record rep --bind tcp://127.0.0.1:5555 --send ok --count 100 > requests.jsonl";

/// Write whole messages and their times to standard output, for replay
#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("socket_type", |it| it.help("The type of our socket: any but push, pub, radio and scatter")
        .hide_possible_values(true)),
    mut_arg("send", |it| it.help(
        "Send this, in cat's plain notation; may be repeated. A REP gives these answers in rotation"
    )),
    mut_arg("count", |it| it.help("End after recording this many messages")),
)]
pub struct Args {
    #[command(flatten)]
    prefixes: Prefixes,
    #[command(flatten)]
    script: ScriptFlags,
    #[command(flatten)]
    common: Common,
}

impl Args {
    fn socket(&self) -> Result<Socket> {
        let socket = self.common.socket(Notation::Plain)?;
        let sends = self.script.echo || !self.script.send.is_empty();
        match socket.socket_type() {
            _ if !socket.can_recv() => {
                bail!("a {} socket receives nothing to record; try pull or sub", socket.name())
            }
            SocketType::Req => ensure!(sends, "a REQ socket must ask first: give --send"),
            SocketType::Rep => ensure!(sends, "a REP socket must answer: give --send or --echo"),
            _ => {}
        }
        ensure!(
            sends || self.common.link.tuning.send_hwm.is_none(),
            "--send-hwm has no effect, since nothing is sent"
        );
        self.script.check(&socket)?;
        self.prefixes.apply(&socket, Notation::Plain)?;
        Ok(socket)
    }
}

pub fn run(args: Args) -> Result<()> {
    let (socket, supervisor) = (args.socket()?, args.common.link.supervisor);
    let mut script = Script::given(&args.script.send, Notation::Plain, &socket)?;
    let job = async move |stop, socket: Socket| {
        let (clock, name) = (Clock::start(), socket.name());
        let cat = Cat {
            exchange: Exchange::new(args.common, socket),
            spell: |message: &_, line: &mut _| recording::write_message(&clock, message, line),
            echoes: args.script.echo,
            wait_for_subscribers: None,
            output: LineWriter::open(None)?.into(),
        };
        let begin = |output: &mut LineWriter| {
            output.push(|line| recording::write_header(name, line));
            output.flush()
        };
        cat.run(stop, &mut script, begin).await
    };
    supervise(supervisor, socket, job)
}
