//! The real libzmq, as pyzmq bundles it, in a child process.
//!
//! Socket types, options, events and errors have libzmq's names without the `ZMQ_` or
//! `ZMQ_EVENT_` prefix: `"DEALER"`, `"CURVE_SERVERKEY"`, `"HANDSHAKE_SUCCEEDED"`, `"EAGAIN"`.
//!
//! Calls on one socket run in order, and one that blocks holds up only that socket. A call runs to
//! its end even if its future is dropped, so use [`Socket::recv_within`] rather than a timeout
//! around [`Socket::recv`]. An idle socket reads `ZMQ_EVENTS` many times a second, as a polling
//! application would, because libzmq attends to new peers only during calls.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, from_value, json};

use crate::child::{Child, Reply};
use crate::{Frames, frames};

/// A process with one libzmq context. It is killed when it and all its sockets have been dropped.
#[derive(Clone, Debug)]
pub struct Libzmq(Arc<Child>);

/// A libzmq socket, with libzmq's defaults. Dropping it closes it in the background.
#[derive(Debug)]
pub struct Socket {
    child: Arc<Child>,
    id: u64,
}

/// The value of an option: an integer, text or bytes.
#[derive(Debug)]
pub struct Setting(Option<i64>, Vec<u8>);

/// What a socket's monitor reported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MonitorEvent {
    /// For example `"HANDSHAKE_FAILED_AUTH"`.
    pub name: String,
    /// A descriptor, error number, delay or status, depending on the event.
    pub value: i64,
}

/// What libzmq asks its ZAP handler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZapRequest {
    /// The client's IP address.
    pub address: String,
    /// `"NULL"`, `"PLAIN"` or `"CURVE"`.
    pub mechanism: String,
    /// Nothing, a user name and a password, or a 32-byte public key.
    pub credentials: Frames,
}

impl Libzmq {
    /// Starts the process.
    pub fn start() -> Self {
        Self(Arc::new(Child::spawn(false)))
    }

    /// Starts one with libzmq 4.3.4 as `tests/draft-libzmq` builds it. A RADIO's or a DISH's messages are a
    /// group and a body. A SERVER or a PEER sends to the peer that it last heard from or dialled.
    pub fn with_drafts() -> Self {
        Self(Arc::new(Child::spawn(true)))
    }

    /// Opens a socket of this type.
    pub async fn socket(&self, socket_type: &str) -> Socket {
        let socket = Socket { child: self.0.clone(), id: self.0.new_id() };
        socket.call("open", json!(socket_type), &[]).await.unwrap();
        socket
    }

    /// A public and a secret CURVE key, as Z85 text.
    pub async fn curve_keypair(&self) -> (String, String) {
        from_value(self.0.call(None, "curve_keypair", Value::Null, &[]).await.unwrap().0).unwrap()
    }

    /// Installs a ZAP handler, on a task that keeps the process until the runtime ends. `decide`
    /// returns the user id to admit a client under, or a status such as 400.
    pub async fn authenticate(
        &self,
        mut decide: impl FnMut(ZapRequest) -> Result<String, u16> + Send + 'static,
    ) {
        let handler = self.socket("REP").await;
        handler.bind("inproc://zeromq.zap.01").await;
        tokio::spawn(async move {
            while let Ok((_, asked)) = handler.call("recv", json!(1), &[]).await {
                let text = |index: usize| String::from_utf8(asked[index].clone()).unwrap();
                let credentials = asked[6..].to_vec();
                let verdict =
                    decide(ZapRequest { address: text(3), mechanism: text(5), credentials });
                let status = verdict.as_ref().err().unwrap_or(&200).to_string();
                handler
                    .send(["1.0", &text(1), &status, "", &verdict.unwrap_or_default(), ""])
                    .await;
            }
        });
    }

    /// Ends the context, once every socket has been dropped and has finished lingering.
    pub async fn terminate(self) {
        self.0.call(None, "terminate", Value::Null, &[]).await.unwrap();
    }

    /// Ends the process at once, as a crash would.
    pub fn kill(&self) {
        self.0.kill();
    }

    /// The process id, for signals.
    pub fn pid(&self) -> u32 {
        self.0.pid()
    }
}

impl Socket {
    /// Sets an option.
    pub async fn set(&self, option: &str, value: impl Into<Setting>) {
        let Setting(number, bytes) = value.into();
        self.call("set", json!([option, number]), &[bytes]).await.expect(option);
    }

    /// Reads an integer option.
    pub async fn get(&self, option: &str) -> i64 {
        from_value(self.call("get", json!(option), &[]).await.expect(option).0).unwrap()
    }

    /// Binds, and returns the endpoint with its real port.
    pub async fn bind(&self, endpoint: impl Display) -> String {
        from_value(self.call("bind", json!(endpoint.to_string()), &[]).await.unwrap().0).unwrap()
    }

    /// Starts connecting.
    pub async fn connect(&self, endpoint: impl Display) {
        self.link("connect", endpoint.to_string()).await;
    }

    /// Undoes a bind.
    pub async fn unbind(&self, endpoint: impl Display) {
        self.link("unbind", endpoint.to_string()).await;
    }

    /// Undoes a connect.
    pub async fn disconnect(&self, endpoint: impl Display) {
        self.link("disconnect", endpoint.to_string()).await;
    }

    /// Has a DISH join a group.
    pub async fn join(&self, group: &str) {
        self.link("join", group.into()).await;
    }

    /// Undoes a join.
    pub async fn leave(&self, group: &str) {
        self.link("leave", group.into()).await;
    }

    /// Sends one message, waiting as libzmq does.
    pub async fn send(&self, parts: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.send_all([frames(parts)]).await;
    }

    /// Sends many messages in one call.
    pub async fn send_all(&self, messages: impl IntoIterator<Item = Frames>) {
        let messages: Vec<Frames> = messages.into_iter().collect();
        self.submit(true, messages).await.unwrap();
    }

    /// Sends one message with `DONTWAIT`, or names the error.
    pub async fn try_send(
        &self,
        parts: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<(), String> {
        self.submit(false, vec![frames(parts)]).await.map(drop)
    }

    /// Waits for one message.
    pub async fn recv(&self) -> Frames {
        self.recv_many(1).await.remove(0)
    }

    /// Waits for `count` messages in one call.
    pub async fn recv_many(&self, count: usize) -> Vec<Frames> {
        let (lengths, parts) = self.call("recv", json!(count), &[]).await.unwrap();
        let mut parts = parts.into_iter();
        let lengths: Vec<usize> = from_value(lengths).unwrap();
        lengths.into_iter().map(|length| parts.by_ref().take(length).collect()).collect()
    }

    /// One message, if it comes within `limit`.
    pub async fn recv_within(&self, limit: Duration) -> Option<Frames> {
        if self.poll("POLLIN", limit).await { Some(self.recv().await) } else { None }
    }

    /// One message and a property of its connection, such as `"User-Id"`.
    pub async fn recv_with_property(&self, name: &str) -> (Frames, Option<String>) {
        let (value, parts) = self.call("recv_property", json!(name), &[]).await.unwrap();
        (parts, from_value(value).unwrap())
    }

    /// Whether `"POLLIN"` or `"POLLOUT"` holds within `limit`.
    pub async fn poll(&self, flag: &str, limit: Duration) -> bool {
        let argument = json!([flag, limit.as_millis() as u64]);
        self.call("poll", argument, &[]).await.unwrap().0 == true
    }

    /// Waits for the next monitor event. All are kept, from the socket's opening on.
    pub async fn event(&self) -> MonitorEvent {
        self.next_event(true).await.unwrap()
    }

    /// Skips monitor events up to and including the next of this name.
    pub async fn wait_for(&self, name: &str) -> MonitorEvent {
        loop {
            let event = self.event().await;
            if event.name == name {
                return event;
            }
        }
    }

    /// Takes the names of the monitor events that are waiting.
    pub async fn events_so_far(&self) -> Vec<String> {
        let mut names = Vec::new();
        while let Some(event) = self.next_event(false).await {
            names.push(event.name);
        }
        names
    }

    async fn next_event(&self, wait: bool) -> Option<MonitorEvent> {
        let event: Option<_> =
            from_value(self.call("event", json!(wait), &[]).await.unwrap().0).unwrap();
        event.map(|(name, value)| MonitorEvent { name, value })
    }

    async fn link(&self, method: &str, endpoint: String) {
        self.call("link", json!([method, endpoint]), &[]).await.expect(method);
    }

    async fn submit(&self, wait: bool, messages: Vec<Frames>) -> Reply {
        let lengths: Vec<usize> = messages.iter().map(Vec::len).collect();
        let parts: Frames = messages.into_iter().flatten().collect();
        self.call("send", json!([wait, lengths]), &parts).await
    }

    fn call(
        &self,
        call: &str,
        argument: Value,
        parts: &[Vec<u8>],
    ) -> impl Future<Output = Reply> + use<> {
        self.child.call(Some(self.id), call, argument, parts)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        drop(self.call("close", Value::Null, &[]));
    }
}

impl From<i32> for Setting {
    fn from(number: i32) -> Self {
        Self(Some(number.into()), Vec::new())
    }
}

impl<T: AsRef<[u8]> + ?Sized> From<&T> for Setting {
    fn from(bytes: &T) -> Self {
        Self(None, bytes.as_ref().to_vec())
    }
}
