//! Socket settings that are flags of most commands, and fields of `copy`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use zestmq::security::{AllowAny, AllowKeys, Certificate, SecretKey, Security};
use zestmq::{Endpoint, Options};

use crate::tls::Tls;

pub const MISSED_HEARTBEATS: u32 = 3;

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Socket options")]
pub struct Tuning {
    /// How many messages may wait to be sent to each peer [default: 1000]
    #[arg(long, value_name = "MESSAGES")]
    pub send_hwm: Option<usize>,
    /// How many messages from each peer may wait to be read [default: 1000]
    #[arg(long, value_name = "MESSAGES")]
    pub recv_hwm: Option<usize>,
    /// If a zestmq peer dies, send what it had not confirmed to another, so that it may arrive twice
    #[arg(long)]
    pub resend_unconfirmed: bool,
    /// Ping peers this often, and drop one that is silent for three times as long
    #[arg(long, value_name = "MILLISECONDS")]
    pub heartbeat_ms: Option<u32>,
    /// The largest message to send or receive, such as 4096 or 64M [default: 1G]
    #[arg(long, value_name = "BYTES", value_parser = parse_size)]
    pub max_message_size: Option<usize>,
    /// Our secret CURVE certificate; a client without one uses a new key
    #[arg(long, value_name = "FILE")]
    pub curve_secret_file: Option<PathBuf>,
    /// Be a CURVE client of the server with this public certificate
    #[arg(long, value_name = "FILE")]
    pub curve_server_file: Option<PathBuf>,
    /// Be a CURVE server for the clients whose certificates are in this directory, or for `any`
    #[arg(long, value_name = "DIRECTORY")]
    pub curve_allow: Option<PathBuf>,
    #[command(flatten)]
    pub tls: Tls,
    /// Let web pages from here, such as https://example.org or *, connect to a ws:// or wss:// bind; may be
    /// repeated [default: pages from localhost]
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    pub allow_origin: Vec<String>,
}

impl Tuning {
    /// Reads the key files, if there are any.
    pub fn options(
        &self,
        linger: Duration,
        binds: &[Endpoint],
        connects: &[Endpoint],
    ) -> Result<Options> {
        let defaults = Options::default();
        let heartbeat =
            self.heartbeat_ms.filter(|&ms| ms > 0).map(|ms| Duration::from_millis(ms.into()));
        let mut endpoints = binds.iter().chain(connects).peekable();
        let is_all_udp = endpoints.peek().is_some() && endpoints.all(Endpoint::is_udp);
        ensure!(heartbeat.is_none() || !is_all_udp, "udp:// has no heartbeats");
        // The command waits for its sockets itself, and a second interrupt must end it at once.
        let options = self.allow_origins(Options::default().linger_at_exit(false), binds)?;
        Ok((self.tls.apply(options, binds, connects)?)
            .send_hwm(self.send_hwm.unwrap_or(defaults.get_send_hwm()))
            .recv_hwm(self.recv_hwm.unwrap_or(defaults.get_recv_hwm()))
            .max_message_size(self.max_message_size.unwrap_or(defaults.get_max_message_size()))
            .resend_unconfirmed(self.resend_unconfirmed)
            .heartbeat_interval(self.heartbeat_ms.map(|_| heartbeat.unwrap_or_default()))
            .heartbeat_timeout(heartbeat.map(|interval| interval * MISSED_HEARTBEATS))
            .linger(linger)
            .security(self.security()?))
    }

    fn allow_origins(&self, options: Options, binds: &[Endpoint]) -> Result<Options> {
        if self.allow_origin.is_empty() {
            return Ok(options);
        }
        ensure!(
            binds.iter().any(|it| it.websocket_path().is_some()),
            "allow_origin is for a ws:// or wss:// bind"
        );
        for origin in self.allow_origin.iter().map(|it| it.trim().trim_end_matches('/')) {
            let site = origin.trim_end_matches(":*").split_once("://");
            let is_site = site.is_some_and(|(_, site)| !site.contains(['/', '*']));
            ensure!(
                is_site || matches!(origin, "*" | "null"),
                "an origin is like https://example.org, not {origin}"
            );
        }
        Ok(options.allowed_origins(self.allow_origin.clone()))
    }

    fn security(&self) -> Result<Security> {
        let secret =
            self.curve_secret_file.as_ref().map(Certificate::load_secret_key).transpose()?;
        Ok(match (secret, &self.curve_server_file, &self.curve_allow) {
            (None, None, None) => Security::default(),
            (secret, Some(server), None) => {
                let server_key = Certificate::load(server)?.public_key();
                Security::curve_client(server_key, secret.unwrap_or_else(SecretKey::generate))
            }
            (Some(secret), None, Some(allowed)) if allowed == Path::new("any") => {
                Security::curve_server(secret, AllowAny)
            }
            (Some(secret), None, Some(allowed)) => {
                Security::curve_server(secret, AllowKeys::from_directory(allowed)?)
            }
            _ => bail!(
                "a CURVE client needs curve_server_file, and a CURVE server needs \
                 curve_secret_file and curve_allow; a socket cannot be both"
            ),
        })
    }
}

/// Reads a number of bytes. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<usize> {
    // A fraction is rounded, and must not become the 0 that means no limit.
    let is_zero = !text.contains(|it| matches!(it, '1'..='9'));
    let size = match text.ends_with(char::is_alphabetic) {
        true => parse_size::Config::new().with_binary().parse_size(text).ok(),
        false => text.parse().ok(),
    };
    size.filter(|&size| size > 0 || is_zero)
        .and_then(|size| size.try_into().ok())
        .context("expected a number of bytes, such as 4096, 512K or 64M")
}
