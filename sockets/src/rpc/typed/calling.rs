//! Calling a method.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{METHOD_ERROR, Method, Types};
use crate::blocking::block_on;
use crate::rpc::{self, CallError, Client, Outcome};
use crate::{FrameError, Message, json_frame};

/// Why a method gave no reply.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The handler returned this, and no earlier attempt can have succeeded.
    #[error("{0}")]
    Method(E),
    /// The call ended in any other way.
    #[error(transparent)]
    Call(CallError),
    /// The argument cannot be written as JSON.
    #[error("the argument cannot be sent: {0}")]
    Argument(#[source] serde_json::Error),
    /// The reply is not of the method's type.
    #[error("the reply cannot be read: {0}")]
    Reply(#[source] FrameError),
}

impl<E> Error<E> {
    /// Whether the method has run.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Method(_) => Outcome::Failed,
            Self::Call(error) => error.outcome(),
            Self::Argument(_) => Outcome::NotRun,
            Self::Reply(_) => Outcome::Unknown,
        }
    }
}

fn decode<R: DeserializeOwned, E: DeserializeOwned>(
    ending: Result<Message, CallError>,
) -> Result<R, Error<E>> {
    let reply = ending.map_err(|error| {
        let failure = error.failure().filter(|failure| failure.code() == METHOD_ERROR);
        let failure = failure.filter(|_| error.outcome() != Outcome::Unknown);
        let own = failure.and_then(|failure| serde_json::from_str(failure.message()).ok());
        own.map_or(Error::Call(error), Error::Method)
    })?;
    reply.json(0).map_err(Error::Reply)
}

impl<A: Serialize, R, E> Method<A, R, E> {
    /// A [call](Client::call) of this method. The client may be a blocking one.
    pub fn call(self, client: &Client, argument: &A) -> Call<R, E> {
        let call = json_frame(argument).map(|argument| client.call((self.name, argument)));
        Call { call: call.map_err(Some), types: PhantomData }
    }
}

/// A [call](Method::call) that begins when it is first polled. Dropping it cancels it.
#[derive(Debug)]
#[must_use = "a call does nothing unless it is awaited"]
pub struct Call<R, E> {
    /// The error is taken when it is reported.
    call: Result<rpc::Call, Option<serde_json::Error>>,
    types: Types<(R, E)>,
}

impl<R: DeserializeOwned, E: DeserializeOwned> Call<R, E> {
    /// Adds a header, such as a trace's id, for the handler to [read](rpc::Incoming::header).
    ///
    /// It has no effect on a call that has been polled.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Some(request) = self.call.as_mut().ok().and_then(rpc::Call::request_mut) {
            request.extend([name, value]);
        }
        self
    }

    /// [Limits the whole call](rpc::Call::timeout).
    pub fn timeout(self, limit: Duration) -> Self {
        Self { call: self.call.map(|call| call.timeout(limit)), ..self }
    }

    /// Replaces the client's number of [attempts](rpc::Call::attempts).
    pub fn attempts(self, most: u32) -> Self {
        Self { call: self.call.map(|call| call.attempts(most)), ..self }
    }

    /// Blocks until it is answered or fails. It is for a blocking client.
    pub fn wait(self) -> Result<R, Error<E>> {
        match self.call {
            Ok(call) => decode(call.wait()),
            Err(_) => block_on(self),
        }
    }

    /// Begins it as a [stream](rpc::Call::stream), as a method with a [streaming
    /// handler](super::Handlers::stream) needs.
    pub fn stream(self) -> Replies<R, E> {
        Replies { replies: self.call.map(rpc::Call::stream), types: PhantomData }
    }
}

impl<R: DeserializeOwned, E: DeserializeOwned> Future for Call<R, E> {
    type Output = Result<R, Error<E>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.call {
            Ok(call) => Pin::new(call).poll(cx).map(decode),
            Err(error) => {
                Poll::Ready(Err(Error::Argument(error.take().expect("the call is over"))))
            }
        }
    }
}

/// The [replies](rpc::Replies) of a method, as a `Stream`. An error is the last. Dropping it cancels the call.
#[derive(Debug)]
#[must_use = "dropping a stream cancels it"]
pub struct Replies<R, E> {
    replies: Result<rpc::Replies, Option<serde_json::Error>>,
    types: Types<(R, E)>,
}

impl<R: DeserializeOwned, E: DeserializeOwned> Replies<R, E> {
    /// Waits for the next reply. Returns `None` after the last, or after an error.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, it has taken nothing, and the call goes on.
    pub async fn next(&mut self) -> Option<Result<R, Error<E>>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// An iterator that blocks for each reply. It is for a blocking client.
    pub fn wait(mut self) -> impl Iterator<Item = Result<R, Error<E>>> {
        std::iter::from_fn(move || match &mut self.replies {
            Ok(replies) => {
                let ending = replies.wait(Duration::MAX)?;
                self.decode(ending)
            }
            Err(_) => block_on(self.next()),
        })
    }

    /// Its first error ends it.
    fn decode(
        &mut self,
        ending: Option<Result<Message, CallError>>,
    ) -> Option<Result<R, Error<E>>> {
        let item = decode(ending?);
        if item.is_err() {
            self.replies = Err(None);
        }
        Some(item)
    }
}

impl<R: DeserializeOwned, E: DeserializeOwned> Stream for Replies<R, E> {
    type Item = Result<R, Error<E>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Poll::Ready(match &mut self.replies {
            Ok(replies) => {
                let ending = ready!(Pin::new(replies).poll_next(cx));
                self.decode(ending)
            }
            Err(error) => error.take().map(|error| Err(Error::Argument(error))),
        })
    }
}
