//! The client as a `tower::Service`.

use std::task::{Context, Poll};

use super::Client;
use super::call::PendingCall;
use super::error::CallError;
use crate::{IntoMessage, Message};

/// Ready while a call would not be [held back](Client::set_max_waiting). `call` begins the
/// call at once, and reports every failure, so `poll_ready` has none.
impl<M: IntoMessage> tower_service::Service<M> for Client {
    type Response = Message;
    type Error = CallError;
    type Future = PendingCall;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        self.readiness.poll_can_recv(cx.waker()).map(Ok)
    }

    fn call(&mut self, request: M) -> PendingCall {
        Client::call(self, request).start()
    }
}
