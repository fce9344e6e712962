//! The HTTP request and response that open a WebSocket.

use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::client::{Response, generate_request};
use tungstenite::handshake::derive_accept_key;
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::header::{ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_PROTOCOL};
use tungstenite::http::{HeaderMap, HeaderValue, StatusCode};

use crate::error::printable;
use crate::{Config, Error};

const BARE: &str = "ZWS2.0";
/// Browsers send every cookie of the host, whatever the port.
const LONGEST_HEAD: usize = 32 * 1024;

/// What the two ends have agreed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Terms {
    /// The handshake of the socket's mechanism follows.
    Mechanism,
    /// Each end only sends its routing id.
    Bare,
}

/// The sub-protocols that one end can speak, the better first.
#[derive(Debug)]
struct Protocols(Vec<String>);

impl Protocols {
    fn of(config: &Config) -> Self {
        let own = format!("{BARE}/{}", config.mechanism.name());
        Self([own].into_iter().chain(config.is_open_to_all().then(|| BARE.into())).collect())
    }

    fn choose(&self, headers: &HeaderMap) -> Result<(&str, Terms), Error> {
        let values = || headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().map(HeaderValue::as_bytes);
        let names = || values().flat_map(|value| value.split(|&byte| byte == b','));
        let is_named = |ours: &&String| names().any(|name| name.trim_ascii() == ours.as_bytes());
        match self.0.iter().find(is_named) {
            Some(name) => Ok((name, if name == BARE { Terms::Bare } else { Terms::Mechanism })),
            None => Err(Error::Upgrade(format!(
                "the sub-protocol must be {}, not \"{}\"",
                self.0.join(" or "),
                printable(&values().collect::<Vec<_>>().join(&b','))
            ))),
        }
    }
}

/// Drains the head from the front of `input`, once it is there.
fn take_head<T: TryParse>(input: &mut Vec<u8>) -> Result<Option<T>, Error> {
    match T::try_parse(input).map_err(failure)? {
        Some((length, head)) => Ok(Some(head).inspect(|_| drop(input.drain(..length)))),
        None if input.len() < LONGEST_HEAD => Ok(None),
        None => Err(Error::Upgrade(format!("its HTTP headers pass {LONGEST_HEAD} bytes"))),
    }
}

fn failure(cause: impl ToString) -> Error {
    Error::Upgrade(printable(cause.to_string().as_bytes()))
}

/// The client's side of the upgrade.
#[derive(Debug)]
pub struct Dialler {
    protocols: Protocols,
    key: String,
}

impl Dialler {
    /// Appends the request for a URL such as `ws://example.org:5555/feed`.
    pub fn start(url: &str, config: &Config, out: &mut Vec<u8>) -> Result<Self, Error> {
        let (protocols, mut request) =
            (Protocols::of(config), url.into_client_request().map_err(failure)?);
        let offer = protocols.0.join(",").try_into().map_err(failure)?;
        request.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, offer);
        let (bytes, key) = generate_request(request).map_err(failure)?;
        out.extend(bytes);
        Ok(Self { protocols, key })
    }

    /// Drains the response from the front of `input`, once it is there.
    pub fn advance(&self, input: &mut Vec<u8>) -> Result<Option<Terms>, Error> {
        let Some(response) = take_head::<Response>(input)? else { return Ok(None) };
        let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(failure(format_args!("the server answered {}", response.status())));
        } else if proof.is_none_or(|proof| *proof != derive_accept_key(self.key.as_bytes())) {
            return Err(failure("the server's Sec-WebSocket-Accept is wrong"));
        }
        self.protocols.choose(response.headers()).map(|(_, terms)| Some(terms))
    }
}

/// The server's side of the upgrade.
#[derive(Debug)]
pub struct Acceptor<'a> {
    protocols: Protocols,
    path: &'a str,
    origins: &'a [String],
}

impl<'a> Acceptor<'a> {
    /// The path `/` stands for any. An origin is `*` for any, or is like `https://example.org`, with a
    /// port of `*` for any. A request with no `Origin` is no browser's, and is always allowed.
    pub fn new(path: &'a str, origins: &'a [String], config: &Config) -> Self {
        let path = path.split_once('?').map_or(path, |(path, _query)| path);
        Self { protocols: Protocols::of(config), path, origins }
    }

    /// Drains the request from the front of `input`, once it is there, and appends the response. Send
    /// that even after an error.
    pub fn advance(&self, input: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<Option<Terms>, Error> {
        let mut status = StatusCode::BAD_REQUEST;
        let answered = take_head(input)
            .and_then(|request| request.map(|it| self.answer(&it, &mut status, out)).transpose());
        if let Err(error) = &answered {
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close");
            out.extend(format!("{head}\r\n\r\n{error}\n").bytes());
        }
        answered
    }

    fn answer(
        &self,
        request: &Request,
        status: &mut StatusCode,
        out: &mut Vec<u8>,
    ) -> Result<Terms, Error> {
        let mut response = create_response(request).map_err(failure)?;
        let mut origins = request.headers().get_all(ORIGIN).iter().map(HeaderValue::as_bytes);
        if let Some(origin) = origins.find(|origin| !self.allows(origin)) {
            *status = StatusCode::FORBIDDEN;
            return Err(Error::Origin(printable(origin)));
        }
        let path = request.uri().path();
        // Of /a/b, libzmq asks for /b.
        if !(self.path == "/" || (path.starts_with('/') && self.path.ends_with(path))) {
            *status = StatusCode::NOT_FOUND;
            return Err(failure(format_args!("nothing is bound at the path {path}")));
        }
        let (name, terms) = self.protocols.choose(request.headers())?;
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, name.try_into().map_err(failure)?);
        write_response(out, &response).map_err(failure).map(|()| terms)
    }

    fn allows(&self, origin: &[u8]) -> bool {
        let is_port = |rest: &[u8]| match rest {
            [b':', digits @ ..] => digits.iter().all(u8::is_ascii_digit),
            _ => rest.is_empty(),
        };
        self.origins.iter().map(|allowed| as_browsers_write(allowed)).any(|allowed| {
            match allowed.strip_suffix(":*") {
                Some(site) => origin.split_at_checked(site.len()).is_some_and(|(start, rest)| {
                    start.eq_ignore_ascii_case(site.as_bytes()) && is_port(rest)
                }),
                None => allowed == "*" || origin.eq_ignore_ascii_case(allowed.as_bytes()),
            }
        })
    }
}

/// With no final slash, and no port that the scheme implies.
fn as_browsers_write(origin: &str) -> &str {
    let origin = origin.trim().trim_end_matches('/');
    let is_secure = origin.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"));
    origin.strip_suffix(if is_secure { ":443" } else { ":80" }).unwrap_or(origin)
}
