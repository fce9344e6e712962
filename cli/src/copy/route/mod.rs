//! What to copy from and to, as two URLs or a route file say.

mod document;
mod fields;
mod file_end;
#[cfg(feature = "kafka")]
mod kafka_end;
mod postgres_end;
mod server;
mod socket_end;
mod url;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_yaml_ng::Value;

use self::fields::{Fields, suggestion};
pub use self::file_end::FileEnd;
#[cfg(feature = "kafka")]
pub use self::kafka_end::KafkaEnd;
pub use self::postgres_end::PostgresEnd;
pub use self::socket_end::SocketEnd;
use super::record::Room;
use crate::console;
use crate::socket::Socket;

const BATCH: Room = Room { records: 512, bytes: 256 << 10 };
/// Each batch waits for a disk, so a backlog drains faster in larger ones.
const TRANSACTION: Room = Room { records: 8192, bytes: 4 << 20 };
const KINDS: [&str; 4] = ["zeromq", "file", "kafka", "postgres"];

/// mq-bridge's settings for its own scheduling. None changes what is copied.
const SCHEDULING: [&str; 5] = [
    "concurrency",
    "commit_concurrency_limit",
    "empty_batch_delay_ms",
    "reconnect_interval_ms",
    "startup_timeout_ms",
];

pub struct Route {
    pub input: End,
    pub output: End,
    pub batch: Room,
}

pub enum End {
    File(FileEnd),
    Socket(SocketEnd),
    Postgres(Arc<PostgresEnd>),
    #[cfg(feature = "kafka")]
    Kafka(KafkaEnd),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Input,
    Output,
}

impl Side {
    fn name(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }
}

impl Route {
    pub fn from_urls(from: &str, to: &str, linger: Duration) -> Result<Self> {
        let end = |url, side| {
            let (kind, fields) = url::parse(url)?;
            End::new(&kind, fields, side, linger)
        };
        let input = end(from, Side::Input).context("--from")?;
        Self::new(input, end(to, Side::Output).context("--to")?, None)
    }

    pub fn from_file(path: &Path, name: Option<&str>, linger: Duration) -> Result<Self> {
        let route = document::read_route(path, name).and_then(|it| Self::from_fields(it, linger));
        route.with_context(|| path.display().to_string())
    }

    fn from_fields(mut fields: Fields, linger: Duration) -> Result<Self> {
        let (input, output) = (fields.value("input"), fields.value("output"));
        let scheduling = SCHEDULING.map(|name| fields.remove(name).and(Some(name)));
        fields.value("description");
        fields.expand_variables()?;
        let batch_size = fields.number("batch_size")?;
        let exit_on_empty = fields.flag("exit_on_empty")?;

        fields.refuse(&["allow_fault_injection", "required_delivery"])?;
        fields.finish()?;

        let end = |section: Option<Value>, side: Side| {
            let section =
                section.with_context(|| format!("`{}:` is missing or empty", side.name()))?;
            End::from_section(section, side, linger).context(side.name())
        };
        let (input, output) = (end(input, Side::Input)?, end(output, Side::Output)?);
        ensure!(batch_size != Some(0), "`batch_size` must be above zero");
        match (exit_on_empty, &input) {
            (Some(false), End::File(_)) => {
                note_no_effect(
                    "route",
                    &[Some("exit_on_empty")],
                    "a copy ends with its input file",
                );
            }
            (Some(true), End::File(_)) => {}
            (Some(true), _) => bail!("`exit_on_empty` is only for files; see --count"),
            _ => {}
        }
        note_no_effect("route", &scheduling, "zestmq copies in order, and redials by itself");
        Self::new(input, output, batch_size)
    }

    fn new(input: End, mut output: End, batch_size: Option<usize>) -> Result<Self> {
        if let (End::File(input), End::File(output)) = (&input, &output)
            && let Some(file) = input.identity(Side::Input)
        {
            let is_same = Some(file) == output.identity(Side::Output);
            ensure!(!is_same, "the input and the output are one file, which would grow for ever");
        }
        if let (true, End::Socket(output)) = (input.is_kafka(), &mut output) {
            output.be_patient();
        }
        let usual = if let End::Postgres(_) = output { TRANSACTION } else { BATCH };
        let batch = Room { records: batch_size.unwrap_or(usual.records), ..usual };
        Ok(Self { input, output, batch })
    }
}

impl End {
    fn from_section(section: Value, side: Side, linger: Duration) -> Result<Self> {
        let mut section = Fields::of_section(section)?;
        section.refuse(&["middlewares"])?;
        let kind = match section.names().collect::<Vec<_>>()[..] {
            [kind] => kind.to_ascii_lowercase(),
            [] => bail!("expected a section such as `zeromq:` or `file:`"),
            ref several => bail!(
                "expected one section, such as `zeromq:`, with its fields indented below it, not {}",
                several.join(", ")
            ),
        };
        let fields = Fields::of_section(section.remove(&kind).unwrap_or_default());
        let mut fields = fields.with_context(|| kind.clone())?;
        fields.expand_variables()?;
        Self::new(&kind, fields, side, linger)
    }

    fn new(kind: &str, fields: Fields, side: Side, linger: Duration) -> Result<Self> {
        match kind {
            "zeromq" | "zmq" => SocketEnd::new(fields, side, linger).map(Self::Socket),
            "file" => FileEnd::new(fields, side).map(Self::File),
            "postgres" | "postgresql" | "sqlx" => {
                PostgresEnd::new(fields, side).map(|end| Self::Postgres(end.into()))
            }
            #[cfg(feature = "kafka")]
            "kafka" => KafkaEnd::new(fields, side).map(Self::Kafka),
            #[cfg(not(feature = "kafka"))]
            "kafka" => bail!(
                "this zestmq was built without Kafka; in its source folder, run:\n  \
                 cargo install --path cli --features kafka"
            ),
            _ => bail!("zestmq has no `{kind}` endpoint; {}", suggestion(kind, &KINDS)),
        }
    }

    pub fn is_kafka(&self) -> bool {
        #[cfg(feature = "kafka")]
        if let Self::Kafka(_) = self {
            return true;
        }
        false
    }

    pub fn socket(&self) -> Option<&Socket> {
        match self {
            Self::Socket(end) => Some(&end.socket),
            _ => None,
        }
    }

    pub fn is_standard_stream(&self) -> bool {
        matches!(self, Self::File(FileEnd { path: None, .. }))
    }
}

/// Says in one line that the fields which were given change nothing.
fn note_no_effect(place: &str, given: &[Option<&str>], reason: &str) {
    let names: Vec<&str> = given.iter().flatten().copied().collect();
    if !names.is_empty() {
        let verb = if names.len() == 1 { "has" } else { "have" };
        console::say(format_args!(
            "note: the {place}'s {} {verb} no effect: {reason}",
            names.join(" and ")
        ));
    }
}
