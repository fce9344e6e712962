//! Dialling through a SOCKS5 proxy, as RFC 1928 and RFC 1929 have it.
//!
//! The exchange is written here because tokio-socks keeps the password in a buffer that cannot be wiped.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use crate::dial::dial_tcp;
use crate::endpoint::Form;
use crate::{Endpoint, Settings, Stream};

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const LOGIN_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// A SOCKS5 proxy, and how to log in to it.
#[derive(Clone)]
pub struct SocksProxy {
    endpoint: Endpoint,
    login: Option<(String, Zeroizing<String>)>,
}

impl SocksProxy {
    /// The proxy at a `tcp://` endpoint, with a user name and password if it needs them. The
    /// password is zeroed on drop.
    pub fn new(endpoint: Endpoint, login: Option<(String, String)>) -> Self {
        Self { endpoint, login: login.map(|(user, password)| (user, password.into())) }
    }

    /// Like [`dial`](crate::dial()), but the proxy resolves and reaches any endpoint that runs on TCP. It has the
    /// time `limit` to do so. The stream's address is the proxy's.
    pub async fn dial(
        &self,
        endpoint: &Endpoint,
        settings: &Settings,
        limit: Duration,
    ) -> io::Result<Stream> {
        let (Some(host), Some(port)) = (endpoint.host(), endpoint.port()) else {
            return Err(self.failure(ErrorKind::InvalidInput, "it reaches only a host and a port"));
        };
        let Form::Tcp { source, target, .. } = self.endpoint.form() else {
            return Err(self.failure(ErrorKind::InvalidInput, "it is not on TCP"));
        };
        let dialled = dial_tcp(source.as_ref(), target, settings).await;
        let (mut socket, address) = dialled.map_err(|error| self.failure(error.kind(), error))?;
        let tunnel = tokio::time::timeout(limit, async {
            self.log_in(&mut socket).await?;
            connect(&mut socket, &host, port).await
        });
        let tunnel = tunnel.await.map_err(|error| self.failure(ErrorKind::TimedOut, error))?;
        tunnel.map_err(|error| self.failure(ErrorKind::Other, error))?;
        Ok(Stream::tcp(socket, address))
    }

    async fn log_in(&self, socket: &mut TcpStream) -> io::Result<()> {
        let offer: &[u8] = match self.login {
            Some(_) => &[VERSION, 2, NO_LOGIN, PASSWORD_LOGIN],
            None => &[VERSION, 1, NO_LOGIN],
        };
        let (user, password) = match (ask(socket, offer).await?, &self.login) {
            ([VERSION, NO_LOGIN], _) => return Ok(()),
            ([VERSION, PASSWORD_LOGIN], Some(login)) => login,
            ([VERSION, _], _) => return Err(io::Error::other("it needs another way to log in")),
            _ => return Err(io::Error::other("it does not speak SOCKS5")),
        };
        let (start, middle) = ([LOGIN_VERSION, length(user)?], [length(password)?]);
        let login =
            Zeroizing::new([&start, user.as_bytes(), &middle, password.as_bytes()].concat());
        match ask(socket, &login).await? {
            [LOGIN_VERSION, 0] => Ok(()),
            _ => Err(io::Error::other("it refused the user name and password")),
        }
    }

    fn failure(&self, kind: ErrorKind, cause: impl fmt::Display) -> io::Error {
        io::Error::new(kind, format!("the SOCKS proxy at {}: {cause}", self.endpoint))
    }
}

impl fmt::Debug for SocksProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SocksProxy").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

/// Reads no further than the proxy's answer, since the peer's bytes follow it.
async fn connect(socket: &mut TcpStream, host: &str, port: u16) -> io::Result<()> {
    let address = match host.parse() {
        Ok(IpAddr::V4(address)) => [&[IPV4][..], &address.octets()].concat(),
        Ok(IpAddr::V6(address)) => [&[IPV6][..], &address.octets()].concat(),
        Err(_) => [&[NAME, length(host)?], host.as_bytes()].concat(),
    };
    let request = [&[VERSION, CONNECT, 0], &address[..], &port.to_be_bytes()].concat();
    let own_address = match ask(socket, &request).await? {
        [VERSION, 0, _, IPV4] => 4,
        [VERSION, 0, _, IPV6] => 16,
        [VERSION, 0, _, NAME] => socket.read_u8().await?.into(),
        [VERSION, code @ 1..=u8::MAX, ..] => return Err(io::Error::other(refusal(code))),
        _ => return Err(io::Error::other("its answer is malformed")),
    };
    socket.read_exact(&mut vec![0; own_address + size_of_val(&port)]).await.map(drop)
}

async fn ask<const N: usize>(socket: &mut TcpStream, request: &[u8]) -> io::Result<[u8; N]> {
    let mut answer = [0; N];
    socket.write_all(request).await?;
    socket.read_exact(&mut answer).await?;
    Ok(answer)
}

fn length(text: &str) -> io::Result<u8> {
    text.len().try_into().map_err(|_| io::Error::other("a name or password has over 255 bytes"))
}

fn refusal(code: u8) -> &'static str {
    match code {
        2 => "its rules forbid the connection",
        3 => "it cannot reach the network",
        4 => "it cannot reach the host",
        5 => "the host refused the connection",
        6 => "the host did not answer in time",
        7 | 8 => "it does not support this kind of request",
        _ => "it failed to connect",
    }
}
