//! The client as a `tower::Service`.

use std::task::{Context, Poll};

use super::Client;
use super::call::PendingCall;
use super::dispatcher::Dispatcher;
use super::error::CallError;
use crate::engine::State;
use crate::pipes::{Awaited, Gauge};
use crate::{IntoMessage, Message};

/// Ready while a call would not be [held back](Client::set_max_waiting). `call` begins the
/// call at once, and reports every failure, so `poll_ready` has none.
impl<M: IntoMessage> tower_service::Service<M> for Client {
    type Response = Message;
    type Error = CallError;
    type Future = PendingCall;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        let has_place = |state: &mut State, has_waited| {
            let is_open = state.check_open().is_ok();
            match state.pattern_as::<Dispatcher>() {
                Some((dispatcher, _)) if is_open && !dispatcher.has_place() => {
                    if has_waited {
                        dispatcher.note_turned_away();
                    }
                    Err(Awaited::Level(Gauge::Places, 0))
                }
                _ => Ok(Ok(())),
            }
        };
        self.readiness.poll_for(cx.waker(), has_place)
    }

    fn call(&mut self, request: M) -> PendingCall {
        Client::call(self, request).start()
    }
}
