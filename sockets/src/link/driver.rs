//! The task of a pipe's connections, each from its handshake to its end.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;

use futures_core::future::BoxFuture;
use tokio::runtime::Handle;
use zestmq_transport::Stream;

use super::carrier::{Outcome, Reached};
use super::connection::{Connection, End};
use super::ending::close;
use super::handshake::{Agreement, Opening};
use super::hang_up::{AnswerCount, say_last_words};
use super::output::Output;
use super::owner::Owner;
use super::pulse::{Timer, pinging_by_default};
use super::reader::Reader;
use super::sharing::SharedConnection;
use super::websocket::close_frame;
use super::writer::{TaskWriter, Writer};
use crate::event::Subject;
use crate::kind::Ability;
use crate::pipes::Greeting;
use crate::runtime::budget::yield_to_runtime;
use crate::runtime::process::spawn;
use crate::{Cause, EventKind, Options};

/// A stream whose handshake is complete.
struct Opened {
    stream: Box<Stream>,
    agreement: Agreement,
    /// The options that let the peer in.
    terms: Arc<Options>,
}

/// Shakes hands on these `terms`, and carries a dialled pipe's messages for as long as the connection lasts.
pub(super) async fn serve(owner: &Owner, stream: Box<Stream>, terms: Arc<Options>) -> Outcome {
    // The stream, opening and closing are boxed, so that the task does not carry them all its life.
    let opened = match Box::pin(open(owner, stream, terms)).await {
        Ok(opened) => opened,
        Err(outcome) => return outcome,
    };
    owner.core.with(|state| state.end_unresumed_session(owner.id, opened.agreement.greeting));
    owner.await_work().await;
    run(owner, opened).await
}

/// Serves an accepted connection, and then each connection that resumes its session. If the first one resumes
/// another pipe's session, it goes to the owner of that pipe instead.
pub(super) async fn serve_accepted(owner: Arc<Owner>, stream: Box<Stream>, terms: Arc<Options>) {
    let opened = Box::pin(open(&owner, stream, terms)).await;
    let mut next = opened.ok().and_then(|opened| pass_on(&owner, opened));
    while let Some(opened) = next {
        run(&owner, opened).await;
        next = owner.next_resuming_connection().await;
    }
}

fn fail(owner: &Owner, subject: &Subject, cause: Cause) -> Outcome {
    owner.core.events.emit(subject, EventKind::HandshakeFailed(cause.clone()));
    Outcome { reached: Reached::Handshake, cause }
}

async fn open(
    owner: &Owner,
    mut stream: Box<Stream>,
    terms: Arc<Options>,
) -> Result<Box<Opened>, Outcome> {
    let Owner { core, id, origin, .. } = owner;
    origin.quirks.tune.iter().for_each(|(tune, value)| tune(stream.descriptor, *value));
    let mut opening = Opening::new(core, *id, origin, &terms);
    let cause = match owner.while_wanted(opening.agree(&mut stream)).await {
        Some(Ok(agreement)) => return Ok(Box::new(Opened { stream, agreement, terms })),
        Some(Err(cause)) => cause,
        None => Cause::Closed,
    };
    let subject = owner.subject().over(&stream);
    if opening.is_with_a_page() {
        let goodbye = close_frame(origin, &cause);
        spawn(&Handle::current(), async move {
            say_last_words(stream.reader, &stream.writer, goodbye).await
        });
    }
    Err(fail(owner, &subject, cause))
}

/// Gives a connection to the pipe whose session it resumes. Returns it if there is none.
fn pass_on(owner: &Owner, opened: Box<Opened>) -> Option<Box<Opened>> {
    let Some(Greeting::Asks(request)) = opened.agreement.greeting else { return Some(opened) };
    let (identity, mut opened) = (opened.agreement.profile.identity, Some(opened));
    let claimed = owner.core.with(|state| {
        let resumed = state.claim_session(owner.id, identity, &request)?;
        if let Some(id) = resumed
            && let Some(opened) = opened.take()
        {
            state.pipes.pass_resuming_connection(id, opened);
        }
        Ok(())
    });
    let Err(cause) = claimed else { return opened };
    fail(owner, &owner.subject().over(&opened?.stream), cause);
    None
}

async fn run(owner: &Owner, opened: Box<Opened>) -> Outcome {
    let (events, subject) = (&owner.core.events, owner.subject().over(&opened.stream));
    let (mut connection, has_resumed) = match attach(owner, opened) {
        Ok(attached) => attached,
        Err(cause) => return fail(owner, &subject, cause),
    };
    events.emit(&subject, EventKind::Ready);
    if has_resumed {
        events.emit(&subject, EventKind::Resumed);
    }
    // The handshake may have read more than itself.
    let cause = match poll_fn(|cx| connection.poll_absorb(cx)).await {
        Ok(_) => carry(owner, connection).await,
        Err(cause) => Box::pin(close(owner, connection, End::Now(cause))).await,
    };
    owner.await_work().await;
    events.emit(&subject, EventKind::Disconnected(cause.clone()));
    Outcome { reached: Reached::Ready, cause }
}

/// Also returns whether it has resumed a session.
///
/// It takes the box, which would otherwise stay allocated for the connection's life.
fn attach(owner: &Owner, opened: Box<Opened>) -> Result<(Box<Connection>, bool), Cause> {
    let (Owner { core, id, origin, .. }, Opened { stream, agreement, terms }) = (owner, *opened);
    let has_calls = core.kind.has(Ability::Calls) && origin.extends_calls(&agreement.profile);
    let output = Output::new(agreement.encoder, core.kind);
    let writer = Writer::new(core, *id, stream.writer, output, origin.options.busy_poll);
    let attached = core.with(|state| {
        // The gate changes only under this lock, and then ends the connections that it finds.
        origin.gate.still_has(&terms).then_some(()).ok_or(Cause::Revoked)?;
        let has_resumed =
            state.attach(*id, agreement.profile, writer.clone(), agreement.greeting)?;
        let stats = state.pipes[*id].stats();
        Ok((has_resumed, stats.sent.messages + stats.dropped().messages))
    });
    let (has_resumed, earlier_messages) = match attached {
        Err(cause) if agreement.input.websocket.is_some() => {
            let (reader, goodbye) = (stream.reader, close_frame(origin, &cause));
            spawn(&Handle::current(), async move {
                say_last_words(reader, &writer.half, goodbye).await
            });
            return Err(cause);
        }
        attached => attached?,
    };

    let (reader, writer) = (Reader::new(stream.reader, agreement.input), TaskWriter::new(writer));
    let mut connection =
        Connection::new(Arc::clone(origin), reader, writer, stream.descriptor, agreement.pings);
    (connection.answers, connection.revoked) =
        (AnswerCount::after(earlier_messages), agreement.revocations.first());
    if has_calls {
        connection.heartbeat = pinging_by_default(&origin.options);
    }
    Ok((Box::new(connection), has_resumed))
}

/// Works until the connection ends, and says why it did.
async fn carry(owner: &Owner, connection: Box<Connection>) -> Cause {
    let (writer, mut timer) = (Arc::clone(&connection.writer.writer), Timer::default());
    let shared = owner.keep(SharedConnection::new(connection), resume);
    let mut hung_up = None;
    let end = poll_fn(|cx| {
        let (turn, deadline) = match shared.take_turn(cx) {
            Ok(outcome) => outcome,
            Err(end) => return Poll::Ready(end),
        };
        match deadline {
            Some(deadline) => timer.wake_by(deadline, cx),
            None => timer.rest(),
        }
        if turn.has_more {
            yield_to_runtime(cx.waker());
        }
        // A paused reader would never see the end, and a departed peer would keep its place.
        if turn.has_room || turn.is_for_callers() {
            hung_up = None;
            return Poll::Pending;
        }
        let polled =
            hung_up.get_or_insert_with(|| Box::pin(writer.half.hung_up())).as_mut().poll(cx);
        polled.map(|()| End::AfterSalvage(Cause::ClosedByPeer))
    })
    .await;
    drop(hung_up);
    drop(writer);
    Box::pin(close(owner, shared.into_inner().withdraw().0, end)).await
}

/// Goes on with a connection whose runtime has ended.
fn resume(shared: SharedConnection, owner: Arc<Owner>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let (mut connection, end) = shared.withdraw();
        // It may hold a timer of that runtime, and nothing more is delivered from the peer anyway.
        connection.revoked = None;
        let is_stuck = !connection.writer.half.withdraw();
        match end.or(is_stuck.then(|| io::Error::from(io::ErrorKind::Unsupported).into())) {
            Some(end) => close(&owner, connection, end).await,
            None => carry(&owner, connection).await,
        };
    })
}
