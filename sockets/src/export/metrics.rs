//! A task that copies a socket's counters to the `metrics` crate, so that sends pay nothing for it.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Label, counter, gauge};
use tokio::time::{Instant, timeout_at};

use super::figures::Figure;
use crate::engine::{Core, State};
use crate::pattern::Publisher;
use crate::runtime::process::spawn;
use crate::{AttachError, Cause, Event, Events, Socket, rpc};

const INTERVAL: Duration = Duration::from_secs(1);

impl<K> Socket<K> {
    /// Reports its [counters](Self::stats) and [events](Self::events) to the recorder of the
    /// [`metrics`] crate, with the label `socket="name"`: now, every second, and when it has closed.
    /// Install the recorder first, and call this once. Sockets of the same name add up.
    ///
    /// It never waits, and does not keep the socket open. Like [`connect`](Self::connect), it fails if
    /// the socket is closed or has no runtime.
    ///
    /// ```
    /// # fn watch(publisher: zestmq::Pub) -> Result<(), zestmq::AttachError> {
    /// publisher.export_metrics("prices")?;
    /// # Ok(()) }
    /// ```
    pub fn export_metrics(&self, name: impl Into<String>) -> Result<(), AttachError> {
        let runtime = self.core.start_own_task(&self.core.options().io_runtime)?;
        let exporter = Exporter::new(Arc::clone(&self.core), Label::new("socket", name.into()));
        spawn(&runtime, exporter.run(self.events()));
        Ok(())
    }
}

struct Exporter {
    core: Arc<Core>,
    socket: Label,
    /// In the order of the socket's figures, each with the value that it was last told of.
    series: Vec<(Series, u64)>,
}

enum Series {
    Total(Counter),
    Level(Gauge),
}

impl Exporter {
    fn new(core: Arc<Core>, socket: Label) -> Self {
        let mut series = Vec::new();
        register(&figures(&core), "zestmq", vec![socket.clone()], &mut series);
        let mut exporter = Self { core, socket, series };
        exporter.report(false);
        exporter
    }

    async fn run(mut self, mut events: Events) {
        loop {
            let due = Instant::now() + INTERVAL;
            while Instant::now() < due
                && let Ok(event) = timeout_at(due, events.recv()).await
            {
                let Some(event) = event else { return };
                self.count(&event);
            }
            self.report(false);
        }
    }

    fn count(&self, event: &Event) {
        let cause = Label::new("cause", event.cause().map_or("", Cause::name));
        let labels = vec![self.socket.clone(), Label::new("event", event.kind().name()), cause];
        counter!("zestmq_events_total", labels).increment(1);
    }

    /// Reports changes rather than values, so that a socket's successor goes on from its totals.
    fn report(&mut self, is_last: bool) {
        let mut values = Vec::new();
        flatten(&figures(&self.core), &mut values);
        for ((series, reported), value) in self.series.iter_mut().zip(values) {
            match series {
                // What was sent falls for a while when messages come back.
                Series::Total(_) if value < *reported => continue,
                Series::Total(counter) => counter.increment(value - *reported),
                Series::Level(gauge) if is_last => gauge.decrement(*reported as f64),
                Series::Level(gauge) => gauge.increment(value as f64 - *reported as f64),
            }
            *reported = value;
        }
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.report(true);
    }
}

/// Always of the same shape for one socket.
fn figures(core: &Core) -> Figure {
    let level = |count: usize| Figure::Level(count as u64);
    let mut parts = vec![("", Figure::from(&core.stats()))];
    core.with(|state: &mut State| {
        parts.push(("peers", level(state.pipes.connected())));
        if let Some((publisher, _)) = state.pattern_as::<Publisher>() {
            parts.push(("subscribed_topics", level(publisher.topic_count())));
            parts.push(("cache", Figure::from(&publisher.last_values.stats())));
        }
        parts.extend(rpc::call_stats(state).map(|stats| ("calls", Figure::from(&stats))));
        parts.extend(rpc::request_stats(state).map(|stats| ("requests", Figure::from(&stats))));
    });
    Figure::Group(parts)
}

fn register(figure: &Figure, name: &str, labels: Vec<Label>, series: &mut Vec<(Series, u64)>) {
    match figure {
        Figure::Total(_) => {
            series.push((Series::Total(counter!(format!("{name}_total"), labels)), 0))
        }
        Figure::Level(_) => series.push((Series::Level(gauge!(name.to_owned(), labels)), 0)),
        Figure::Group(parts) => parts.iter().for_each(|(word, part)| {
            let name = format!("{name}_{word}");
            register(part, name.trim_end_matches('_'), labels.clone(), series);
        }),
        Figure::ByReason(parts) => parts.iter().for_each(|(reason, part)| {
            register(part, name, [&labels[..], &[Label::new("reason", *reason)]].concat(), series);
        }),
    }
}

fn flatten(figure: &Figure, values: &mut Vec<u64>) {
    match figure {
        Figure::Total(value) | Figure::Level(value) => values.push(*value),
        Figure::Group(parts) | Figure::ByReason(parts) => {
            parts.iter().for_each(|(_, part)| flatten(part, values));
        }
    }
}
