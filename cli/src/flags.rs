//! The flags that `cat`, `record`, `replay` and `top` have in common.

use anyhow::{Context, Result, ensure};
use zestmq::{Endpoint, SocketType};

use crate::cat::notation::Notation;
use crate::socket::Socket;
use crate::supervisor::Supervisor;
use crate::tuning::Tuning;

// Flatten this last: the heading of `Tuning` would cover any flags after it.
#[derive(clap::Args)]
pub struct Link {
    /// Listen here; may be repeated
    #[arg(short, long, value_name = "ENDPOINT", required_unless_present = "connect")]
    #[arg(display_order = 0)]
    pub bind: Vec<Endpoint>,
    /// Connect here; may be repeated
    #[arg(short, long, value_name = "ENDPOINT", display_order = 0)]
    pub connect: Vec<Endpoint>,
    /// Print connection events, and the subscriptions that a publisher gets
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub supervisor: Supervisor,
    #[command(flatten)]
    pub tuning: Tuning,
}

impl Link {
    /// A socket with these settings, not yet bound or connected.
    pub fn socket(&self, socket_type: SocketType) -> Result<Socket> {
        let options = self.tuning.options(self.supervisor.linger, &self.bind, &self.connect)?;
        let socket = Socket::new(socket_type, options);
        ensure!(
            socket.can_send() || !self.tuning.resend_unconfirmed,
            "--resend-unconfirmed has no effect: a {} socket sends nothing",
            socket.name()
        );
        Ok(socket)
    }

    pub async fn attach(&self, socket: &Socket) -> Result<()> {
        socket.attach(&self.bind, &self.connect, self.verbose).await
    }
}

#[derive(clap::Args)]
pub struct Prefixes {
    /// Receive only topics with this prefix; may be repeated (sub, xsub) [default: everything]. A dish joins this group
    #[arg(short, long, visible_alias = "join", value_name = "PREFIX")]
    pub subscribe: Vec<String>,
}

impl Prefixes {
    pub fn apply(&self, socket: &Socket, notation: Notation) -> Result<()> {
        if self.subscribe.is_empty()
            && matches!(socket.socket_type(), SocketType::Sub | SocketType::XSub)
        {
            socket.subscribe(b"")?;
        }
        let is_dish = socket.socket_type() == SocketType::Dish;
        ensure!(
            !(is_dish && self.subscribe.is_empty()),
            "a DISH receives only the groups that it joins: give --join"
        );
        for prefix in &self.subscribe {
            let topic = notation.read_argument(prefix);
            socket.subscribe(&topic.with_context(|| format!("--subscribe {prefix}"))?)?;
        }
        Ok(())
    }
}
