//! The options of WebSocket, TLS, UDP and SOCKS, which a build without those keeps and never needs.

#![cfg_attr(not(feature = "transports"), allow(dead_code, unused_variables))]

use std::ffi::c_int;

use zeroize::Zeroizing;
use zestmq::Endpoint;
use zestmq::raw::Quirks;

use super::{Options, Reading, integer_of};
use crate::constants::*;
use crate::errno::{Result, ensure};

#[derive(Default)]
pub struct Network {
    socks_proxy: Vec<u8>,
    socks_username: Vec<u8>,
    socks_password: Zeroizing<Vec<u8>>,
    pub(super) key_pem: Zeroizing<Vec<u8>>,
    pub(super) certificate_pem: Vec<u8>,
    /// Empty text, as from an empty file, still asks a bind to check its clients.
    pub(super) trust_pem: Option<Vec<u8>>,
    pub(super) trusts_system: bool,
    pub(super) hostname: Vec<u8>,
    origins: Option<Vec<String>>,
}

/// Programs often count the terminator.
pub(super) fn text(value: &[u8]) -> Result<String> {
    str::from_utf8(value)
        .map(|text| text.trim_end_matches('\0').to_owned())
        .map_err(|_| libc::EINVAL)
}

impl Network {
    /// `None` for an option that is not one of these.
    pub fn set(&mut self, option: c_int, value: Option<&[u8]>) -> Option<Result<()>> {
        // It may be another option's secret, so it is copied only where it is kept.
        let bytes = value.unwrap_or_default();
        match option {
            ZMQ_SOCKS_PROXY if value == Some(&[]) => return Some(Err(libc::EINVAL)),
            ZMQ_SOCKS_USERNAME | ZMQ_SOCKS_PASSWORD if bytes.len() > 255 => {
                return Some(Err(libc::EINVAL));
            }
            ZMQ_SOCKS_PROXY => self.socks_proxy = bytes.to_vec(),
            ZMQ_SOCKS_USERNAME => self.socks_username = bytes.to_vec(),
            ZMQ_SOCKS_PASSWORD => self.socks_password = bytes.to_vec().into(),
            ZMQ_WSS_KEY_PEM => self.key_pem = bytes.to_vec().into(),
            ZMQ_WSS_CERT_PEM => self.certificate_pem = bytes.to_vec(),
            ZMQ_WSS_TRUST_PEM => self.trust_pem = value.map(<[u8]>::to_vec),
            ZMQ_WSS_HOSTNAME => self.hostname = bytes.to_vec(),
            ZMQ_WSS_TRUST_SYSTEM => {
                let on = integer_of(bytes)
                    .and_then(|on| ensure(matches!(on, 0 | 1), libc::EINVAL).map(|()| on));
                return Some(on.map(|on| self.trusts_system = on == 1));
            }
            ZESTMQ_ALLOWED_ORIGINS => {
                return Some(
                    text(bytes)
                        .map(|list| self.origins = Some(list.split(',').map(Into::into).collect())),
                );
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    pub fn get(&self, option: c_int) -> Option<Reading<'_>> {
        Some(Reading::Text(match option {
            ZMQ_SOCKS_PROXY => &self.socks_proxy,
            ZMQ_SOCKS_USERNAME => &self.socks_username,
            ZMQ_SOCKS_PASSWORD => &self.socks_password,
            _ => return None,
        }))
    }

    fn proxies(&self, endpoint: &Endpoint, is_bind: bool) -> bool {
        !is_bind && !self.socks_proxy.is_empty() && endpoint.port().is_some() && !endpoint.is_udp()
    }
}

impl Options {
    /// Adds what this endpoint's transport needs.
    #[cfg(feature = "transports")]
    pub fn with_network(
        &self,
        mut options: zestmq::Options,
        quirks: &mut Quirks,
        endpoint: &Endpoint,
        is_bind: bool,
    ) -> Result<zestmq::Options> {
        let (network, is_websocket) = (&self.network, endpoint.websocket_path().is_some());
        if network.proxies(endpoint, is_bind) {
            let proxy = format!("tcp://{}", text(&network.socks_proxy)?)
                .parse()
                .map_err(|_| libc::EINVAL)?;
            let login = match text(&network.socks_username)? {
                name if name.is_empty() => None,
                name => Some((name, text(&network.socks_password)?)),
            };
            ensure(login.as_ref().is_none_or(|(_, password)| !password.is_empty()), libc::EINVAL)?;
            quirks.socks_proxy = Some(zestmq::raw::SocksProxy::new(proxy, login).into());
        }
        if endpoint.has_tls() {
            let with_tls =
                if is_bind { Network::with_tls_server } else { Network::with_tls_client };
            options = with_tls(network, options, is_websocket)?;
        }
        if let Some(origins) = &network.origins {
            options = options.allowed_origins(origins.clone());
        } else if is_websocket && is_bind && super::Loose::AnyOrigin.is_restored()? {
            options = options.allowed_origins(["*".to_owned()]);
        }
        Ok(options
            .multicast_hops(self[ZMQ_MULTICAST_HOPS].try_into().unwrap_or(u8::MAX))
            .multicast_loop(self.is_on(ZMQ_MULTICAST_LOOP)))
    }

    /// Going round a proxy that the program asked for would be worse than failing.
    #[cfg(not(feature = "transports"))]
    pub fn with_network(
        &self,
        options: zestmq::Options,
        _: &mut Quirks,
        endpoint: &Endpoint,
        is_bind: bool,
    ) -> Result<zestmq::Options> {
        ensure(!self.network.proxies(endpoint, is_bind), libc::EINVAL).map(|()| options)
    }
}
