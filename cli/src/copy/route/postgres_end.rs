//! The fields of a PostgreSQL output.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use zestmq::rustls::ClientConfig;

use super::fields::Fields;
use super::server::{Access, TlsBlock};
use super::{Side, url};
use crate::tls::{Check, Tls};

/// The parameters that the driver reads, with our defaults. Those notice a dead link in a minute.
const PARAMETERS: [(&str, Option<&str>); 17] = [
    ("application_name", Some("zestmq")),
    ("channel_binding", None),
    ("connect_timeout", Some("10")),
    ("dbname", None),
    ("host", None),
    ("hostaddr", None),
    ("keepalives", None),
    ("keepalives_idle", Some("30")),
    ("keepalives_interval", Some("10")),
    ("keepalives_retries", None),
    ("load_balance_hosts", None),
    ("options", None),
    ("port", None),
    ("sslnegotiation", None),
    ("target_session_attrs", None),
    ("tcp_user_timeout", Some("60000")),
    ("user", None),
];

const SSL_MODES: [(&str, (SslMode, Check)); 5] = [
    ("disable", (SslMode::Disable, Check::Nothing)),
    ("prefer", (SslMode::Prefer, Check::Nothing)),
    ("require", (SslMode::Require, Check::Nothing)),
    ("verify-ca", (SslMode::Require, Check::Issuer)),
    ("verify-full", (SslMode::Require, Check::IssuerAndName)),
];

const UNSUPPORTED: [&str; 22] = [
    "bulk_copy",
    "checkpoint_store",
    "create_publication",
    "cursor_column",
    "cursor_id",
    "delete_after_read",
    "extra_column",
    "idle_timeout_ms",
    "insert_query",
    "key",
    "lookup_query",
    "max_lifetime_ms",
    "max_polling_interval_ms",
    "min_connections",
    "polling_interval_ms",
    "publication",
    "select_query",
    "shared",
    "slot_name",
    "source_metadata",
    "test_before_acquire",
    "timestamps",
];

pub struct PostgresEnd {
    pub config: Config,
    pub tls: Arc<ClientConfig>,
    /// How long one attempt to connect and log in may take.
    pub connect_limit: Duration,
    /// As the user spelled it, which is never put into SQL.
    pub table: String,
    pub creates_table: bool,
    pub has_auto_columns: bool,
}

impl PostgresEnd {
    pub(super) fn new(mut fields: Fields, side: Side) -> Result<Self> {
        ensure!(side == Side::Output, "PostgreSQL can only be an output");
        let url = fields.text("url")?;
        let address = url.map(|it| url::split_postgres(it.trim(), &mut fields)).transpose()?;
        let table = fields.text("table")?;
        let creates_table = fields.flag("auto_create_table")?.unwrap_or(false);
        let has_auto_columns = fields.choice("columns", &[("auto", ())])?.is_some();
        let connect_limit_ms = fields.number("acquire_timeout_ms")?.unwrap_or(30_000);
        let max_connections: Option<u32> = fields.number("max_connections")?;
        let access = Access::new(&mut fields)?;
        let (ssl_mode, tls) = tls(&mut fields, access.tls)?;
        let query = driver_query(&mut fields)?;
        fields.refuse(&UNSUPPORTED)?;
        fields.finish()?;

        ensure!(max_connections != Some(0), "`max_connections` must be above zero");
        ensure!(connect_limit_ms > 0, "`acquire_timeout_ms` must be above zero");
        ensure!(
            !(creates_table && has_auto_columns),
            "`columns: auto` needs a table of your own, and `auto_create_table` makes one \
             for whole payloads: give only one"
        );
        let mut config: Config =
            format!("{}?{query}", address.context("`url` is missing")?).parse()?;
        config.ssl_mode(ssl_mode);
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            config.host("localhost");
        }
        if let Some(username) = access.username {
            config.user(username);
        }
        let inherited = env::var_os("PGPASSWORD").filter(|_| config.get_password().is_none());
        if let Some(password) = access.password.map(Into::into).or(inherited) {
            config.password(password.as_encoded_bytes());
        }
        let table = table.filter(|it| !it.is_empty()).context("`table` is missing")?;
        let connect_limit = Duration::from_millis(connect_limit_ms);
        Ok(Self { config, tls, connect_limit, table, creates_table, has_auto_columns })
    }

    /// The server, as messages name it.
    pub fn server(&self) -> String {
        let names = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(directory) => directory.display().to_string(),
        });
        let addresses = self.config.get_hostaddrs().iter().map(ToString::to_string);
        let hosts = names.chain(addresses.skip(self.config.get_hosts().len()));
        let ports = self.config.get_ports();
        let port = |index| ports.get(index).or(ports.first()).unwrap_or(&5432);
        let places: Vec<_> =
            hosts.enumerate().map(|(index, host)| format!("{host}:{}", port(index))).collect();
        format!("PostgreSQL at {}", places.join(","))
    }
}

fn driver_query(fields: &mut Fields) -> Result<String> {
    let mut query = String::new();
    for (name, default) in PARAMETERS {
        if let Some(value) = fields.scalar(name)?.as_deref().or(default) {
            query += &format!("{name}={}&", utf8_percent_encode(value, NON_ALPHANUMERIC));
        }
    }
    Ok(query)
}

/// TLS, from libpq's parameters or from mq-bridge's block.
fn tls(fields: &mut Fields, block: TlsBlock) -> Result<(SslMode, Arc<ClientConfig>)> {
    block.check_is_used()?;
    fields.refuse_empty("sslmode")?;
    ensure!(block.cert_password.is_none(), "`cert_password` is not supported: decrypt the key");
    let mode = match (fields.choice("sslmode", &SSL_MODES)?, block.is_required) {
        (Some(_), true) => bail!("`sslmode` and `tls` both set up TLS: give only one"),
        (None, true) if block.accepts_invalid_certs => (SslMode::Require, Check::Nothing),
        (None, true) => (SslMode::Require, Check::IssuerAndName),
        (mode, false) => mode.unwrap_or((SslMode::Prefer, Check::Nothing)),
    };
    let mut file = |name, in_block: Option<String>| match (fields.security_file(name)?, in_block) {
        (Some(_), Some(_)) => bail!("`{name}` is given in `tls` too"),
        (given, in_block) => Ok(given.or(in_block).map(Into::into)),
    };
    let files = Tls {
        tls_ca_file: file("sslrootcert", block.ca_file)?,
        tls_cert_file: file("sslcert", block.cert_file)?,
        tls_key_file: file("sslkey", block.key_file)?,
        tls_name: None,
    };
    let (has_root, has_identity) = (files.tls_ca_file.is_some(), files.tls_cert_file.is_some());
    ensure!(has_identity || files.tls_key_file.is_none(), "a key needs its certificate, `sslcert`");
    let check = match mode {
        (SslMode::Disable, _) if has_root || has_identity => {
            bail!("TLS files are given, but `sslmode` is disable")
        }
        // An impostor would only have to decline TLS.
        (SslMode::Prefer, _) if has_root => bail!("`sslrootcert` needs sslmode=verify-full"),
        // Anybody can get some certificate from one of the system's authorities.
        (_, Check::Issuer) if !has_root => bail!("sslmode=verify-ca needs `sslrootcert`"),
        // As in libpq.
        (_, Check::Nothing) if has_root => Check::Issuer,
        (_, check) => check,
    };
    Ok((mode.0, files.client(check)?))
}
