//! The settings of `tls://` and `wss://`, from PEM files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use zestmq::{Endpoint, Options};

#[derive(Default, clap::Args)]
pub struct Tls {
    /// Our certificate and its chain, in PEM; a tls:// or wss:// bind needs one
    #[arg(long, value_name = "FILE")]
    pub tls_cert_file: Option<PathBuf>,
    /// Its private key, in PEM [default: the certificate's file]
    #[arg(long, value_name = "FILE")]
    pub tls_key_file: Option<PathBuf>,
    /// Trust only these authorities, in PEM; a bind then demands client certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    pub tls_ca_file: Option<PathBuf>,
    /// The name that the server's certificate must have [default: the endpoint's host]
    #[arg(long, value_name = "NAME")]
    pub tls_name: Option<String>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[allow(deprecated, reason = "of the providers, only ring builds quickly and runs on every CPU")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Every section of one kind, of which there must be one.
fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let sections = T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    // The parser's own errors may quote a line of a key.
    let sections =
        sections.with_context(|| format!("{} is not well-formed PEM", path.display()))?;
    ensure!(!sections.is_empty(), "{} has no {what} in PEM", path.display());
    Ok(sections)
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
            options =
                options.tls_server(Arc::new(self.server().with_context(|| endpoint.to_string())?));
        }
        if let Some(endpoint) = connect {
            let name = self.tls_name.clone().map(ServerName::try_from).transpose();
            let config = self.client().with_context(|| endpoint.to_string())?;
            options =
                options.tls_client(Arc::new(config)).tls_server_name(name.context("tls_name")?);
        }
        Ok(options)
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let Some(file) = &self.tls_cert_file else {
            ensure!(self.tls_key_file.is_none(), "tls_key_file needs tls_cert_file");
            return Ok(None);
        };
        let key_file = self.tls_key_file.as_ref().unwrap_or(file);
        Ok(Some((
            read_pem(file, "certificate")?,
            read_pem(key_file, "unencrypted private key")?.remove(0),
        )))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        if let Some(file) = &self.tls_ca_file {
            for root in read_pem(file, "certificate")? {
                roots.add(root).with_context(|| file.display().to_string())?;
            }
        } else if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0
            == 0
        {
            bail!("this system trusts no authority: give tls_ca_file");
        }
        Ok(roots)
    }

    fn server(&self) -> Result<ServerConfig> {
        let (chain, key) =
            self.identity()?.context("it needs a certificate: give tls_cert_file")?;
        let clients = match self.tls_ca_file {
            Some(_) => {
                WebPkiClientVerifier::builder_with_provider(self.roots()?.into(), provider())
                    .build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        builder.with_client_cert_verifier(clients).with_single_cert(chain, key).context(UNFIT)
    }

    fn client(&self) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = builder.with_root_certificates(self.roots()?);
        match self.identity()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).context(UNFIT),
            None => Ok(builder.with_no_client_auth()),
        }
    }
}

const UNFIT: &str = "tls_cert_file and its key cannot be used together";
