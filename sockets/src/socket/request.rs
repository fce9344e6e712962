//! What only REQ can do.

use std::future::poll_fn;

use tokio::task::coop::unconstrained;

use super::Socket;
use crate::engine::{Core, State};
use crate::pattern::Req;
use crate::pipes::{Awaited, Body, WakeReason};
use crate::{DropReason, IntoMessage, Message, RecvError, RequestError, kind};

impl Socket<kind::Req> {
    /// Sends a request and waits for its reply. Concurrent calls take turns, so for many at
    /// once use an [`rpc::Client`](crate::rpc::Client), which talks to the same servers.
    ///
    /// # Cancel safety
    ///
    /// After a timeout, a cancellation or an error, just ask again: a late reply is never taken for
    /// the new one. An abandoned request that has not left is withdrawn. One that has left costs
    /// its connection, which is replaced, unless [correlation](Self::set_correlate) is on. A ROUTER
    /// sends late replies on to the new connection of a fixed [routing id](Self::set_routing_id),
    /// so with one of those the guarantee needs correlation.
    pub async fn request(&self, message: impl IntoMessage) -> Result<Message, RequestError> {
        let message = self.core.pool.message_of(message);
        // The send and the receive decide when to yield.
        let _turn = unconstrained(self.core.request_turn.get().lock()).await;
        let exchange = Exchange::begin(&self.core);
        let sent = self.core.send(Body::Message(&message)).await;
        sent.map_err(|refusal| RequestError::Send(Box::new(self.core.explain(refusal, message))))?;
        exchange.reply().await
    }

    /// Lets `send` be called again before a reply has come. On its own, that may return the reply
    /// to the earlier request; [`request`](Self::request) never does.
    pub fn set_relaxed(&self, relaxed: bool) {
        self.core.configure(|req: &mut Req| req.relaxed = relaxed);
    }

    /// Starts each request with a frame that numbers it, and discards replies with another number.
    /// A REP sends that frame back by itself; a ROUTER's application must.
    pub fn set_correlate(&self, correlate: bool) {
        self.core.configure(|req: &mut Req| req.correlate = correlate);
    }
}

impl Core {
    pub(crate) async fn reply(&self) -> Result<Message, RequestError> {
        let mut waiting = self.waiting();
        let outcome = |state: &mut State| match state.recv() {
            Ok(reply) => Some(Ok(reply)),
            Err(RecvError::Closed) => Some(Err(RequestError::Closed)),
            Err(RecvError::NoRuntime) => Some(Err(RequestError::NoRuntime)),
            Err(_) => {
                let (req, _) = state.pattern_as::<Req>()?;
                Some(Err(match req.loss()? {
                    DropReason::Expired => RequestError::Expired,
                    _ => RequestError::Disconnected,
                }))
            }
        };
        let condition =
            |state: &mut State| outcome(state).ok_or(Awaited::Event(WakeReason::Readable));
        let reply = poll_fn(|cx| {
            let poll = |waiter: &mut _| self.poll_for(waiter, cx.waker(), condition);
            self.poll_input(&mut waiting.waiter, cx.waker(), poll)
        });
        reply.await.map(Message::aligned)
    }
}

/// Leaves the socket ready for the next request, however this one ends.
struct Exchange<'a> {
    core: &'a Core,
    is_answered: bool,
}

impl<'a> Exchange<'a> {
    fn begin(core: &'a Core) -> Self {
        core.with_pattern(Req::abandon);
        Self { core, is_answered: false }
    }

    async fn reply(mut self) -> Result<Message, RequestError> {
        let reply = self.core.reply().await;
        self.is_answered = reply.is_ok();
        reply
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.core.with_pattern(Req::abandon);
        }
    }
}
