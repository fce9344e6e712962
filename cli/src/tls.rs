//! The settings of `tls://` and `wss://`, from files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use zeroize::Zeroizing;
use zestmq::rustls::pki_types::ServerName;
use zestmq::rustls::{ClientConfig, ServerConfig};
use zestmq::{Endpoint, Options};
use zestmq_tls::{Identity, Input, Servers};

#[derive(Default, clap::Args)]
pub struct Tls {
    /// Our certificate and its chain, in PEM or DER; a tls:// or wss:// bind needs one
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<PathBuf>,
    /// Its private key [default: the certificate's file]
    #[arg(long, value_name = "FILE")]
    pub tls_key_file: Option<PathBuf>,
    /// Trust only these authorities or peers; a bind then demands client certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub tls_ca_file: Option<PathBuf>,
    /// The name that the server's certificate must have [default: the endpoint's host]
    #[arg(long, value_name = "NAME")]
    pub tls_name: Option<String>,
}

/// What a client checks of a server's certificate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

struct File {
    name: String,
    content: Zeroizing<Vec<u8>>,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let content = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, content: content.into() })
    }

    fn input(&self) -> Input<'_> {
        Input::new(&self.name, &self.content)
    }
}

impl Tls {
    /// Reads only the files that these endpoints need, and refuses any setting that they do not.
    pub fn apply(
        &self,
        mut options: Options,
        binds: &[Endpoint],
        connects: &[Endpoint],
    ) -> Result<Options> {
        let [bind, connect] = [binds, connects].map(|all| all.iter().find(|it| it.has_tls()));
        let files = [&self.tls_cert_file, &self.tls_key_file, &self.tls_ca_file];
        ensure!(
            bind.or(connect).is_some() || files.iter().all(|file| file.is_none()),
            "TLS files are given, but no endpoint is tls:// or wss://"
        );
        ensure!(
            connect.is_some() || self.tls_name.is_none(),
            "tls_name is for connecting over TLS"
        );
        if let Some(endpoint) = bind {
            options = options.tls_server(self.server().with_context(|| endpoint.to_string())?);
        }
        if let Some(endpoint) = connect {
            let name = self.tls_name.clone().map(ServerName::try_from).transpose();
            let config = self.client(Check::IssuerAndName).with_context(|| endpoint.to_string())?;
            options = options.tls_client(config).tls_server_name(name.context("tls_name")?);
        }
        Ok(options)
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let Some(file) = &self.tls_cert_file else {
            ensure!(self.tls_key_file.is_none(), "tls_key_file needs tls_cert_file");
            return Ok(None);
        };
        let chain = File::read(file)?;
        let key = self.tls_key_file.as_deref().map(File::read).transpose()?;
        Ok(Some(Identity::new(chain.input(), key.as_ref().unwrap_or(&chain).input())?))
    }

    fn trusted(&self) -> Result<Option<File>> {
        self.tls_ca_file.as_deref().map(File::read).transpose()
    }

    fn server(&self) -> Result<Arc<ServerConfig>> {
        let identity = self.identity()?.context("it needs a certificate: give tls_cert_file")?;
        Ok(zestmq_tls::server(identity, self.trusted()?.as_ref().map(File::input))?)
    }

    pub fn client(&self, check: Check) -> Result<Arc<ClientConfig>> {
        let (identity, file) = (self.identity()?, self.trusted()?);
        if check == Check::Nothing {
            return Ok(zestmq_tls::dangerous_client_of_any_server(identity)?);
        }
        let checks_name = check == Check::IssuerAndName;
        let trusted = file.as_ref().map(File::input);
        let servers = Servers { trusted, trusts_system: file.is_none(), checks_name };
        let config = zestmq_tls::client(identity, servers);
        Ok(if file.is_some() { config? } else { config.context("there is no tls_ca_file")? })
    }
}
