//! Answering methods.

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_core::Stream;
use futures_core::future::BoxFuture;
use futures_lite::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{BAD_ARGUMENT, METHOD_ERROR, Method, UNKNOWN_METHOD};
use crate::blocking::block_on;
use crate::json_frame;
use crate::rpc::{Failure, Incoming, Request, Server, blocking};

/// The reply, or `None` for the end of a stream.
type Answer = Result<Option<Vec<u8>>, Failure>;
type Handler =
    dyn for<'a> Fn(&'a Request, Incoming) -> Result<BoxFuture<'a, Answer>, Failure> + Send + Sync;

/// A service: one handler for each of its methods.
///
/// A handler's future or stream is dropped when its call is cancelled, and a panic fails only that call. A plain
/// client cannot be told of an error, and waits.
#[derive(Clone, Default)]
pub struct Handlers(Arc<HashMap<&'static str, Arc<Handler>>>);

impl Handlers {
    /// One with no methods yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `handler` answer a method with one reply.
    ///
    /// # Panics
    ///
    /// If a method of that name has a handler already.
    #[must_use]
    pub fn call<A, R, E, F>(
        self,
        method: Method<A, R, E>,
        handler: impl Fn(Incoming, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        E: Serialize,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        self.with(
            method.name,
            Arc::new(move |_, incoming| {
                let argument = argument_of(&incoming)?;
                let answer = handler(incoming, argument);
                Ok(Box::pin(async { encode(answer.await).map(Some) }))
            }),
        )
    }

    /// Has `handler` answer a method with a stream, which is polled no faster than its caller reads. An error ends it.
    ///
    /// # Panics
    ///
    /// If a method of that name has a handler already.
    #[must_use]
    pub fn stream<A, R, E, S>(
        self,
        method: Method<A, R, E>,
        handler: impl Fn(Incoming, A) -> S + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize + 'static,
        E: Serialize + 'static,
        S: Stream<Item = Result<R, E>> + Send + 'static,
    {
        self.with(
            method.name,
            Arc::new(move |request, incoming| {
                if !request.is_stream() {
                    return Err(Failure::declined(
                        BAD_ARGUMENT,
                        "the method must be called as a stream",
                    ));
                }
                let argument = argument_of(&incoming)?;
                let items = handler(incoming, argument).map(encode);
                Ok(Box::pin(async {
                    let mut items = pin!(items);
                    while let Some(item) = items.try_next().await? {
                        request.send(item).await.map_err(Failure::unsendable)?;
                    }
                    Ok(None)
                }))
            }),
        )
    }

    fn with(mut self, name: &'static str, handler: Arc<Handler>) -> Self {
        let earlier = Arc::make_mut(&mut self.0).insert(name, handler);
        assert!(earlier.is_none(), "the method {name} has two handlers");
        self
    }

    /// Answers each request in a task of its own, on the current runtime. It returns once the server
    /// [drains](Server::drain) or closes, and those tasks go on.
    ///
    /// # Cancel safety
    ///
    /// Cancelling it drops no request.
    pub async fn serve(&self, server: &Server) {
        while let Some(request) = server.next().await {
            tokio::spawn(self.clone().answer(request));
        }
    }

    /// Answers one request after another on this thread, which handlers may block, until the server drains or closes.
    /// Any number of threads may do so at once.
    pub fn serve_blocking(&self, server: &blocking::Server) {
        while let Some(request) = server.wait(Duration::MAX).flatten() {
            // The panic has been printed, and has failed its call.
            _ = catch_unwind(AssertUnwindSafe(|| block_on(self.clone().answer(request))));
        }
    }

    async fn answer(self, mut request: Request) {
        let incoming = request.take_incoming();
        let work = async { self.handler_of(&incoming)?(&request, incoming)?.await };
        // An answer that cannot be sent is counted.
        _ = match request.unless_cancelled(work).await {
            Some(Ok(Some(reply))) => request.reply_now(reply),
            Some(Ok(None)) => request.end_now(),
            Some(Err(failure)) => request.fail_now(&failure),
            None => return,
        };
    }

    fn handler_of(&self, incoming: &Incoming) -> Result<&Handler, Failure> {
        let name = incoming.text(0).unwrap_or_default();
        let unknown =
            || Failure::declined(UNKNOWN_METHOD, format_args!("there is no method {name:.100}"));
        self.0.get(name).map(Arc::as_ref).ok_or_else(unknown)
    }
}

fn argument_of<A: DeserializeOwned>(incoming: &Incoming) -> Result<A, Failure> {
    incoming.json(1).map_err(|error| Failure::declined(BAD_ARGUMENT, error))
}

fn encode(answer: Result<impl Serialize, impl Serialize>) -> Result<Vec<u8>, Failure> {
    match answer {
        Ok(reply) => json_frame(&reply).map_err(Failure::unsendable),
        Err(error) => Err(Failure::new(
            METHOD_ERROR,
            serde_json::to_string(&error).map_err(Failure::unsendable)?,
        )),
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
