//! Asks the program's ZAP handler (RFC 27) about each peer.

use std::ffi::c_int;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use tokio::runtime::Handle;
use zestmq::raw::{self, Readiness, Watch};
use zestmq::security::{Admission, Applicant, Authenticator, Credentials, Refusal};
use zestmq::{Message, Metadata, SocketType};

use crate::constants::*;
use crate::context::inproc_socket;
use crate::message::address_text;
use crate::monitor::{Monitor, Report};

const HANDLER: &str = "zeromq.zap.01";
const VERSION: &[u8] = b"1.0";
/// Each request has a connection to itself, so one id serves them all.
const REQUEST_ID: &[u8] = b"1";

pub struct Zap {
    pub names: zestmq::Context,
    pub runtime: Handle,
    pub monitor: Arc<Monitor>,
    pub domain: Vec<u8>,
    pub routing_id: Bytes,
    /// As the RFC has it: a domain needs a handler, and without one no handler is asked.
    pub enforces_domain: bool,
    pub maps_ipv4: bool,
}

type Verdict = Result<Admission, Refusal>;

const NO_HANDLER: Report = (ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL, libc::EFAULT);

impl Authenticator for Zap {
    async fn authenticate(&self, applicant: Applicant) -> Verdict {
        self.consult(&applicant).await.unwrap_or_else(|fault| {
            self.monitor.explain_refusal(applicant.address(), fault);
            // The one refusal that closes without a word, as libzmq does here.
            Err(Refusal::Temporary)
        })
    }
}

impl Zap {
    async fn consult(&self, applicant: &Applicant) -> Result<Verdict, Report> {
        // A password that nobody checks must not pass.
        let has_password = matches!(applicant.credentials(), Credentials::Plain(_));
        let is_needed = has_password || (self.enforces_domain && !self.domain.is_empty());
        if !is_needed && (self.enforces_domain || !raw::is_bound(&self.names, HANDLER)) {
            return Ok(Ok(Admission::default()));
        }
        let reply = self.ask(&self.request(applicant)?).await.ok_or(NO_HANDLER)?;
        read_reply(&reply).map_err(|code| (ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL, code))
    }

    fn request(&self, applicant: &Applicant) -> Result<Message, Report> {
        let address = address_text(applicant.address(), self.maps_ipv4);
        let mut request = Message::from([
            b"",
            VERSION,
            REQUEST_ID,
            &self.domain,
            address.as_bytes(),
            &self.routing_id,
        ]);
        match applicant.credentials() {
            Credentials::Null => request.push("NULL"),
            Credentials::Plain(login) => {
                request.extend([b"PLAIN", login.username(), login.password()])
            }
            Credentials::Curve(key) => request.extend([&b"CURVE"[..], key.as_bytes()]),
            _ => {
                return Err((
                    ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL,
                    ZMQ_PROTOCOL_ERROR_ZAP_UNSPECIFIED,
                ));
            }
        }
        Ok(request)
    }

    /// Gives `None` if there is no handler. One that closes without replying leaves the peer waiting
    /// for the handshake timeout: if refused, it would come straight back and find nobody to ask.
    async fn ask(&self, request: &Message) -> Option<Message> {
        let options = zestmq::Options::default();
        let options = options.linger(Duration::ZERO).redial_interval(None).immediate(true);
        let socket = inproc_socket(SocketType::Dealer, options, &self.names, &self.runtime);
        socket.connect(format!("inproc://{HANDLER}")).ok()?;
        socket.try_send(request).ok()?;
        let mut watch = Watch::default();
        poll_fn(|cx| {
            socket.watch(&mut watch, Readiness { readable: true, writable: false }, cx.waker());
            socket.try_recv().map_or(Poll::Pending, |reply| Poll::Ready(Some(reply)))
        })
        .await
    }
}

fn read_reply(reply: &Message) -> Result<Verdict, c_int> {
    let frames: Vec<_> = reply.frames().collect();
    let [delimiter, version, request_id, status, _text, user_id, properties] = frames[..] else {
        return Err(ZMQ_PROTOCOL_ERROR_ZAP_MALFORMED_REPLY);
    };
    if !delimiter.is_empty() {
        return Err(ZMQ_PROTOCOL_ERROR_ZAP_UNSPECIFIED);
    } else if version != VERSION {
        return Err(ZMQ_PROTOCOL_ERROR_ZAP_BAD_VERSION);
    } else if request_id != REQUEST_ID {
        return Err(ZMQ_PROTOCOL_ERROR_ZAP_BAD_REQUEST_ID);
    }
    let properties =
        Metadata::parse(properties).map_err(|_| ZMQ_PROTOCOL_ERROR_ZAP_INVALID_METADATA)?;
    Ok(match status {
        b"200" => {
            // As a property, since the id need not be text. It comes last, so that it stands.
            let all = properties.iter().chain([("User-Id", user_id)]);
            Ok(all.fold(Admission::default(), |it, (name, value)| it.property(name, value)))
        }
        b"300" => Err(Refusal::Temporary),
        b"400" => Err(Refusal::Denied),
        b"500" => Err(Refusal::Failed),
        _ => return Err(ZMQ_PROTOCOL_ERROR_ZAP_INVALID_STATUS_CODE),
    })
}
