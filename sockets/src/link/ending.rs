//! Handing a pipe back from a connection that has stopped.

use std::future::poll_fn;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::connection::{Connection, End};
use super::hang_up::{Parting, say_last_words};
use super::owner::Owner;
use super::reader::Reader;
use super::websocket::close_frame;
use crate::Cause;
use crate::engine::State;
use crate::runtime::process::spawn;
use crate::tuning::CHUNK;

/// More than the kernel can hold of a peer that is gone.
const MOST_SALVAGED: usize = 32 << 20;

/// Returns why the connection really ended.
pub(super) async fn close(owner: &Owner, mut connection: Box<Connection>, end: End) -> Cause {
    let Owner { core, id, origin, .. } = owner;
    let cause = match end {
        End::Now(cause) => cause,
        End::AfterSalvage(cause) => {
            core.with(|State { pattern, pipes, .. }| {
                let pipe = &pipes[*id];
                if origin.quirks.salvage_once
                    && pipe.inbox.starts_with_leftovers()
                    && !pipe.wants_input()
                {
                    // What is read from now on is discarded, and counted.
                    pattern.disconnect(pipes, *id, cause.clone());
                }
            });
            salvage(&mut connection).await.unwrap_or(cause)
        }
    };
    // The thread that opens a large box has the WebSocket meanwhile.
    if connection.reader.is_sorting() && origin.endpoint.websocket_path().is_some() {
        let _discarded = poll_fn(|cx| connection.reader.poll_sort(cx)).await;
    }
    let Connection {
        reader: Reader { half: reader, mut input, .. },
        mut writer,
        answers,
        descriptor,
        ..
    } = *connection;
    let (cause, has_tail, is_answered) = core.with(|state| {
        let (pipe, stats) = (&state.pipes[*id], state.pipes[*id].stats());
        let cause = pipe.disconnect_cause.as_deref().cloned().unwrap_or(cause);
        let is_closed = pipe.is_closed() && matches!(cause, Cause::Closed);
        (cause, is_closed && stats.sent.messages > 0, answers.cover(stats.accepted.messages))
    });
    let websocket = input.websocket.take().and_then(|websocket| {
        let goodbye = [writer.unfinished_commands()?, close_frame(origin, &cause)];
        Some((websocket, goodbye.concat()))
    });
    let shared = Arc::clone(&writer.writer);
    match websocket {
        // If the link came back, the kernel's old bytes would race those of a new connection.
        _ if matches!(cause, Cause::HeartbeatTimeout) => writer.half.reset_on_close(),
        websocket if has_tail => {
            let parting =
                Parting { reader, writer: shared, descriptor, websocket, must_wait: !is_answered };
            writer = parting.hang_up(owner, writer).await;
        }
        Some((_, goodbye)) => {
            spawn(&Handle::current(), async move {
                say_last_words(reader, &shared.half, goodbye).await
            });
        }
        None => {}
    }
    let cause = writer.detach(cause);
    input.release_shared_memory(core, *id).await;
    cause
}

/// Reads what a peer sent before it went, past the HWM, since nothing can wait any more.
/// Returns a better explanation than the failed write, if there is one.
async fn salvage(connection: &mut Connection) -> Option<Cause> {
    let mut total = 0;
    loop {
        if let Err(cause) = poll_fn(|cx| connection.poll_absorb(cx)).await {
            return Some(cause);
        } else if total >= MOST_SALVAGED {
            return None;
        } else if total >= CHUNK {
            tokio::task::yield_now().await;
        }
        match connection.reader.read_now(CHUNK).ok()? {
            0 => return Some(Cause::ClosedByPeer),
            length => total += length,
        }
    }
}
