//! Handing a pipe back from a connection that has stopped.

use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use tokio::runtime::Handle;

use super::connection::{Connection, End};
use super::hang_up::{Parting, Wait, say_last_words};
use super::owner::Owner;
use super::websocket::close_frame;
use crate::engine::{Core, State};
use crate::pipes::Flush;
use crate::runtime::process::spawn;
use crate::tuning::{CHUNK, WRITE_TURN};
use crate::{Cause, PeerId};

/// More than the kernel can hold of a peer that is gone.
const MOST_SALVAGED: usize = 32 << 20;

/// Returns why the connection really ended.
pub(super) async fn close(owner: &Owner, mut connection: Box<Connection>, end: End) -> Cause {
    let Owner { core, id, origin, .. } = owner;
    let cause = match end {
        End::Now(cause) => cause,
        // The session brings the rest again.
        End::AfterSalvage(cause)
            if origin.quirks.salvage_once
                && !connection.has_had_room
                && connection.reader.input.sorter.has_session =>
        {
            cause
        }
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
    let is_awaited = core.with(|State { pipes, .. }| {
        let is_awaited = pipes[*id].has_peer_finished() && pipes[*id].link.is_some();
        if is_awaited {
            pipes.urge_ack(*id);
        }
        is_awaited
    });
    if is_awaited {
        Arc::clone(&connection.writer.writer).flush();
    }
    let Connection { mut reader, mut writer, answers, descriptor, .. } = *connection;
    let (mut cause, wait) = core.with(|state| {
        let (pipe, stats) = (&state.pipes[*id], state.pipes[*id].stats());
        let cause = pipe.disconnect_cause.as_deref().cloned().unwrap_or(cause);
        let is_answered = answers.has_answered(stats.accepted.messages);
        let wait = match reader.input.sorter.has_session {
            _ if !(pipe.is_closed() && matches!(cause, Cause::Closed)) => None,
            true if pipe.outbox.is_in_doubt() && !is_answered => Some(Wait::UntilRead),
            true => Some(Wait::Briefly),
            false if stats.sent.messages == 0 => None,
            false if is_answered => Some(Wait::Never),
            false => Some(Wait::UntilRead),
        };
        (cause, wait)
    });
    let goodbye =
        reader.input.websocket.as_ref().and_then(|_| {
            Some([writer.unfinished_commands()?, close_frame(origin, &cause)].concat())
        });
    let (shared, segments) = (Arc::clone(&writer.writer), reader.input.decoder.shared_segments());
    match (wait, goodbye) {
        // If the link came back, the kernel's old bytes would race those of a new connection.
        _ if matches!(cause, Cause::HeartbeatTimeout) => writer.half.reset_on_close(),
        (Some(wait), goodbye) => {
            if goodbye.is_none() {
                reader.input.websocket = None;
            }
            let parting = Parting { reader, writer: shared, descriptor, goodbye, wait };
            (writer, cause) = parting.hang_up(owner, writer).await;
        }
        (None, Some(goodbye)) => {
            spawn(&Handle::current(), async move {
                say_last_words(reader.half, &shared.half, goodbye).await
            });
        }
        (None, None) => {}
    }
    let cause = writer.detach(cause);
    release_shared_memory(core, *id, &segments).await;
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
        match connection.reader.read_now(CHUNK) {
            Poll::Ready(Ok(0)) => return Some(Cause::ClosedByPeer),
            Poll::Ready(Ok(length)) => total += length,
            _ => return None,
        }
    }
}

/// After a connection has ended, copies each unread frame that would keep more than twice its size
/// of the peer's shared memory alive. The socket's backlog counts only the frame.
async fn release_shared_memory(core: &Core, id: PeerId, segments: &[Range<usize>]) {
    let is_small_part = |part: &[u8]| {
        let start = part.as_ptr().addr();
        segments.iter().any(|it| it.contains(&start) && part.len() < it.len() / 2)
    };
    // Counted from the newest, since the application may take the oldest between turns.
    let (mut seen, mut has_more) = (0, !segments.is_empty());
    while has_more {
        let (mut originals, mut copied) = (Vec::new(), 0);
        has_more = core.with(|state| {
            let Some(pipe) = state.pipes.get_mut(id) else { return false };
            for part in pipe.inbox.shared_parts().rev().skip(seen) {
                if copied >= WRITE_TURN {
                    return true;
                } else if is_small_part(part) {
                    copied += part.len();
                    originals.push(mem::replace(part, part.to_vec().into()));
                }
                seen += 1;
            }
            false
        });
        drop(originals);
        if has_more {
            tokio::task::yield_now().await;
        }
    }
}
