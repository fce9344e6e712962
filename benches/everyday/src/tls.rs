//! TLS with rustls's defaults, under the certificate and key in the file that TLS_PEM names.

use std::env;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use zestmq::Options;

#[allow(deprecated, reason = "it is the provider that the command and the C library use")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn options() -> Options {
    let file = env::var("TLS_PEM").unwrap();
    let certificate = CertificateDer::from_pem_file(&file).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let key = PrivateKeyDer::from_pem_file(&file).unwrap();
    let server = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Options::default().tls_client(Arc::new(client)).tls_server(Arc::new(server.unwrap()))
}
