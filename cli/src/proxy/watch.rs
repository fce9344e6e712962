//! `--capture` and `--metrics`: how others watch a proxy.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use metrics_exporter_prometheus::PrometheusBuilder;
use zestmq::{AttachError, Endpoint, Message, Options, Pub};

use crate::console::{self, counted};
use crate::socket::Socket;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Bind a PUB here, which gets a copy of every message and never holds the proxy up
    #[arg(long, value_name = "ENDPOINT")]
    pub capture: Vec<Endpoint>,
    /// Serve the counters to Prometheus at this address, such as 127.0.0.1:9100
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
}

#[derive(Clone)]
pub struct Watch {
    capture: Option<Pub>,
}

impl Watch {
    pub fn new(args: &Args, options: &Options) -> Self {
        // A stuck watcher gets only a moment at the end, so that it cannot make the stop fail.
        let options = options.clone().linger(options.get_linger().map(|linger| linger / 20));
        let capture = (!args.capture.is_empty()).then(|| Pub::with_options(options));
        Self { capture }
    }

    /// Listens for watchers. `export_sides` is called if metrics are served.
    pub async fn start(
        &self,
        args: &Args,
        is_verbose: bool,
        export_sides: impl FnOnce() -> Result<(), AttachError>,
    ) -> Result<()> {
        if let Some(address) = args.metrics {
            let server = PrometheusBuilder::new().with_http_listener(address);
            server.install().with_context(|| format!("--metrics {address}"))?;
            export_sides()?;
            self.capture.iter().try_for_each(|capture| capture.export_metrics("capture"))?;
        }
        if let Some(capture) = &self.capture {
            Socket(capture.into())
                .attach(&args.capture, &[], is_verbose)
                .await
                .context("--capture")?;
        }
        Ok(())
    }

    pub fn copy(&self, message: &Message) {
        // A capture that refuses must not stop the traffic that it watches.
        self.capture.iter().for_each(|capture| _ = capture.try_send(message.clone()));
    }

    pub async fn close(&self) {
        if let Some(capture) = &self.capture {
            _ = capture.close().await;
        }
    }

    pub fn report(&self) {
        let Some(stats) = self.capture.as_ref().map(Pub::stats) else { return };
        if let missed @ 1.. = (stats.dropped() + stats.queued()).messages() {
            let messages = counted(missed, "message");
            console::warn(format_args!("subscribers of --capture missed {messages}"));
        }
    }
}

fn parse_address(text: &str) -> Result<SocketAddr> {
    let address = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    let address = address.context("expected a known host and a port, such as 127.0.0.1:9100")?;
    ensure!(address.port() != 0, "expected a port above 0");
    Ok(address)
}
